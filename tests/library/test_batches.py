"""Every kind of input reaches the kernels as the same cells."""

import datetime
import decimal
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from streamnb import ComplementNB, GaussianNB, InputError, Limits, MultinomialNB, NaiveBayes
from streamnb.engine.engine import Engine
from streamnb.inputs.batch import cell_value, interned_value
from streamnb.inputs.packing import pack
from streamnb.inputs.unpacking import Unpacker
from tests.support.models import assert_same_counts, trained

COLUMNS = {
    "amount": [1.5, None, 3.0, 4.5],
    "visits": [1, 2, None, 4],
    "country": ["DE", None, "FR", "DE"],
    "member": [True, False, True, True],
}
NESTED = COLUMNS | {"tags": [["a", "b"], [], None, ["b"]]}
LABELS = ["no", "yes", "no", "maybe"]
FRAMES = [
    (pd.DataFrame, pd.Series),
    (pl.DataFrame, pl.Series),
    (pa.table, lambda y: pa.chunked_array([y])),
]


def events_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize("columns", [COLUMNS, NESTED])
@pytest.mark.parametrize(("frame", "series"), FRAMES)
def test_frames_equal_events_and_come_back_in_kind(frame, series, columns):
    X, model, events = frame(columns), NaiveBayes(), events_of(columns)
    model.learn_many(X, series(LABELS))
    assert_same_counts(model, trained("naive", zip(events, LABELS, strict=True)))
    proba, predicted = model.predict_proba_many(X), model.predict_many(X)
    assert (type(proba), type(predicted)) == (type(X), type(series(LABELS)))
    assert pa.table(proba).to_pylist() == [
        pytest.approx(model.predict_proba_one(x)) for x in events
    ]
    assert np.asarray(predicted).tolist() == [model.predict_one(x) for x in events]


@pytest.mark.parametrize("kind", [pa.string(), pa.dictionary(pa.int32(), pa.string())])
@pytest.mark.parametrize(
    "frame", [pa.table, pl.DataFrame, pa.Table.to_pandas, pd.DataFrame.from_arrow]
)
def test_a_frame_in_pieces_equals_its_events(frame, kind):
    countries = COLUMNS["country"]
    pieces = pa.chunked_array([pa.array(countries[:2], kind), pa.array(countries[2:], kind)])
    model, events = NaiveBayes(), events_of({"country": countries})
    model.learn_many(frame(pa.table({"country": pieces})), pa.array(LABELS), pa.array([1] * 4))
    assert_same_counts(model, trained("naive", zip(events, LABELS, strict=True)))


@pytest.mark.parametrize("size", [10, 2000])
def test_labels_are_read_alike_in_short_and_long_batches(size):
    model, X, y = NaiveBayes(), np.ones((size, 1)), np.arange(size) % 2
    model.learn_many(X, y.astype(">i4"))
    with pytest.raises(InputError, match="row 1: the label is missing"):
        model.learn_many(X, np.ma.masked_equal(y, 1))
    assert model.class_counts == {0: size / 2, 1: size / 2}


def test_pandas_keeps_its_index_and_its_own_types_work():
    X = pd.DataFrame(COLUMNS, index=list("wxyz")).convert_dtypes().astype({"country": "category"})
    model = NaiveBayes()
    assert (
        list(model.predict_learn_many(X, LABELS).index)
        == list(model.predict_many(X).index)
        == list("wxyz")
    )
    assert_same_counts(model, trained("naive", zip(events_of(COLUMNS), LABELS, strict=True)))


@pytest.mark.parametrize(
    "X",
    [
        np.arange(8.0).reshape(2, 4).T,
        np.arange(8, dtype=np.float32).reshape(4, 2),
        np.arange(8, dtype=np.uint8).reshape(4, 2),
        np.arange(8).reshape(4, 2) + 2**60,
        np.array([["a", "b"], ["a", "c"]] * 2),
        np.array([["a", 1.5], [None, 2]] * 2, dtype=object),
        [["a", 1.5], ["b", 2]] * 2,
    ],
)
def test_arrays_equal_events_with_numbered_fields(X):
    model, rows = NaiveBayes(), X.tolist() if isinstance(X, np.ndarray) else X
    model.learn_many(X, np.array(LABELS))
    assert_same_counts(
        model, trained("naive", zip(map(dict, map(enumerate, rows)), LABELS, strict=True))
    )
    assert model.classes_ == ["maybe", "no", "yes"]
    first = model.predict_proba_one(dict(enumerate(rows[0])))
    assert model.predict_proba_many(X)[0] == pytest.approx(
        [first[label] for label in model.classes_]
    )


@pytest.mark.parametrize("kind", [MultinomialNB, GaussianNB])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_equals_dense(kind, layout):
    X, dense, thin = np.array([[1, 0, 2], [0, 3, 0], [0, 0, 0], [4, 0, 1]]), kind(), kind()
    dense.learn_many(X, LABELS)
    thin.learn_many(layout(X), LABELS)
    assert thin.predict_proba_many(layout(X)) == pytest.approx(dense.predict_proba_many(X))
    assert thin.predict_proba_many(layout(X[1:2])) == pytest.approx(
        dense.predict_proba_many(X[1:2])
    )


@given(seed=st.integers(0, 1000), missing=st.sampled_from([0, 0.3]), cut=st.integers(0, 40))
def test_a_matrix_of_numbers_takes_its_matrix_form_to_the_same_model(seed, missing, cut):
    rng, matrix, general = np.random.default_rng(seed), NaiveBayes(), NaiveBayes()
    X = np.where(rng.random((40, 7)) < missing, np.nan, rng.normal(size=(40, 7)) * np.arange(7))
    events, y, w = (
        [dict(enumerate(row)) for row in X.tolist()],
        rng.integers(4, size=40),
        rng.random(40),
    )
    for part in (slice(cut), slice(cut, None)):
        matrix.learn_many(X[part], y[part], w[part])
    general.learn_many(events, y, w)
    assert matrix.to_bytes() == general.to_bytes()
    expected = [list(row.values()) for row in general.joint_log_likelihood_many(events)]
    assert matrix.joint_log_likelihood_many(np.c_[X, X]) == pytest.approx(np.array(expected))


@given(seed=st.integers(0, 1000), most=st.sampled_from([None, 8, 12]))
def test_a_matrix_of_counts_takes_its_matrix_form_to_the_same_model(seed, most):
    rng, matrix = np.random.default_rng(seed), MultinomialNB(limits=Limits(values=most))
    X, general = rng.random((60, 12)) * (rng.random((60, 12)) < 0.3), matrix.clone()
    y, w = rng.integers(4, size=60), rng.random(60)
    for part in (slice(3), slice(3, 30), slice(30, None)):
        matrix.learn_many(sparse.csr_array(X[part]), y[part], w[part])
    general.learn_many([{at: n for at, n in enumerate(row) if n} for row in X.tolist()], y, w)
    assert matrix.to_bytes() == general.to_bytes()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [GaussianNB, MultinomialNB, ComplementNB])
def test_a_matrix_form_refuses_what_the_general_loop_does(kind, dtype):
    model, X = kind(), np.random.default_rng(0).random((30, 3), dtype)
    model.learn_many(X, np.arange(30) % 2)
    assert model.predict_proba_many(sparse.csr_array(X)) == pytest.approx(
        model.predict_proba_many(X)
    )
    before, X[7, 1] = model.to_bytes(), np.inf
    for layout in (np.array, sparse.csr_array):
        for call in (model.predict_many, lambda X: model.learn_many(X, np.arange(30))):
            with pytest.raises(InputError, match="row 7: field 1: expected a finite number"):
                call(layout(X))
        with pytest.raises(InputError, match=r"row 7: .*weight"):
            model.learn_many(layout(np.ones_like(X)), np.arange(30), w=X[:, 1])
    assert model.to_bytes() == before


@pytest.mark.parametrize(
    ("kind", "layout"),
    [
        (NaiveBayes, np.array),
        (GaussianNB, pd.DataFrame),
        (MultinomialNB, sparse.csr_array),
        (ComplementNB, sparse.csc_array),
    ],
)
def test_a_matrix_form_is_taken(kind, layout, monkeypatch):
    rows_run, process = [], Engine.process

    def counted(engine, batch, *arguments):
        rows_run.append(len(batch.rows))
        return process(engine, batch, *arguments)

    monkeypatch.setattr(Engine, "process", counted)
    model, X = kind(), layout(np.random.default_rng(0).random((500, 4)))
    model.learn_many(X, np.arange(500) % 3)
    assert (rows_run, model.n_learnt) == ([], 500)
    assert model.predict_proba_many(X).shape == (500, 3)
    assert sum(rows_run) <= 5  # the prior, and each token once
    model.predict_learn_many(X, np.arange(500) % 3)
    assert rows_run[-1] == 500


def test_no_rows_is_no_error():
    model = trained("naive", [({0: 1}, "a")])
    model.learn_many(np.empty((0, 3)), [])
    assert model.predict_proba_many(np.empty((0, 3))).shape == (0, 1)


@pytest.mark.parametrize(
    ("X", "y", "w", "message"),
    [
        (np.ones(3), [1] * 3, 1, "shape"),
        (sparse.coo_array(np.ones(3)), [1] * 3, 1, "shape"),
        (sparse.coo_array(np.ones((3, 1), complex)), [1] * 3, 1, "real numbers"),
        (np.ones((3, 1)), [1], 1, "3 rows.*1 labels"),
        (np.ones((3, 1)), [1] * 3, [1], "weight"),
        (np.ones((3, 1)), [1] * 3, np.ma.masked_equal([1, 2, 3], 2), "weight"),
        (np.ones((3, 1)), [1] * 3, pd.DataFrame([1, 2, 3]), "weight"),
        (np.ones((3, 1)), pd.DataFrame({"y": [1, 2, 3]}), 1, r"flat list.*shape \(3, 1\)"),
        (np.ones((3, 1)), {0: "a", 1: "b", 2: "a"}, 1, "flat list"),
        (np.ones((3, 1)), "aba", 1, "flat list"),
        (np.ones((3, 1)), None, 1, "flat list"),
    ],
)
def test_shapes_must_agree(X, y, w, message):
    with pytest.raises(InputError, match=message):
        NaiveBayes().learn_many(X, y, w)


def test_numpy_dates_and_decimals_are_taken():
    x = {
        "a": np.float64(2),
        "b": np.int8(3),
        "c": np.str_("x"),
        "d": np.True_,
        "e": decimal.Decimal("1.5"),
        "f": datetime.date(2020, 1, 2),
        "g": 10**30,
    }
    plain = {"a": 2.0, "b": 3, "c": "x", "d": True, "e": 1.5, "f": "2020-01-02", "g": 1e30}
    assert_same_counts(trained("naive", [(x, np.str_("y"))]), trained("naive", [(plain, "y")]))


scalars = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=300)
    | st.binary(max_size=300)
)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=20) | st.dictionaries(st.text(max_size=5), inner, max_size=20)
    ),
    max_leaves=40,
)


def cells_of(value, name):
    if isinstance(value, dict):
        return [
            cell
            for key, inner in value.items()
            for cell in cells_of(inner, key if name is None else f"{name}.{key}")
        ]
    if isinstance(value, list):
        return [cell for inner in value for cell in cells_of(inner, name)]
    return (
        []
        if value is None or (isinstance(value, float) and math.isnan(value))
        else [(name, type(value), value)]
    )


@settings(max_examples=200)
@given(st.lists(st.dictionaries(st.text(max_size=40), values, max_size=20), max_size=4))
def test_the_reader_finds_every_value_of_any_event(events):
    batch = Unpacker(64, 10_000, flatten=True)(pack(events), len(events))
    for event, (start, stop, *_) in zip(events, batch.rows.tolist(), strict=True):
        found = [
            (interned_value(batch, batch.name[cell]), cell_value(batch, cell))
            for cell in range(start, stop)
        ]
        assert [(name, type(value), value) for name, value in found] == cells_of(event, None)


def test_similar_texts_never_share_a_key():
    texts = [
        f"{prefix}{number:0{width}}"
        for prefix in ("", "user-", "\0")
        for width in (1, 7, 12)
        for number in range(40_000)
    ]
    model = NaiveBayes(features={0: "categorical"})
    model.learn_many(np.array(texts, object)[:, np.newaxis], [0] * len(texts))
    assert model.describe_features()[0].distinct == len(set(texts))


@pytest.mark.parametrize("kind", [GaussianNB, MultinomialNB])
def test_what_a_matrix_form_keeps_does_not_outlive_learning(kind):
    X = np.random.default_rng(0).integers(1, 9, (30, 4)).astype(float)
    table, model = X if kind is GaussianNB else sparse.csr_array(X), kind()
    for y in (np.arange(30) % 2, np.arange(30) // 25, np.arange(30) % 3):
        model.learn_many(table, y)
        for width in (4, 3):
            general = model.predict_proba_many([dict(enumerate(row)) for row in X[:, :width]])
            expected = [[proba[label] for label in model.classes_] for proba in general]
            np.testing.assert_allclose(model.predict_proba_many(table[:, :width]), expected)


def test_a_vanishing_probability_is_no_floating_point_error():
    model, X = GaussianNB(), np.array([[0], [0.1], [100], [100.1]])
    model.learn_many(X, [0, 0, 1, 1])
    with np.errstate(all="raise"):
        assert model.predict_proba_many(X)[0].tolist() == [1, 0]


def test_an_arrow_record_batch_keeps_its_column_names():
    model, columns = NaiveBayes(), {"amount": [1.0, 2.0, 100.0, 101.0]}
    model.learn_many(pa.table(columns), list("aabb"))
    assert model.predict_many(pa.record_batch(columns)).to_pylist() == list("aabb")
