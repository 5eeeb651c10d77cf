"""A field with no declared kind is read value by value."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from streamnb import AdaptiveNB, GaussianNB, InputError, MultinomialNB, NaiveBayes
from tests.support.models import MIXED_MODELS, assert_same_counts, trained


def read(value):
    """What a model makes of one value: its numbers, and its categories or tokens, by feature."""
    model = trained("naive", [({"v": value}, "y")])
    numbers = {name: by_class["y"].mean for name, by_class in model.feature_moments.items()}
    return numbers | {name: list(values) for name, values in model.feature_counts.items()}


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[("12", 12), ("-0.5", -0.5), (".5", 0.5), ("0", 0), (" 7 ", 7), ("3.5e2", 350)],
        *[("1e-05", 1e-5), ("9007199254740993", 2**53), ("12.5%", 12.5), ("12 %", 12)],
        *[("$28.80", 28.8), ("-$5", -5), ("$-5", -5), ("£3", 3), ("4.5 €", 4.5), ("$1,234", 1234)],
        *[("1,234.50", 1234.5), ("1,234,567", 1_234_567), ("47,550", 47_550), ("+1.5", 1.5)],
    ],
)
def test_a_number_is_found_in_a_string(text, number):
    assert read(text) == {"v": pytest.approx(number)}


@pytest.mark.parametrize(
    "text",
    [
        *["007", "-01", "12e45", "+4915112345", "0,123", "1,5", "12,34.5", "1.2.3", "31-40", "--1"],
        *["$", "%", "-", "1" * 25, "1.0e999", "nan", "10.0.0.1", "2026-13-01", "12:30", ""],
        *["New York", "Rio de Janeiro", "Salt Lake City", "KX 4382", "北京市"],
    ],
)
def test_codes_and_names_are_categories(text):
    assert read(text) == {"v": [text]}


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Where Is My Card", "where"),
        ("card not working", "card"),
        ("2 coffees\tand\na tea", "2"),
        ("我的银行卡什么时候到", "我"),
        ("2026-05-01 09:00:00 disk is full", "2026"),
    ],
)
def test_prose_is_text(text, first):
    assert read(text)["v"][0] == first


@settings(max_examples=200)
@given(st.datetimes(), st.integers(-12, 12), st.sampled_from("T "))
def test_a_time_gives_the_hour_and_weekday_that_are_written(moment, zone, separator):
    expected = {"v.hour": [moment.hour], "v.weekday": [moment.weekday()]}
    zoned = moment.replace(tzinfo=timezone(timedelta(hours=zone)))
    assert read(moment) == read(zoned.isoformat(separator)) == expected
    assert read(zoned) == expected
    assert read(moment.date()) == {"v.weekday": [moment.weekday()]}


@pytest.mark.parametrize("unit", [1, 1000, 10**6, 10**9])
def test_only_the_adaptive_model_tries_a_number_as_a_time(unit):
    x = {"at": int(datetime(2026, 5, 1, 9, 30, tzinfo=UTC).timestamp()) * unit}
    assert trained("naive", [(x, "y")]).feature_counts == {}
    assert trained("adaptive", [(x, "y")]).feature_counts == {
        "at.hour": {9: {"y": 1}},
        "at.weekday": {date(2026, 5, 1).weekday(): {"y": 1}},
    }


def test_an_array_of_numbers_keeps_its_positions_unless_it_is_declared():
    assert read([1, None, "3", "word", [5]]) == {"v[0]": 1, "v[2]": 3, "v[4]": 5, "v": ["word"]}
    bag = trained("naive", [({"v": [1, 3]}, "y")], features={"v": "numeric"})
    assert bag.feature_moments == {"v": {"y": (2, 2, 1)}}


values = st.sampled_from([0, 2.5, "3", "word", "ok", True, "it is ok now", "2026-05-01", [1, "a"]])


@given(
    st.lists(st.tuples(st.dictionaries(st.sampled_from("ab"), values), st.booleans())), st.randoms()
)
def test_order_settles_nothing_and_parts_merge(events, rng):
    whole, shuffled = trained("naive", events), rng.sample(events, len(events))
    merged = trained("naive", shuffled[:3])
    merged.merge(trained("naive", shuffled[3:]))
    assert_same_counts(merged, whole)
    for x, _ in events:
        assert merged.predict_proba_one(x) == pytest.approx(whole.predict_proba_one(x))


def accuracy(model, X, y, skip):
    answers = model.predict_learn_many(X, y)[skip:]
    return np.mean([max(p, key=p.get) == label for p, label in zip(answers, y[skip:], strict=True)])


def test_a_whole_number_is_believed_as_a_code_or_as_a_quantity():
    rng = random.Random(0)
    risky = set(rng.sample(range(300), 150))
    X = [{"shop": rng.randrange(300), "cents": rng.randrange(10**6)} for _ in range(8000)]
    assert accuracy(AdaptiveNB(), X, [x["shop"] in risky for x in X], 4000) > 0.98
    assert accuracy(AdaptiveNB(), X, [x["cents"] > 300_000 for x in X], 4000) > 0.97


@pytest.mark.parametrize("form", ["{} Offer {}", "https://shop.example/{}/{}"])
def test_titles_and_urls_that_never_repeat_give_their_words(form):
    words = ["Free", "Dear"] * 300
    model = trained("adaptive", [({"v": form.format(y, at)}, y) for at, y in enumerate(words)])
    for word in words[:2]:
        assert model.predict_proba_one({"v": form.format(word, "new")})[word] > 0.95


@pytest.mark.parametrize("hold", [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_a_time_shows_its_own_hour_in_every_container(hold):
    events = [{"v": datetime(2026, 5, 1, 1, tzinfo=ZoneInfo("Europe/Berlin")), "n": 1}] * 2
    model, other = NaiveBayes(), NaiveBayes()
    model.learn_many(hold(events), ["y", "y"])
    for event in events:
        other.learn_one(event, "y")
    expected = {"v.hour": {1: {"y": 2}}, "v.weekday": {4: {"y": 2}}}
    assert model.feature_counts == other.feature_counts == expected


def test_a_short_phrase_shares_the_tokens_of_its_fields_prose():
    events = [({"v": "my card is lost"}, "card"), ({"v": "the app is slow"}, "app")] * 50
    model = trained("adaptive", events)
    assert [model.predict_one({"v": phrase}) for phrase in ("Lost card", "slow")] == ["card", "app"]


@pytest.mark.parametrize("name", MIXED_MODELS)
def test_numbers_that_come_as_strings_give_the_same_model(name):
    rng = random.Random(0)
    events = [({"n": rng.randrange(9), "x": rng.randrange(999) / 8}, i % 3) for i in range(600)]
    quoted = [({field: str(value) for field, value in x.items()}, y) for x, y in events]
    assert trained(name, quoted).to_bytes() == trained(name, events).to_bytes()


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"shop": pd.Categorical([1, 2, 1])}),
        pd.DataFrame({"shop": pd.Categorical(["1", "2", "1"], ordered=True)}),
        pl.DataFrame({"shop": ["1", "2", "1"]}, schema={"shop": pl.Categorical}),
        pa.table({"shop": pa.array([1, 2, 1]).dictionary_encode()}),
    ],
    ids=["pandas", "ordered", "polars", "arrow"],
)
@pytest.mark.parametrize("kind", [NaiveBayes, AdaptiveNB])
def test_a_categorical_column_is_categorical(kind, frame):
    (model := kind()).learn_many(frame, list("aba"))
    first = next(iter(model.feature_counts["shop"]))
    model.learn_one({"shop": first}, "a")
    assert (model.feature_counts["shop"][first], model.feature_moments) == ({"a": 3}, {})


def test_the_bins_of_pandas_are_categories():
    (model := NaiveBayes()).learn_many(pd.DataFrame({"v": pd.cut([1, 9], [0, 5, 10])}), [0, 1])
    assert list(model.feature_counts["v"]) == ["(0, 5]", "(5, 10]"]


@pytest.mark.parametrize("kind", [NaiveBayes, AdaptiveNB, GaussianNB])
def test_a_table_with_none_of_the_models_fields_is_refused(kind):
    X = pd.DataFrame({"a": [1.5, 2.5], "b": [3.5, 4.5]})
    (model := kind()).learn_many(X, [0, 1])
    for other, named in ((X.to_numpy(), r"\[0, 1\]"), (X.add_suffix("2"), r"\['a2', 'b2'\]")):
        with pytest.raises(InputError, match=rf"it has {named}, the model \['a', 'b'\]"):
            model.predict_many(other)


def test_a_declared_name_that_no_column_has_gets_a_warning():
    model = NaiveBayes(features={"zipp": "categorical", "z*": "categorical", "u.v": "numeric"})
    with pytest.warns(UserWarning, match="'zipp'") as warned:
        model.learn_many(pd.DataFrame({"zip": [1], "u": [{"v": 1}]}), ["y"])
    assert [warning.filename for warning in warned] == [__file__]


def test_a_wide_sparse_matrix_is_refused_where_its_zeros_would_count():
    X = sparse.eye_array(2000, 2**20, format="csr")
    with pytest.raises(InputError, match=r"2,000 by 1,048,576.*MultinomialNB"):
        NaiveBayes().learn_many(X, [0, 1] * 1000)
    MultinomialNB().learn_many(X, [0, 1] * 1000)


def test_a_label_with_the_text_of_a_class_is_that_class():
    model = trained("naive", [({0: 1.5}, "0"), ({0: 2.5}, "1"), ({0: 1}, 1)])
    model.learn_many(np.ones((4, 1)), [0, 2, "2", 1.0])
    assert model.class_counts == {"0": 2, "1": 3, 2: 2}
