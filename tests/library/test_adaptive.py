"""What AdaptiveNB does beyond the calls that every model shares."""

import math
import random

import numpy as np
import pytest

from streamnb import AdaptiveNB, Limits, MergeError, ModelFileError, NaiveBayes
from streamnb.counts.layout import DERIVED
from streamnb.counts.telling import telling_values
from streamnb.models.adaptive import records
from streamnb.models.loading import carried_over, loads
from tests.support.models import assert_same_answers, assert_same_counts, stream, trained


def hits(model, X, y):
    """Whether each event was predicted rightly, just before it was learnt."""
    answers = model.predict_learn_many(X, y)
    return np.array([max(p, key=p.get) == label for p, label in zip(answers, y, strict=True)])


def switches(size, seed=0):
    """Six switches, and whether two of them differ."""
    rng = random.Random(seed)
    X = [{f"s{index}": rng.choice(["on", "off"]) for index in range(6)} for _ in range(size)]
    return X, [x["s1"] != x["s4"] for x in X]


def numbers(size, width, seed=0):
    table = np.random.default_rng(seed).normal(size=(size, width))
    return table, [{f"n{at}": value for at, value in enumerate(row)} for row in table.tolist()]


def derived_rows(model):
    return int((model.engine.store.used()["values"]["tag"] == DERIVED).sum())


def test_ten_copies_of_a_feature_count_once():
    rng = random.Random(0)
    y = [rng.random() < 0.5 for _ in range(6000)]
    X = [dict.fromkeys("abcdefghij", label != (rng.random() < 0.3)) for label in y]
    adaptive, naive = (
        np.mean([max(p.values()) for p in model.predict_learn_many(X, y)[1000:]])
        for model in (AdaptiveNB(), NaiveBayes())
    )
    assert adaptive == pytest.approx(0.70, abs=0.03)
    assert naive > 0.999


@pytest.mark.parametrize("fraud_at", [0, 50, 99])
def test_never_seen_values_favour_no_class(fraud_at):
    rng = random.Random(0)
    labels = ["fraud" if index == fraud_at else "ok" for index in range(100)]
    model = trained("adaptive", [({f: rng.choice("pqrs") for f in "ab"}, y) for y in labels])
    answer = model.predict_proba_one({"a": "new", "b": "new", "never": 3})
    assert answer == model.predict_proba_one({})
    assert answer["fraud"] == pytest.approx(0.01, abs=0.01)


def test_two_categories_that_tell_only_together_are_found():
    assert hits(AdaptiveNB(), *switches(3000))[-1000:].mean() > 0.99
    assert hits(NaiveBayes(), *switches(3000))[-1000:].mean() < 0.6


def test_two_numbers_that_tell_only_together_are_found():
    table, X = numbers(5000, 4)
    assert hits(AdaptiveNB(), X, (table[:, 0] * table[:, 2] > 0).tolist())[-1000:].mean() > 0.9


def test_pairs_are_found_in_each_kind_of_event_when_the_kinds_take_turns():
    X, y = switches(8000)
    X = [{f"{index % 2}{name}": value for name, value in x.items()} for index, x in enumerate(X)]
    assert hits(AdaptiveNB(), X, y)[-1000:].mean() > 0.99


def test_the_share_of_a_cross_goes_to_its_members():
    model, (X, y) = AdaptiveNB(), switches(3000)
    model.learn_many(X, y)
    for x in X[:20]:
        shares, logs = model.explain_one(x), model.joint_log_likelihood(x)
        assert min(shares["s1"], shares["s4"]) > math.fsum(shares.values()) / 10
        assert math.fsum(shares.values()) == pytest.approx(abs(logs[True] - logs[False]), abs=1e-9)


def test_shares_add_up_with_texts_and_bags():
    events = [
        (x | {"body": f"{y} word {y} w{index % 9}", "bag": [index % 5, index % 3, ord(y)]}, y)
        for index, (x, y) in enumerate(stream("adaptive", 900))
    ]
    model = trained("adaptive", events, features={"body": "text"})
    for x, y in events[:20]:
        best, second, _ = sorted(model.joint_log_likelihood(x).values(), reverse=True)
        shares = model.explain_one(x)
        assert shares[f"body:{y}"] > 0
        assert math.fsum(shares.values()) == pytest.approx(best - second, abs=1e-9)


def test_a_rule_that_reverses_is_soon_relearnt():
    table, X = numbers(6000, 3)
    y = ((table[:, 0] + table[:, 1] > 0) == (np.arange(6000) < 5000)).tolist()
    assert hits(AdaptiveNB(), X, y)[5300:].mean() > 0.85
    assert hits(NaiveBayes(), X, y)[5300:].mean() < 0.2


def test_a_boundary_that_turns_slowly_is_followed():
    table, X = numbers(6000, 5)
    angle = np.linspace(0, 2, 6000)
    y = (table[:, 0] * np.cos(angle) + table[:, 1] * np.sin(angle) > 0).tolist()
    assert hits(AdaptiveNB(), X, y)[3000:].mean() > 0.94


def test_bins_follow_a_change_of_units():
    table, _ = numbers(6000, 1)
    X = [{"v": v * (1e6 if index < 2000 else 1)} for index, v in enumerate(table[:, 0].tolist())]
    # The old bins would score about a half. No bin can be exact where the rule cuts through it.
    assert hits(AdaptiveNB(), X, (abs(table[:, 0]) > 0.7).tolist())[-2000:].mean() > 0.8
    assert hits(AdaptiveNB(), X, (table[:, 0] > 0.7).tolist())[-2000:].mean() > 0.9


def test_one_wild_number_spoils_nothing():
    table, X = numbers(2000, 1)
    X[0] = X[700] = {"n0": 1e100}
    assert hits(AdaptiveNB(), X, (table[:, 0] > 0.3).tolist())[-1000:].mean() > 0.95


def test_a_class_that_comes_late_is_learnt():
    events = [*stream("adaptive", 1000), *[({"c0": "other", "n0": 40}, "late")] * 10]
    model = trained("adaptive", [*events, *stream("adaptive", 100, seed=1)])
    assert model.predict_one({"c0": "other", "n0": 40}) == "late"


def test_the_views_show_plain_counts_and_nothing_derived():
    events = list(stream("adaptive", 1500))
    adaptive, naive = trained("adaptive", events), trained("naive", events)
    assert derived_rows(adaptive) > 30
    assert_same_counts(adaptive, naive)
    assert adaptive.describe_features() == naive.describe_features()
    assert telling_values(adaptive.engine.store) == telling_values(naive.engine.store)


def test_derived_rows_are_evicted_and_the_frequent_stay():
    model, (X, y) = AdaptiveNB(limits=Limits(values=400)), switches(6000)
    X = [x | noise for x, noise in zip(X, numbers(6000, 3)[1], strict=True)]
    uncapped = AdaptiveNB()
    uncapped.learn_many(X, y)
    assert hits(model, X, y)[-1000:].mean() > 0.99
    assert model.engine.store.state["n_values"] <= 400 < derived_rows(uncapped)
    assert model.describe_features() == uncapped.describe_features()
    assert_same_counts(model, uncapped)


def test_a_long_run_with_evictions_is_the_same_in_any_batches_and_after_loading():
    events, limits = list(stream("adaptive", 2500)), Limits(values=150)
    single, batched = trained("adaptive", events, limits=limits), AdaptiveNB(limits=limits)
    for start in range(0, len(events), 700):
        batched.predict_learn_many(*zip(*events[start : start + 700], strict=True))
        batched = loads(batched.to_bytes())
    assert batched.to_bytes() == single.to_bytes()


def test_the_order_of_fields_changes_nothing():
    events = list(stream("adaptive", 1500))
    backwards = [(dict(reversed(x.items())), y) for x, y in events]
    assert_same_answers(trained("adaptive", events), trained("adaptive", backwards), events[:20])


def test_merging_is_refused_with_the_reason():
    with pytest.raises(MergeError, match=r"learnt weights.*order"):
        AdaptiveNB().merge(AdaptiveNB())


def test_everything_carries_over_to_new_limits():
    old = trained("adaptive", stream("adaptive", 1500))
    heir = carried_over(old, AdaptiveNB(limits=Limits(classes=5)))
    assert_same_answers(heir, old, stream("adaptive", 20, seed=1), 0)


def test_a_feature_of_a_new_kind_starts_afresh():
    old = trained("adaptive", stream("adaptive", 1500))
    heir = carried_over(old, AdaptiveNB({"n2": "categorical"}))
    assert heir.predict_proba_one({"n2": 7}) == heir.predict_proba_one({})
    heir.learn_one({"n2": 7}, "a")
    assert heir.feature_counts["n2"] == {7: {"a": 1}}
    assert heir.describe_features()["n2"].distinct == 1
    assert heir.feature_counts["c0"] == old.feature_counts["c0"]


@pytest.mark.parametrize("wild", [-1e18, -1.0, 1e17, 1e300, math.inf, math.nan])
@pytest.mark.parametrize(
    ("view", "field"), [("crosses", "arity"), ("crosses", "members"), ("scales", "arrivals")]
)
def test_wild_indices_in_a_file_are_refused(wild, view, field):
    model = trained("adaptive", stream("adaptive", 900))
    getattr(records.workspace(model.engine.store), view)[field] = wild
    with pytest.raises(ModelFileError, match="corrupt"):
        loads(model.to_bytes())
