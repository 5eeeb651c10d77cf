"""A second label replaces the first."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.models.loading import loads
from streamnb.records import Correction, DecisionRule, Labels, Learner, Rows, as_list, pack
from tests.support.models import (
    MERGING_MODELS,
    MODELS,
    assert_same_answers,
    assert_same_counts,
    stream,
)


def run(model, events, corrections={}):  # noqa: B006
    labels = Labels.of([y for _, y in events])
    rows = Rows([pack(x) for x, _ in events], labels, None, corrections)
    return Learner(model).predict(rows, DecisionRule(), True, pytest.fail, pytest.fail)


def mislabelled(name, seed):
    """The true events; and the same with some labels wrong, then put right, then a question."""
    truth, rng = list(stream(name, 80, seed)), random.Random(seed)
    wrong = {at: rng.choice(["a", "typo", f"slip{at}"]) for at in rng.sample(range(80), 12)}
    told = [(x, wrong.get(at, y)) for at, (x, y) in enumerate(truth)]
    corrections = {80 + n: Correction(label, at) for n, (at, label) in enumerate(wrong.items())}
    return truth, [*told, *(truth[at] for at in wrong), (truth[0][0], None)], corrections


@pytest.mark.parametrize("name", MERGING_MODELS)
@given(seed=st.integers(0, 1000), half_life=st.sampled_from([None, 30]))
def test_a_model_that_counts_ends_as_if_only_the_last_label_had_come(name, seed, half_life):
    truth, told, corrections = mislabelled(name, seed)
    right, corrected, replica = (MODELS[name](half_life=half_life) for _ in range(3))
    run(right, truth)
    said, lesson = run(corrected, told, corrections)
    assert (corrected.classes_, corrected.n_learnt, said.n_learnt[-1]) == (list("abc"), 80, 80)
    assert_same_counts(corrected, right)
    assert_same_answers(loads(corrected.to_bytes()), right, truth[:9], 1e-6)
    assert [f.seen for f in corrected.describe_features().values()] == [
        f.seen for f in right.describe_features().values()
    ]
    last = itertools.compress(zip(said.classes, said.proba[-1], strict=True), said.is_known[-1])
    assert dict(last) == corrected.predict_proba_one(truth[0][0])

    fields, labels, weights, carried = lesson()
    Learner(replica).learn(as_list(fields), labels, weights, pytest.fail, 2, carried)
    assert replica.to_bytes() == corrected.to_bytes()


def test_the_adaptive_model_corrects_its_totals():
    truth, told, corrections = mislabelled("adaptive", 0)
    right, corrected = MODELS["adaptive"](), MODELS["adaptive"]()
    run(right, truth)
    run(corrected, told, corrections)
    assert_same_counts(loads(corrected.to_bytes()), right)
    assert corrected.n_learnt == 80


def test_a_correction_shows_at_once_and_may_name_a_class_that_has_gone():
    model, x = MODELS["naive"](), {"v": "x"}
    run(model, [(x, "a"), (x, "a")])
    assert model.feature_counts == {"v": {"x": {"a": 2}}}
    run(model, [(x, "b"), (x, "c")], {0: Correction("a", 0), 1: Correction("gone", 1)})
    assert model.feature_counts == {"v": {"x": {"a": 1, "b": 1, "c": 1}}}
