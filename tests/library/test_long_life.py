"""Merging, forgetting, the cap on values, and self-training."""

import itertools
import random

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import (
    GaussianNB,
    InputError,
    Limits,
    MergeError,
    MultinomialNB,
    NaiveBayes,
    SelfTraining,
)
from streamnb.models.loading import carried_over, loads
from tests.support.models import (
    MERGING_MODELS,
    MODELS,
    assert_same_answers,
    assert_same_counts,
    stream,
    trained,
)


@pytest.mark.parametrize("name", MERGING_MODELS)
@given(
    seed=st.integers(0, 10**6),
    order=st.permutations(range(4)),
    cuts=st.lists(st.integers(0, 90), min_size=3, max_size=3),
)
def test_merging_the_parts_in_any_order_equals_the_whole(name, seed, order, cuts):
    events = list(stream(name, 90, seed))
    parts = [events[start:stop] for start, stop in itertools.pairwise([0, *sorted(cuts), 90])]
    merged, *others = (trained(name, parts[index]) for index in order)
    for other in others:
        merged.merge(other)
    whole = trained(name, events)
    assert merged.n_learnt == 90
    assert_same_counts(merged, whole)
    for model in (merged, whole):
        model.learn_one(*events[0])
    assert_same_answers(loads(merged.to_bytes()), whole, events[:10], 1e-7)


def test_a_model_merged_with_itself_doubles():
    model = trained("naive", [({"a": "x"}, "y")])
    model.merge(model)
    assert model.feature_counts == {"a": {"x": {"y": 2}}}


@pytest.mark.parametrize(
    ("ours", "theirs", "x", "message"),
    [
        (NaiveBayes(), GaussianNB(), {"v": 1}, "model is 'naive'.*'gaussian'"),
        (NaiveBayes(), NaiveBayes(alpha=2), {"v": 1}, "alpha is 1.0.*2"),
        (NaiveBayes(half_life=9), NaiveBayes(half_life=9), {"v": 1}, "half_life.*order"),
        (NaiveBayes(limits=Limits(classes=1)), NaiveBayes(), {"v": 1}, "limit classes=1"),
    ],
)
def test_models_that_do_not_add_up_are_refused(ours, theirs, x, message):
    ours.learn_one({"v": 1}, "a")
    theirs.learn_one(x, "b")
    before = ours.to_bytes()
    with pytest.raises(MergeError, match=message):
        ours.merge(theirs)
    assert ours.to_bytes() == before


def test_a_field_that_is_pinned_to_another_kind_does_not_merge():
    ours, theirs = trained("naive", [({"v": 1}, "a")]), NaiveBayes()
    theirs.learn_many(pd.DataFrame({"v": pd.Categorical([1])}), ["a"])
    with pytest.raises(MergeError, match="'v' is numeric in one model and categorical in the"):
        ours.merge(theirs)


@pytest.mark.parametrize("name", MERGING_MODELS)
@pytest.mark.parametrize("age", [0, 10**9, 10**15])
def test_a_half_life_equals_weighing_events_by_age(name, age):
    events, fading, weighted = list(stream(name, 300)), MODELS[name](half_life=50), MODELS[name]()
    fading.engine.store.state["n_learnt"] = age  # as after that many events
    for index, (x, y) in enumerate(events):
        fading.learn_one(x, y)
        weighted.learn_one(x, y, w=0.5 ** ((len(events) - 1 - index) / 50))
    assert_same_counts(fading, weighted)
    assert_same_answers(fading, weighted, events[:20])


@pytest.mark.parametrize("name", MERGING_MODELS)
def test_counts_that_fade_to_nothing_leave_a_sound_model(name):
    model = trained(name, [*stream(name, 20), *stream(name, 3000, classes="z")], half_life=1)
    assert model.class_counts == pytest.approx({"z": 2})
    for x, _ in stream(name, 20):
        assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)


def test_the_cap_evicts_the_rarest_and_an_identifiers_own_first():
    rng, model, uncapped = random.Random(0), NaiveBayes(limits=Limits(values=200)), NaiveBayes()
    for index in range(20_000):
        x = {"country": "VA" if index == 0 else f"c{rng.randrange(120)}"}
        model.learn_one(x | {"trace": f"t{index}"}, index % 2)
        uncapped.learn_one(x, index % 2)
        assert index % 500 or sum(f.distinct for f in model.describe_features().values()) <= 200
    assert model.feature_counts["country"] == uncapped.feature_counts["country"]
    assert model.describe_features()["trace"].is_identifier


def test_a_value_that_becomes_frequent_late_is_kept():
    events = [
        ({"v": "late" if index > 5000 and index % 10 == 0 else f"v{index}"}, "y")
        for index in range(10_000)
    ]
    assert (
        trained("naive", events, limits=Limits(values=200)).feature_counts["v"]["late"]["y"] == 499
    )


def test_likelihoods_still_sum_to_one_after_evictions():
    events = [({"v": f"v{index % 7 if index % 3 else index}"}, index % 2) for index in range(500)]
    model = trained("categorical", events, limits=Limits(values=20), half_life=100)
    assert sum(
        model.p_feature_given_class("v", value, 0) for value in model.feature_counts["v"]
    ) == pytest.approx(1)


def test_long_values_are_bounded_too():
    model = NaiveBayes()
    for index in range(400):
        model.learn_one({"blob": f"{index:1000000}", "kind": "common"}, "y")
    assert model._raw_memory_usage < 250e6
    assert model.feature_counts["kind"]["common"]["y"] == 400


@pytest.mark.parametrize("name", MODELS)
def test_self_training_learns_confident_predictions_in_order(name):
    events = [
        (x, y if index < 30 or index % 4 == 0 else None)
        for index, (x, y) in enumerate(stream(name, 200))
    ]
    by_hand, one, many = (
        MODELS[name](),
        SelfTraining(MODELS[name](), 0.7),
        SelfTraining(MODELS[name](), 0.7),
    )
    for x, y in events:
        one.learn_one(x, y)
        if y is not None or max(by_hand.predict_proba_one(x).values()) >= 0.7:
            by_hand.learn_one(x, y or by_hand.predict_one(x))
    many.learn_many(*zip(*events, strict=True))
    assert 72 < by_hand.n_learnt < 200
    assert one.model.to_bytes() == many.model.to_bytes() == by_hand.to_bytes()
    assert repr(loads(one.to_bytes())) == repr(one)


def test_one_known_class_teaches_itself_nothing():
    model = SelfTraining(trained("naive", [({"a": "x"}, "only")]), 0.5)
    model.learn_one({"a": "x"}, None)
    assert model.n_learnt == 1


def test_a_refused_batch_is_not_half_self_taught():
    model = SelfTraining(trained("naive", stream("naive", 50)), 0.5)
    before = model.to_bytes()
    with pytest.raises(InputError, match="row 2"):
        model.learn_many([{"n0": 1}, {"n0": 2}, {"n0": 1e101}], ["a", None, "b"])
    assert model.to_bytes() == before


def test_counts_carry_over_to_new_settings():
    events = [(x | {"zip": 10115}, y) for x, y in stream("naive", 100)]
    old = trained("naive", events, half_life=30)
    heir = carried_over(old, NaiveBayes(alpha=3, features={"zip": "categorical"}))
    heir.learn_one({"zip": 10115}, "a")
    assert (heir.alpha, heir.feature_counts["zip"]) == (3, {10115: {"a": 1}})
    assert heir.feature_counts["c0"]["v2"] == pytest.approx(old.feature_counts["c0"]["v2"])
    with pytest.raises(ValueError, match="mean nothing"):
        carried_over(old, GaussianNB())


def test_counts_that_new_settings_cannot_hold_do_not_carry_over():
    model, bag = NaiveBayes(), MultinomialNB(features={"body": "text"})
    model.learn_one({"a": 1, "b": 2}, "y")
    with pytest.raises(ValueError, match="features=1"):
        carried_over(model, NaiveBayes(limits=Limits(features=1)))
    bag.learn_one({"body": "a secret"}, "y")
    with pytest.raises(ValueError, match="can't forget those of 'body'"):
        carried_over(bag, bag, keeps=lambda name: name != "body")
