"""What AdaptiveNB does beyond the calls that every model shares."""

import math
import random

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from streamnb import AdaptiveNB, Limits, MergeError, ModelFileError, MultinomialNB, NaiveBayes
from streamnb.counts.layout import DERIVED
from streamnb.counts.telling import telling_values
from streamnb.models.adaptive import records
from streamnb.models.adaptive.forest.records import COLUMNS, NODES, forest_of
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
    # The old bins would score about a half.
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


def forest(model):
    return forest_of(model.engine.store.counts)


def test_thresholds_are_placed_more_finely_than_bins():
    table, X = numbers(5000, 1)
    assert hits(AdaptiveNB(), X, (abs(table[:, 0]) > 0.7).tolist())[-2000:].mean() > 0.99


def test_a_rule_is_found_among_more_numbers_than_the_window_has_columns():
    table, X = numbers(12_000, 3 * COLUMNS)
    y = (table[:, 5] > 0.3) & (table[:, 100] < 0.5) | (table[:, 170] > 1)
    assert hits(AdaptiveNB(), X, y.tolist())[-2000:].mean() > 0.97


def test_ids_as_keys_give_up_the_windows_columns():
    table, X = numbers(3000, COLUMNS // 2)
    model = trained("adaptive", [({f"sku{at}": 0.5 for at in range(2 * COLUMNS)}, True)])
    model.learn_many(X, (abs(table[:, 0]) > 0.7).tolist())
    sources, names = forest(model).columns["source"], model.engine.store.names
    assert {names[source - records.FIRST_FEATURE] for source in sources if source} == set(X[0])


def test_never_seen_values_stop_at_the_roots():
    model, (X, y) = AdaptiveNB(), switches(3000)
    model.learn_many(X, y)
    assert model.predict_proba_one(dict.fromkeys(X[0], "new")) == model.predict_proba_one({})
    assert model.predict_proba_one({})[True] == pytest.approx(0.5, abs=0.15)


def test_a_field_that_is_left_out_when_false_is_evidence():
    X, y = switches(3000)
    X = [{name: True for name, value in x.items() if value == "on"} for x in X]
    assert hits(AdaptiveNB(), X, y)[-1000:].mean() > 0.99


def test_a_dropped_field_leaves_no_value_in_the_forest_and_the_rest_stays():
    table, X = numbers(3000, 2)
    X = [{"salary": 7e6 + x["n0"], "n1": x["n1"]} for x in X]
    old = AdaptiveNB()
    old.learn_many(X, ((table[:, 0] > 1.5) | (abs(table[:, 1]) > 0.7)).tolist())
    new = carried_over(old, old, keeps=lambda name: name != "salary")

    def holds_salaries(model):
        arrays = forest(model).table, forest(model).nodes["high"]
        return [bool((abs(array - 7e6) < 10).any()) for array in arrays]

    assert (holds_salaries(old), holds_salaries(new)) == ([True, True], [False, False])
    assert np.isin(forest(new).table, table[:, 1]).sum() == forest(new).table.shape[1]
    assert np.count_nonzero(forest(new).nodes["source"]) > 0
    X = [{"n1": x["n1"]} for x in X]
    assert hits(loads(new.to_bytes()), X, (abs(table[:, 1]) > 0.7).tolist())[:500].mean() > 0.9


def test_an_evicted_classs_events_teach_the_trees_nothing_of_its_successor():
    model = AdaptiveNB()
    model.learn_one({"n0": -50.0}, "junk", w=1000)
    model.learn_many([{}] * 999, range(999))
    model.learn_one({"n0": 50.0}, "late")
    model.learn_many(numbers(300, 1)[1], [0] * 300)
    assert "junk" not in model.classes_
    assert 0 < forest(model).node_counts[:, model.engine.store.class_index["late"]].max() < 2


@pytest.mark.parametrize(
    ("view", "field", "wild"),
    [
        *(("progress", field, -1) for field in ("offered", "taken", "grown", "width")),
        ("progress", "width", COLUMNS + 1),
        ("progress", "taken", 2**63 - 1),
        *(("rows", "label", wild) for wild in (-1, 3)),
        *(("rows", "weight", wild) for wild in (-1, math.inf, math.nan)),
        *((view, "source", wild) for view in ("columns", "nodes") for wild in (-1, 1, 44)),
        *(("nodes", "child", wild) for wild in (-1, 1, NODES - 1, NODES, 2**15 - 1)),
    ],
)
def test_a_wild_forest_in_a_file_is_refused(view, field, wild):
    model = trained("adaptive", stream("adaptive", 300))
    getattr(forest(model), view)[field][:2] = wild
    with pytest.raises(ModelFileError, match="corrupt"):
        loads(model.to_bytes())


def test_a_whole_number_that_is_a_code_is_learnt_as_one():
    rng = np.random.default_rng(0)
    shops, is_bad = rng.integers(0, 400, 8000), rng.random(400) < 0.5
    X = [{"shop": shop} for shop in shops.tolist()]
    assert hits(AdaptiveNB(), X, is_bad[shops].tolist())[-2000:].mean() > 0.99


@pytest.mark.parametrize("code", [-7, 2**52])
def test_a_model_with_any_codes_loads(code):
    saved = trained("adaptive", [({"n": code}, index % 2) for index in range(500)]).to_bytes()
    assert loads(saved).to_bytes() == saved


def test_whole_numbers_that_seldom_repeat_take_little_of_the_vocabulary():
    rng, size, model = np.random.default_rng(0), 50_000, AdaptiveNB()
    ids, cents = rng.integers(0, 2**50, size), rng.integers(0, 200_000, size)
    model.learn_many(np.column_stack([ids, cents, 1_800_000_000 + np.arange(size)]), cents > 5e4)
    assert model.engine.store.state["n_values"] - derived_rows(model) < 3 * size / 8


def payments(size, seed=0):
    """Integer codes, prose, times and amounts all bear on a class of one event in a hundred."""
    rng = np.random.default_rng(seed)
    shop, till = rng.permutation(300)[rng.zipf(1.3, size) % 300], rng.integers(0, 40, size)
    words, amount = rng.zipf(1.2, (size, 7)) % 500, rng.lognormal(3, 1, size).round(2)
    seconds = 1_800_000_000 + np.cumsum(rng.integers(1, 200, size))
    risk = rng.normal(size=300)[shop] + rng.normal(size=40)[till] + 1.5 * (amount > 80)
    risk += 2.0 * np.isin(words, [7, 19]).any(axis=1) + 1.5 * (seconds // 3600 % 24 < 5)
    risk = 1.5 * risk + rng.logistic(size=size)
    columns = {
        "shop": shop.tolist(),
        "till": till.tolist(),
        "note": [" ".join(f"word{word}" for word in row) for row in words.tolist()],
        "at": [f"{time}Z" for time in seconds.astype("datetime64[s]")],
        "amount": amount.tolist(),
    }
    X = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return X, (risk > np.quantile(risk, 0.99)).tolist()


PAYMENT_KINDS = {"shop": "categorical", "till": "categorical", "note": "text", "amount": "numeric"}


def precision(model, X, y):
    return average_precision_score(y, [p.get(True, 0) for p in model.predict_learn_many(X, y)])


def test_no_options_does_as_well_as_the_best_declarations():
    logs = [payments(40_000, seed) for seed in range(3)]
    undeclared, declared = (
        np.mean([precision(AdaptiveNB(kinds), *log) for log in logs])
        for kinds in (None, PAYMENT_KINDS)
    )
    assert undeclared > declared - 0.01 > 0.15


def tickets(size, seed=0):
    """Messages of two to twelve words, on 77 intents that share their telling words."""
    rng = np.random.default_rng(seed)
    telling, y = rng.integers(0, 300, (77, 8)), rng.integers(0, 77, size).tolist()

    def word(intent):
        if rng.random() < 0.4:
            return f"topic{telling[intent, rng.geometric(0.3) % 8]}"
        return f"filler{rng.zipf(1.3) % 2000}"

    return [{"body": " ".join(word(c) for _ in range(rng.integers(2, 13)))} for c in y], y


def test_short_prose_of_many_classes_needs_no_declaration():
    log, as_text = tickets(8000), {"body": "text"}
    models = AdaptiveNB(), AdaptiveNB(as_text), MultinomialNB(features=as_text)
    undeclared, declared, multinomial = (hits(model, *log).mean() for model in models)
    assert undeclared > declared - 0.005
    assert undeclared > multinomial > 0.5
