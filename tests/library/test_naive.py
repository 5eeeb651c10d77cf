import csv
import math
import random
import uuid
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import datasets, evaluate, metrics, naive_bayes, preprocessing

from streamnb import InputError, Limits, NaiveBayes
from streamnb.likelihoods.laplace import laplace_rule
from tests.support.models import GAUSSIAN_MODELS, MIXED_MODELS, MODELS, stream, trained

CUSTOMERS = [
    (row, row.pop("label"))
    for row in csv.DictReader(
        (Path(__file__).parents[2] / "examples/buys_computer.csv").read_text().splitlines()
    )
]
with_numbers = pytest.mark.parametrize("name", ("naive", *GAUSSIAN_MODELS))


@pytest.mark.parametrize(
    ("age", "alpha", "prior_alpha", "joint_no", "joint_yes", "p_no"),
    [
        ("<=30", 0, 0, 24 / 875, 8 / 567, 0.6603260870),
        ("<=30", 1, 0, 225 / 10976, 15 / 968, 0.5695010982),
        ("<=30", 1, 1, 135 / 6272, 175 / 11616, 0.5882600084),
        ("31-40", 0, 0, 0, 16 / 567, 0),
        ("31-40", 1, 1, 135 / 25088, 875 / 34848, 0.1764854174),
        ("never seen", 1, 1, 135 / 25088, 175 / 34848, 0.5172668578),
    ],
)
def test_the_textbook_table(age, alpha, prior_alpha, joint_no, joint_yes, p_no):
    model = trained("naive", CUSTOMERS, alpha=alpha, prior_alpha=prior_alpha)
    x = {"age": age, "income": "medium", "student": "no", "credit_rating": "fair"}
    joint = {label: math.exp(log) for label, log in model.joint_log_likelihood(x).items()}
    assert joint == pytest.approx({"no": joint_no, "yes": joint_yes}, rel=1e-12)
    assert model.predict_proba_one(x)["no"] == pytest.approx(p_no, abs=1e-10)


@pytest.mark.parametrize(
    ("name", "parameters", "x", "p_no"),
    [
        ("gaussian", {}, (20, 2, 0, 0), 0.59669794),
        ("naive", {"prior_alpha": 0}, (20, 2, 0, 0), 0.59669794),
        ("normal", {"prior": "uniform"}, (20, 3, 0, 0), 0.94584979),
        ("normal", {"prior": "uniform"}, (20, 2, 0, 0), 0.96910228),
    ],
)
def test_the_textbook_table_as_numbers(name, parameters, x, p_no):
    codes = {
        "<=30": 20,
        "31-40": 30,
        ">40": 40,
        "high": 3,
        "medium": 2,
        "low": 1,
        "yes": 1,
        "excellent": 1,
    }
    rows = [
        (dict(enumerate(codes.get(value, 0) for value in row.values())), y) for row, y in CUSTOMERS
    ]
    model = trained(name, rows, **parameters)
    assert model.predict_proba_one(dict(enumerate(x)))["no"] == pytest.approx(p_no, abs=1e-7)


@given(st.lists(st.integers(0, 50), min_size=1, max_size=9), st.floats(0.01, 9))
def test_laplaces_rule_is_the_formula_and_sums_to_one(counts, alpha):
    likelihoods = [laplace_rule(count, sum(counts), len(counts), alpha) for count in counts]
    assert likelihoods[0] == (counts[0] + alpha) / (sum(counts) + alpha * len(counts))
    assert sum(likelihoods) == pytest.approx(1)


def test_without_smoothing_a_new_value_is_skipped_and_the_impossible_gets_the_prior():
    events = [({"a": "x", "b": "x"}, 0)] * 3 + [({"a": "y", "b": "y"}, 1)]
    model = trained("naive", events, alpha=0, prior_alpha=0)
    assert model.predict_proba_one({"a": "new", "b": "y"}) == {0: 0, 1: 1}
    assert model.predict_proba_one({"a": "x", "b": "y"}) == pytest.approx({0: 0.75, 1: 0.25})
    assert model.explain_one({"a": "x", "b": "y"}) == pytest.approx(
        {"(prior)": math.log(3), "a": 0, "b": 0}
    )


def test_equals_rivers_categorical_model():
    ours, theirs = NaiveBayes(alpha=0.5, prior_alpha=0), naive_bayes.CategoricalNB(alpha=0.5)
    for x, y in stream("categorical", 500):
        assert ours.predict_proba_one(x) == pytest.approx(theirs.predict_proba_one(x), abs=1e-9)
        ours.learn_one(x, y)
        theirs.learn_one(x, y)
    assert (ours.class_counts, ours.feature_counts) == (theirs.class_counts, theirs.feature_counts)


def test_works_in_rivers_pipelines_and_evaluation():
    model = preprocessing.StandardScaler() | NaiveBayes()
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.85
    )
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), NaiveBayes(), metrics.ROCAUC()).get()
        > 0.9
    )


@with_numbers
def test_a_class_with_no_spread_is_still_found(name):
    model = trained(
        name,
        [({"v": v}, y) for y, values in {"A": (1, 1, 1), "B": (4, 5, 6)}.items() for v in values],
    )
    assert model.predict_one({"v": 1}) == "A"
    model.learn_one({"v": 12}, "C")
    assert model.predict_one({"v": 12}) == "C"


@with_numbers
@pytest.mark.parametrize("new", [(5, 5), (5, 6)])
def test_a_feature_that_one_class_lacks_does_not_rule_it_out(name, new):
    events = [({"v": v}, "A" if v < 5 else "B") for v in (1, 2, 3, 7, 8, 9)]
    model = trained(name, events + [({"v": 8, "w": w}, "B") for w in new])
    assert model.predict_one({"v": 3, "w": 5}) == "A"


def test_numbers_far_from_zero_keep_their_variance():
    model = trained("naive", [({"v": 1e12 + step}, "a") for step in (1, 2, 3)])
    assert model.feature_moments["v"]["a"] == pytest.approx((3, 1e12 + 2, 2 / 3), rel=1e-9)


def test_a_huge_number_can_be_predicted():
    model = trained("naive", stream("naive", 50))
    assert sum(model.predict_proba_one({"n0": 1e308, "n1": -1e308}).values()) == pytest.approx(1)


def test_kinds_are_declared_by_name_or_glob_or_else_inferred():
    x = {
        "zip": 10115,
        "user": {"tier": 2},
        "amount": 3.5,
        "country": "DE",
        "new": True,
        "body": "hi",
    }
    model = trained(
        "naive",
        [(x, "a")],
        features={"zip": "categorical", "user.*": "categorical", "body": "text"},
    )
    kinds = {name: feature.kind for name, feature in model.describe_features().items()}
    assert kinds == dict.fromkeys(x.keys() - {"user"} | {"user.tier"}, "categorical") | {
        "amount": "numeric",
        "body": "text",
    }


def test_three_and_three_point_zero_are_one_value_but_not_the_text():
    model = trained(
        "naive",
        [({"v": v}, "a") for v in (3, 3.0, "3", 2**60, 2**60 + 1)],
        features={"v": "categorical"},
    )
    assert model.feature_counts["v"] == {
        3: {"a": 2},
        "3": {"a": 1},
        2**60: {"a": 1},
        2**60 + 1: {"a": 1},
    }


def test_objects_flatten_and_arrays_are_bags():
    x = {
        "user": {"home": {"city": "Oslo"}},
        "items": [{"sku": "a", "price": 1}, {"sku": "a", "price": 3}],
        "none": [],
    }
    model = trained("naive", [(x, "y"), ({"user.home.city": "Oslo"}, "y")])
    assert model.feature_counts == {
        "user.home.city": {"Oslo": {"y": 2}},
        "items.sku": {"a": {"y": 2}},
    }
    assert model.feature_moments == {"items.price": {"y": (2, 2, 1)}}


def test_the_views_are_read_only_and_current():
    model = trained("naive", [({"a": "x"}, "y")])
    for view in (
        model.class_counts,
        model.feature_counts,
        model.feature_counts["a"],
        model.feature_counts["a"]["x"],
    ):
        with pytest.raises(TypeError):
            view["y"] = 1
    model.learn_one({"a": "x"}, "y")
    assert model.feature_counts["a"]["x"]["y"] == 2
    assert model.feature_counts["a"]["x"]["other"] == 0


def test_never_seen_values_lean_to_the_rare_class_unless_smoothing_is_balanced():
    rng = random.Random(0)
    events = [({f: rng.choice("pqrs") for f in "ab"}, y) for y in ["ok"] * 99 + ["fraud"]]
    prior, x = 2 / 102, {"a": "new", "b": "new"}
    assert trained("naive", events).predict_proba_one(x)["fraud"] > 0.5
    assert trained("naive", events, smoothing="balanced").predict_proba_one(x)[
        "fraud"
    ] == pytest.approx(prior)


@pytest.mark.parametrize("name", MIXED_MODELS)
def test_identifier_fields_give_no_evidence(name):
    rng, plain, with_ids = random.Random(0), [], []
    labels = ["fraud" if rng.random() < 0.002 else "ok" for _ in range(8000)]
    for y in labels:
        plain.append(
            {"country": rng.choice("aab" if y == "ok" else "bc"), "amount": rng.gauss(y == "ok", 1)}
        )
        with_ids.append(
            plain[-1] | {f: str(uuid.UUID(int=rng.getrandbits(128))) for f in ("click", "trace")}
        )
    expected, found = (
        MODELS[name]().predict_learn_many(X, labels)[3000:] for X in (plain, with_ids)
    )
    assert [p["fraud"] for p in found] == pytest.approx([p["fraud"] for p in expected], abs=1e-9)


@pytest.mark.parametrize(
    ("limits", "x", "y", "message"),
    [
        (Limits(classes=1), {"a": 1}, "second", "'second'.*limit classes=1"),
        (Limits(features=2), {"b": 1, "c": 1}, "first", "'c'.*limit features=2"),
        (Limits(fields=3), {"a": [1, 2, 3, 4]}, "first", "limit fields=3"),
        (Limits(depth=2), {"b": {"c": {"d": 1}}}, "first", "limit depth=2"),
        (Limits(magnitude=10), {"a": 11}, "first", "'a'.*11.*limit magnitude=10"),
        (Limits(), {"b" * 1001: 1}, "first", "1000 bytes"),
    ],
)
def test_a_limit_is_refused_by_name(limits, x, y, message):
    model = trained("naive", [({"a": 1}, "first")], limits=limits)
    with pytest.raises(InputError, match=message):
        model.learn_one(x, y)
    assert (model.n_learnt, list(model.describe_features())) == (1, ["a"])


@pytest.mark.parametrize("x", ["text", None, [], [{"a": 1}], 3])
def test_an_event_is_a_dictionary(x):
    with pytest.raises(InputError, match="dictionary"):
        trained("naive", [({"a": 1}, "y")]).predict_one(x)


@pytest.mark.parametrize(
    "parameters",
    [
        {"alpha": -1},
        {"alpha": "1"},
        {"prior_alpha": math.nan},
        {"smoothing": "x"},
        {"half_life": 0},
        {"var_floor": 0},
    ],
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        NaiveBayes(**parameters)


def test_a_parameter_cannot_be_changed_without_effect():
    with pytest.raises(AttributeError, match="clone"):
        NaiveBayes().alpha = 2


@pytest.mark.filterwarnings("error")
def test_a_float32_parameter_is_checked_like_any_number():
    assert NaiveBayes(alpha=np.float32(2)).recipe()["alpha"] == 2
    with pytest.raises(ValueError, match="alpha must be a number from 0"):
        NaiveBayes(alpha=np.float32("inf"))
