"""What holds for every model."""

import copy
import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import checks

from streamnb import InputError, Limits, SelfTraining, load
from streamnb.models.loading import loads
from tests.support.models import (
    GAUSSIAN_MODELS,
    MERGING_MODELS,
    MIXED_MODELS,
    MODELS,
    NUMBER_MODELS,
    TOKEN_MODELS,
    accepted_events,
    assert_same_answers,
    assert_same_counts,
    stream,
    trained,
)

every_model = pytest.mark.parametrize("name", MODELS)
seeds = st.integers(0, 10**6)


@pytest.mark.parametrize(
    "model", [kind() for kind in MODELS.values()] + [SelfTraining(MODELS["naive"](), 0.9)], ids=str
)
def test_passes_rivers_checks_with_no_skips(model):
    assert model._unit_test_skips() == set()
    checks.check_estimator(model)


@every_model
@given(seed=seeds, cuts=st.lists(st.integers(0, 120), max_size=4), most=st.sampled_from([None, 12]))
def test_any_split_into_batches_equals_one_at_a_time(name, seed, cuts, most):
    events, limits = list(stream(name, 120, seed)), Limits(values=most)
    single, expected = MODELS[name](limits=limits), []
    for x, y in events:
        expected.append(single.predict_proba_one(x))
        single.learn_one(x, y)
    tested, taught, answers = single.clone(), single.clone(), []
    bounds = [0, *sorted(cuts), len(events)]
    for start, stop in itertools.pairwise(bounds):
        X, y = [x for x, _ in events[start:stop]], [y for _, y in events[start:stop]]
        answers += tested.predict_learn_many(X, y)
        taught.learn_many(X, y)
    assert [
        {c: row[c] for c in known} for row, known in zip(answers, expected, strict=True)
    ] == expected
    assert tested.to_bytes() == taught.to_bytes() == single.to_bytes()


@pytest.mark.parametrize("name", MERGING_MODELS)
@given(seed=seeds)
def test_weight_two_equals_learning_twice(name, seed):
    events = list(stream(name, 60, seed))
    weighted, repeated = trained(name, events[:30]), trained(name, events[:30])
    for x, y in events[30:]:
        weighted.learn_one(x, y, w=2)
        repeated.learn_one(x, y)
        repeated.learn_one(x, y)
    assert_same_counts(weighted, repeated)
    assert_same_answers(weighted, repeated, events[:10], 1e-7)


@every_model
@given(seed=seeds, cut=st.integers(0, 80))
def test_a_loaded_model_goes_on_as_the_saved_one_would(name, seed, cut):
    events = list(stream(name, 80, seed))
    whole = trained(name, events, limits=Limits(values=14))
    resumed = loads(trained(name, events[:cut], limits=Limits(values=14)).to_bytes())
    for x, y in events[cut:]:
        resumed.learn_one(x, y)
    assert resumed.to_bytes() == whole.to_bytes()
    assert_same_answers(resumed, whole, events[:5], 0)


@every_model
@given(data=st.data())
def test_probabilities_are_finite_and_sum_to_one(name, data):
    model, events = MODELS[name](), accepted_events(name)
    weights = st.sampled_from([1, 1, 1e-300, 0.3, 1e100])
    for x, y, w in data.draw(
        st.lists(st.tuples(events, st.sampled_from("abc"), weights), min_size=1, max_size=12)
    ):
        model.learn_one(x, y, w)
        proba = model.predict_proba_one(data.draw(events))
        assert all(0 <= p <= 1 for p in proba.values())
        assert sum(proba.values()) == pytest.approx(1)


@pytest.mark.parametrize("name", MIXED_MODELS + GAUSSIAN_MODELS)
@given(seed=seeds, unit=st.sampled_from([1e-30, 0.001, 3.7, 1e60]))
def test_a_features_units_do_not_matter(name, seed, unit):
    events = list(stream(name, 80, seed))
    scaled = [({f: v * unit if f == "n1" else v for f, v in x.items()}, y) for x, y in events]
    plain, other = trained(name, events), trained(name, scaled)
    for (x, _), (same, _) in zip(events[:10], scaled, strict=False):
        assert other.predict_proba_one(same) == pytest.approx(plain.predict_proba_one(x), abs=1e-7)


@every_model
def test_shares_add_up_to_the_log_odds(name):
    model = trained(name, stream(name, 400))
    for x, _ in stream(name, 30, seed=1):
        best, second, *_ = sorted(model.joint_log_likelihood(x).values(), reverse=True)
        shares = model.explain_one(x)
        assert math.fsum(shares.values()) == pytest.approx(best - second, abs=1e-9)
        assert shares.keys() == {"(prior)", *x}
        assert list(map(abs, shares.values())) == sorted(map(abs, shares.values()), reverse=True)


@every_model
def test_an_empty_model_has_no_answer(name):
    model, (x, _) = MODELS[name](), next(stream(name, 1))
    assert (model.predict_one(x), model.predict_proba_one(x), model.explain_one(x)) == (
        None,
        {},
        {},
    )
    assert model.predict_many([x]) == [None]
    assert model.predict_proba_many(pd.DataFrame([x])).shape == (1, 0)


@every_model
@pytest.mark.parametrize("missing", [None, math.nan, np.float32("nan"), pd.NA])
def test_a_missing_value_is_as_if_absent(name, missing):
    events = list(stream(name, 50))
    field = next(iter(events[0][0]))
    absent = [({f: v for f, v in x.items() if f != field}, y) for x, y in events]
    with_gaps = trained(name, events[:20] + [(x | {field: missing}, y) for x, y in absent[20:]])
    assert with_gaps.to_bytes() == trained(name, events[:20] + absent[20:]).to_bytes()
    assert with_gaps.predict_proba_one(
        absent[0][0] | {field: missing}
    ) == with_gaps.predict_proba_one(absent[0][0])


@every_model
@pytest.mark.parametrize(
    ("fields", "label", "weight", "message"),
    [
        ({"v": math.inf}, "new", 1, r"'v'.*inf"),
        ({"v": object()}, "new", 1, r"'v'.*object"),
        ({"v": "\ud800"}, "new", 1, r"'v'.*surrogate"),
        ({}, None, 1, "label.*None"),
        ({}, math.nan, 1, "label.*nan"),
        ({}, ["a"], 1, r"label.*\['a'\]"),
        ({}, "a", -1, "weight.*-1"),
        ({}, "new", math.nan, "weight.*nan"),
        ({}, "a", math.inf, "weight.*inf"),
    ],
)
def test_a_refused_event_changes_nothing(name, fields, label, weight, message):
    events = list(stream(name, 20))
    model, fresh = trained(name, events), {"fresh": 1}
    before, bad = model.to_bytes(), events[0][0] | fresh | fields
    with pytest.raises(InputError, match=message):
        model.learn_one(bad, label, weight)
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        model.learn_many([fresh, bad, fresh], ["other", label, "a"], [1, weight, 1])
    assert model.to_bytes() == before


@pytest.mark.parametrize("name", MIXED_MODELS + NUMBER_MODELS + TOKEN_MODELS)
@pytest.mark.parametrize(
    ("value", "message"), [("high", "'high'"), ("3.5", "'3.5'"), (1e101, "magnitude")]
)
def test_a_numeric_feature_takes_only_numbers(name, value, message):
    declared = {"features": {"v": "numeric"}} if name in MIXED_MODELS else {}
    model = trained(name, [({"v": 1.0}, "a")], **declared)
    before = model.to_bytes()
    with pytest.raises(InputError, match=f"field 'v'.*{message}"):
        model.learn_one({"other": 1, "v": value}, "b")
    assert model.to_bytes() == before


@pytest.mark.parametrize("name", TOKEN_MODELS)
def test_a_negative_count_is_refused(name):
    with pytest.raises(InputError, match=r"field 'word'.*negative.*-2"):
        MODELS[name]().learn_one({"word": -2}, "a")


@every_model
def test_predicting_changes_nothing(name):
    model = trained(name, stream(name, 300))
    before = model.to_bytes()
    for index, (x, _) in enumerate(stream(name, 1000, seed=1, classes="abcdefgh")):
        model.predict_proba_one(x | {f"never{index}": index})
    model.explain_one(x)
    model.predict_many([x])
    assert model.to_bytes() == before


@every_model
def test_a_weight_of_zero_teaches_nothing(name):
    model = trained(name, stream(name, 20))
    before = model.to_bytes()
    model.learn_one({"fresh": 1}, "new", w=0)
    assert model.to_bytes() == before


@every_model
def test_integer_labels_stay_integers(name):
    model, X = MODELS[name](), np.array([[1.0, 0.0], [0.0, 1.0]])
    model.learn_many(X, np.array([0, 1]))
    model.learn_one({0: 1.0, 1: 0.0}, 0)
    assert [(type(label), label) for label in model.class_counts] == [(int, 0), (int, 1)]
    assert model.predict_many(X).dtype.kind == "i"


@pytest.mark.parametrize("name", MERGING_MODELS)
@pytest.mark.parametrize("labels", [("b", "a"), (10, 9), (True, False), ("a", 3)])
def test_a_tie_has_one_winner_whichever_came_first(name, labels):
    models = [trained(name, [({"v": 1}, y) for y in order]) for order in (labels, labels[::-1])]
    assert [model.predict_one({"v": 1}) for model in models] == [labels[1]] * 2
    assert [model.predict_many([{"v": 1}]) for model in models] == [[labels[1]]] * 2


@every_model
def test_copies_are_whole_and_apart(name, tmp_path):
    events = list(stream(name, 60))
    model = trained(name, events)
    model.save(tmp_path / "model")
    before = model.to_bytes()
    copies = [
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        model.clone(include_attributes=True),
        load(tmp_path / "model"),
    ]
    for other in copies:
        assert (type(other), repr(other), other.to_bytes()) == (type(model), repr(model), before)
        other.learn_one(*events[0])
    assert model.to_bytes() == before


@every_model
def test_threads_may_share_a_model(name):
    events = list(stream(name, 2000))
    model = trained(name, events)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(model.predict_proba_one, [x for x, _ in events]))
        assert answers == [model.predict_proba_one(x) for x, _ in events]
        list(pool.map(lambda event: model.learn_one(event[0], event[1] * 2), events))
    assert model.n_learnt == 2 * len(events)
