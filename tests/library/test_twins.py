"""The five models that stand in for River's, against River and scikit-learn."""

import inspect
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import datasets, feature_extraction
from river import naive_bayes as river
from scipy import sparse, stats
from sklearn import naive_bayes as sklearn

import streamnb
from streamnb import BernoulliNB, GaussianNB, Limits, NormalBayes
from tests.support.models import stream, trained

TWINS = ["CategoricalNB", "GaussianNB", "MultinomialNB", "BernoulliNB", "ComplementNB"]


@pytest.mark.parametrize("twin", TWINS)
def test_takes_rivers_parameters_and_defaults(twin):
    ours, theirs = (
        inspect.signature(getattr(library, twin)).parameters.values()
        for library in (streamnb, river)
    )
    positional = [(p.name, p.default) for p in ours if p.kind != p.KEYWORD_ONLY]
    assert positional == [(p.name, p.default) for p in theirs]


@pytest.mark.parametrize(
    ("twin", "tolerance"),
    # River adds 1e-9 to each of BernoulliNB's likelihoods.
    [
        ("CategoricalNB", 1e-9),
        ("MultinomialNB", 1e-9),
        ("ComplementNB", 1e-9),
        ("BernoulliNB", 1e-6),
    ],
)
def test_equals_river_on_a_real_stream(twin, tolerance):
    ours, theirs = (getattr(library, twin)(alpha=0.7) for library in (streamnb, river))
    for x, y in [
        *datasets.Phishing().take(400),
        *stream("multinomial", 200, classes=(False, True, 2)),
    ]:
        assert ours.predict_proba_one(x) == pytest.approx(
            theirs.predict_proba_one(x), abs=tolerance
        )
        ours.learn_one(x, y)
        theirs.learn_one(x, y)
    assert ours.joint_log_likelihood(x) == pytest.approx(
        theirs.joint_log_likelihood(x), abs=100 * tolerance
    )
    assert ours.p_class(True) == pytest.approx(theirs.p_class(True))
    if twin != "ComplementNB":
        question = ("https", 1.0, True) if twin == "CategoricalNB" else ("https", True)
        assert ours.p_feature_given_class(*question) == pytest.approx(
            theirs.p_feature_given_class(*question)
        )


def test_gaussian_equals_river_without_its_density_floor(monkeypatch):
    monkeypatch.setattr(river.gaussian, "_PDF_EPS", 0.0)
    ours, theirs, events = GaussianNB(), river.GaussianNB(), list(datasets.Bananas().take(600))
    for index, (x, y) in enumerate(events):
        if index > 20:
            assert ours.predict_proba_one(x) == pytest.approx(theirs.predict_proba_one(x), abs=1e-9)
        ours.learn_one(x, y)
        theirs.learn_one(x, y)


@pytest.mark.parametrize("twin", TWINS)
@given(seed=st.integers(0, 1000))
def test_equals_scikit_learn(twin, seed):
    rng = np.random.default_rng(seed)
    X, y = (
        rng.integers(0, 3, (200, 12)) * (rng.random(12) < 0.7) + (rng.random((200, 12)) < 0.2),
        rng.integers(0, 3, 200),
    )
    X[:4], weights = np.arange(4)[:, np.newaxis], rng.random(200) * 2
    parameters = {"var_smoothing": 0} if twin == "GaussianNB" else {}
    ours, theirs = (
        getattr(streamnb, twin)(),
        getattr(sklearn, twin)(**parameters).fit(X, y, weights),
    )
    ours.learn_many(X, y, weights)
    assert ours.predict_proba_many(X) == pytest.approx(theirs.predict_proba(X), abs=1e-9)


@pytest.mark.parametrize("twin", ["MultinomialNB", "BernoulliNB", "ComplementNB"])
def test_follows_rivers_bag_of_words(twin):
    texts, labels = (
        pd.Series(["red apple pie", "green apple", "fast red car", "car race"]),
        pd.Series(list("ffcc")),
    )
    one, many = (
        feature_extraction.BagOfWords(ngram_range=(1, 2)) | getattr(streamnb, twin)()
        for _ in range(2)
    )
    many.learn_many(texts, labels)
    for text, label in zip(texts, labels, strict=True):
        one.learn_one(text, label)
    assert many[twin].feature_counts == one[twin].feature_counts
    assert many[twin].feature_counts["red", "apple"] == {"f": 1}
    assert (
        many.predict_many(texts).tolist()
        == [one.predict_one(text) for text in texts]
        == labels.tolist()
    )


def test_a_tuple_is_one_category():
    assert trained("categorical", [({"route": ("OSL", "BER")}, "y")]).feature_counts == {
        "route": {("OSL", "BER"): {"y": 1}}
    }


@given(
    seed=st.integers(0, 1000),
    half_life=st.sampled_from([None, 3, 40]),
    most=st.sampled_from([None, 16]),
    threshold=st.sampled_from([0, 1]),
)
def test_bernoullis_series_equals_the_sum_over_the_vocabulary(seed, half_life, most, threshold):
    model = BernoulliNB(0.5, threshold, half_life=half_life, limits=Limits(values=most))
    for index, (x, y) in enumerate(stream("bernoulli", 150, seed)):
        model.learn_one(x, y, w=0.5 + index % 3)
    expected = {}
    for c, size in model.class_counts.items():
        present = {
            token: (counts[c] + 0.5) / (size + 1) for token, counts in model.feature_counts.items()
        }
        logs = [
            math.log(p if x.get(token, 0) > threshold else 1 - p) for token, p in present.items()
        ]
        expected[c] = math.log(model.p_class(c)) + math.fsum(logs)
    assert model.joint_log_likelihood(x) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("twin", ["MultinomialNB", "BernoulliNB", "ComplementNB"])
def test_a_million_word_vocabulary_fits_by_default(twin):
    size = 1_000_000
    X = sparse.csr_array((np.ones(size), np.arange(size), np.arange(0, size + 1, 1000)))
    model = getattr(streamnb, twin)()
    model.learn_many(X, np.arange(1000) % 2)
    assert model.n_terms == size
    assert [model.predict_one({word: 1}) for word in (999, 1000)] == [0, 1]


def test_normal_bayes_is_the_multivariate_density_and_marginalises_what_is_missing():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 4)) @ rng.normal(size=(4, 4)), np.arange(90) % 3
    model = NormalBayes()
    model.learn_many(X, y)
    for fields in ([0, 1, 2, 3], [1, 3]):
        samples = [X[y == c][:, fields] for c in range(3)]
        densities = [
            stats.multivariate_normal(rows.mean(0), np.cov(rows.T)).logpdf(X[0, fields])
            for rows in samples
        ]
        joint = model.joint_log_likelihood({field: X[0, field] for field in fields})
        assert list(joint.values()) == pytest.approx(
            np.array(densities) + math.log(1 / 3), abs=1e-9
        )


@pytest.mark.parametrize("trouble", ["copied", "constant", "few rows", "missing"])
def test_normal_bayes_stays_sensible(trouble):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X = rng.normal(size=(400, 6)) + 3 * y[:, np.newaxis]
    if trouble in ("copied", "constant"):
        X[:, 0] = X[:, 1] * 2 if trouble == "copied" else 7
    if trouble == "missing":
        X[rng.random(X.shape) < 0.4] = np.nan
    model, size = NormalBayes(), 6 if trouble == "few rows" else 200
    model.learn_many(X[:size], y[:size])
    assert (model.predict_many(X[200:]) == y[200:]).mean() > 0.95


@pytest.mark.parametrize("twin", ["MultinomialNB", "ComplementNB"])
def test_has_rivers_totals(twin):
    ours, theirs = (getattr(library, twin)() for library in (streamnb, river))
    for x, y in stream("multinomial", 50):
        ours.learn_one(x, y)
        theirs.learn_one(x, y)
    assert ours.class_totals == theirs.class_totals
    if twin == "ComplementNB":
        assert ours.feature_totals == theirs.feature_totals


def test_normal_bayes_reports_the_limit_that_it_enforces():
    assert NormalBayes().recipe()["limits"]["features"] == 300
