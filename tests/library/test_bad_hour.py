"""Junk labels, ids as keys and wild numbers pass, at the default limits."""

import itertools
import random

import numpy as np
import pytest

from streamnb import InputError, Limits, NaiveBayes
from streamnb.counts import caps
from streamnb.models.loading import carried_over, loads
from streamnb.records import DecisionRule, Labels, Learner, Rows, pack
from tests.support.models import MODELS, assert_same_answers, stream, trained


def junk_labels(name, size):
    return [(x, f"id{index}") for index, (x, _) in enumerate(stream(name, size, seed=2))]


@pytest.mark.parametrize("name", MODELS)
def test_junk_labels_make_way_for_a_real_class_and_spare_a_rare_one(name):
    (x, _), *real = stream(name, 60)
    events = [*real, (x, "rare"), (x, "rare"), *junk_labels(name, 1100), *[(x, "late")] * 3]
    one, many = trained(name, events), MODELS[name]()
    for part in (events[:1080], events[1080:]):
        many.predict_learn_many(*zip(*part, strict=True))
        many = loads(many.to_bytes())
    assert many.to_bytes() == one.to_bytes()
    assert [one.class_counts[c] for c in ("rare", "late", "id104", "id105")] == [2, 3, 0, 1]
    assert (len(one.classes_), one.evictions["classes"]) == (1000, 105)
    assert sum(one.predict_proba_one(x).values()) == pytest.approx(1)


def test_a_class_that_takes_an_evicted_ones_place_inherits_nothing():
    junk = [({"v": "junk", "n": 1e6}, index) for index in range(1000)]
    model = trained("naive", [*junk, ({"v": "real", "n": 1}, "new")])
    assert model.feature_counts["v"]["junk"]["new"] == 0
    assert model.feature_moments["n"]["new"] == (1, 1, 0)


def test_predictions_follow_their_classes_through_evictions_in_a_batch():
    events = [*junk_labels("naive", 1040), *junk_labels("naive", 30)]  # some come back
    single, batched = trained("naive", events[:990]), trained("naive", events[:990])
    rows = Rows([pack(x) for x, _ in events[990:]], Labels.of([y for _, y in events[990:]]))
    said, _ = Learner(batched).predict(
        rows, DecisionRule(explain=99), True, pytest.fail, pytest.fail
    )
    for row, (x, y) in enumerate(events[990:]):
        pairs = zip(said.classes, said.proba[row], strict=True)
        assert dict(itertools.compress(pairs, said.is_known[row])) == single.predict_proba_one(x)
        assert said.classes[said.decisions[row]] == single.predict_one(x)
        assert sum(said.explanations[row].values()) >= -1e-9
        single.learn_one(x, y)


def test_with_no_class_seen_only_once_a_new_one_is_refused_or_only_predicted():
    model, unlearnt = NaiveBayes(), []
    model.learn_many([{"v": "x"}] * 1999, [*range(1000), *range(999)])
    before = model.to_bytes()
    with pytest.raises(InputError, match=r"row 2: label 'b' is new, over the limit classes=1000"):
        model.learn_many([{}] * 3, ["a", "a", "b"])
    assert model.to_bytes() == before
    rows = Rows([pack({})] * 3, Labels.of("aab"))
    said, lesson = Learner(model).predict(
        rows, DecisionRule(), True, pytest.fail, lambda row, _: unlearnt.append(row)
    )
    assert (said.is_known.sum(axis=1).tolist(), unlearnt) == ([1000] * 3, [2])
    assert lesson().labels.each() == ["a", "a"]


def ids_as_keys(size, width):
    return [({f"cart.sku{row}-{at}": 1.5 for at in range(width)}, "a") for row in range(size)]


@pytest.mark.parametrize("name", ["naive", "adaptive", "gaussian", "normal"])
def test_ids_as_keys_make_way_for_a_real_field(name):
    junk = ids_as_keys(40, 10) if name == "normal" else ids_as_keys(210, 500)
    real, rng = list(stream(name, 900)), random.Random(0)
    late = [({"fresh": rng.gauss(9 * "abc".index(y), 1)}, y) for _, y in real[:300]]
    events = [*junk[:5], *real, *junk[5:], *late]
    one, many = trained(name, events), MODELS[name]()
    many.learn_many(*zip(*events, strict=True))
    assert many.to_bytes() == one.to_bytes() == loads(one.to_bytes()).to_bytes()
    assert one.evictions["features"] > 0
    assert one.size.features <= one.schema.limits.features
    assert [one.predict_one({"fresh": value}) for value in (0.1, 9.1, 18.1)] == list("abc")
    assert one.feature_moments["n1"] == trained(name, real).feature_moments["n1"]


@pytest.mark.parametrize("name", ["naive", "adaptive", "normal"])
def test_evicting_features_leaves_the_others_as_they_were(name):
    model = trained(name, [*ids_as_keys(3, 4), *stream(name, 900)])
    smaller = carried_over(model, model, keeps=lambda field: not field.startswith("cart"))
    assert smaller.size.features == model.size.features - 12
    assert_same_answers(smaller, model, stream(name, 20, seed=1), 1e-12)


@pytest.mark.parametrize("name", ["naive", "adaptive", "normal"])
@pytest.mark.parametrize("classes_first", [True, False])
def test_one_cap_covers_classes_times_features(name, classes_first, monkeypatch):
    monkeypatch.setattr(caps, "_FOR_FEATURES", 200_000)
    classes, fields = [({}, label) for label in range(200)], ids_as_keys(20, 250)
    model, largest = MODELS[name](), 0
    for x, y in classes + fields if classes_first else fields + classes:
        model.learn_one(x, y)
        largest = max(largest, model.engine.store.counts.by_feature.size)
    assert largest <= 1.25 * 200_000
    assert (model.n_learnt, model.evictions["features"] > 0) == (220, True)


def test_a_limit_that_the_user_sets_refuses_and_evicts_nothing():
    model = trained("adaptive", [({"a": 1, "b": "x"}, "y")], limits=Limits(classes=1, features=2))
    model.learn_one({"a": "a word", "b": [1, 2]}, "y")  # more readings, but no more fields
    for x, y in (({"c": 1}, "y"), ({}, "z")):
        with pytest.raises(InputError, match="over the limit"):
            model.learn_one(x, y)
    assert not any(model.evictions.values())


def test_one_wild_amount_leaves_the_adaptive_model_no_worse():
    amounts = np.random.default_rng(0).lognormal(3, 1, 20_000).round(2)
    y, hits = amounts > 60, []
    for wild in (amounts[5000], -999_999_999):
        amounts[5000] = wild
        answers = MODELS["adaptive"]().predict_learn_many(amounts[:, np.newaxis], y)
        hits.append((answers.argmax(axis=1) == y)[10_000:].mean())
    assert hits[1] > hits[0] - 0.003 > 0.95
