"""The processing step, driven from bytes."""

import itertools
import json
import math
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb import AdaptiveNB, GaussianNB, InputError, Limits, NaiveBayes, SelfTraining
from streamnb.engine import explanations
from streamnb.inputs.packing import pack
from streamnb.models.loading import loads
from streamnb.persistence import model_file
from streamnb_consumers import Options, UsageError
from streamnb_consumers.processing.decoding import EventReader
from streamnb_consumers.processing.roles import labels_of
from streamnb_consumers.processing.step import Step
from streamnb_consumers.records import Columns
from streamnb_consumers.selection import Selection
from tests.support.streams import as_records, events


def process(values, model=None, **options):
    model = model or NaiveBayes()
    outcome = Step(model, Options(**options)).process(as_records(values))
    return model, list(outcome.predictions()), [reject.reason for reject in outcome.rejects]


def test_a_label_or_category_is_its_text():
    spellings = [
        1,
        1.0,
        "1",
        "1.0",
        "007",
        7,
        True,
        "true",
        2.5,
        "2.5",
        -3,
        "-3",
        2**63,
        str(2**63),
        10**30,
        str(10**30),
    ]
    model, _, _ = process(
        [{"v": v, "label": v} for v in spellings], NaiveBayes(features={"v": "categorical"})
    )
    expected = {
        "1": 3,
        "1.0": 1,
        "007": 1,
        "7": 1,
        "true": 2,
        "2.5": 2,
        "-3": 2,
        str(2**63): 2,
        str(10**30): 2,
    }
    assert model.class_counts == expected
    assert model.feature_counts["v"] == {text: {text: count} for text, count in expected.items()}


@given(
    st.floats(-1e100, 1e100).filter(lambda number: abs(number) > 1e-200),
    st.sampled_from(["{!r}", "{:f}", "{:E}"]),
)
def test_a_numeric_field_takes_a_number_in_quotes(number, form):
    model, _, _ = process(
        [{"v": form.format(number), "label": "y"}], NaiveBayes(features={"v": "numeric"})
    )
    assert model.feature_moments["v"]["y"].mean == pytest.approx(
        float(form.format(number)), rel=1e-14
    )


@pytest.mark.parametrize(
    "value", ["-", ".", "1e", "1.2.3", "1,5", "31-40", "1e999", "nan", "2026-05-01"]
)
def test_a_numeric_field_rejects_anything_else(value):
    _, predictions, (reason,) = process(
        [{"v": 1, "label": "y"}, {"v": value}], NaiveBayes(features={"v": "numeric"})
    )
    assert (len(predictions), reason) == (1, f"field 'v': expected a number, got {value!r}")


@pytest.mark.parametrize("name", [2**70 + 1, "007", 1.5, {"$oid": "a"}, "é", None])
def test_an_id_is_kept_exact(name):
    assert process([{"id": name, "v": 1}])[1][0].id == name


def test_pythons_nan_is_a_missing_value():
    model, _, reasons = process(
        [{"v": math.nan, "word": 'say "NaN"', "label": "y"}, {"word": "x", "label": math.nan}]
    )
    assert (reasons, model.feature_counts, model.feature_moments) == (
        [],
        {"word": {'say "NaN"': {"y": 1}}},
        {},
    )


def test_a_blank_is_a_missing_value():
    model, _, reasons = process([{"v": v, "label": "y"} for v in ("n/a", "", 1, "?", 3)])
    assert (reasons, model.n_learnt, model.feature_moments["v"]["y"]) == ([], 5, (2, 2, 1))


def test_a_model_of_events_knows_its_numeric_categories_in_python():
    values = [{"zip": 10115, "label": "a"}, {"zip": "94103", "label": "b"}]
    model, _, _ = process(values, NaiveBayes(features={"zip": "categorical"}))
    assert [model.predict_one({"zip": code}) for code in (94103, "94103")] == ["b", "b"]
    content = model_file.unseal(model.to_bytes())[1]
    content["learnt"]["classes"] = [1, "1"]  # as version 1 allowed
    model = loads(model_file.seal(**content))
    with pytest.raises(InputError, match="same text"):
        process([{}], model)


def test_a_lesson_keeps_no_trace_of_fields_that_are_left_out():
    event = {"x": 1, "users": {"a@example.com": {"p": 1}}, "list": [{"q": 1}], "label": "y"}
    outcome = Step(NaiveBayes(), Options(only="x")).process(as_records([event]))
    assert outcome.lesson().fields == [pack({"x": 1})]


def test_a_tombstone_is_counted_and_skipped():
    outcome = Step(NaiveBayes(), Options()).process(as_records([None, {"v": 1}]))
    assert (
        outcome.counters["tombstones"],
        outcome.rejects,
        [p.offset for p in outcome.predictions()],
    ) == (1, [], [1])


@pytest.mark.parametrize("kind", [NaiveBayes, AdaptiveNB])
def test_an_undeclared_field_rejects_nothing(kind):
    odd = [0, "word", True, 1e200, -1e200, [1, "a"], {"in": 1}, "it is prose now", 10**400, "$"]
    values = [{"v": v, "label": label} for label in (None, "a", "b") for v in odd]
    model, predictions, reasons = process(values, kind())
    assert (len(predictions), reasons, model.n_learnt) == (30, [], 20)
    assert model.feature_moments["v"]["a"] == (1, 0, 0)


def test_a_declared_kind_binds_before_it_is_learnt_and_a_fixed_one_only_when_learning():
    values = [{"v": "word"}, {"v": 1, "label": "y"}, {"v": "word"}, {"v": "word", "label": "y"}]
    for model, offsets in ((NaiveBayes(features={"v": "numeric"}), [1]), (GaussianNB(), [0, 1, 2])):
        assert [p.offset for p in process(values, model)[1]] == offsets


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ({"ignore": ["user.e*", "items"]}, {"a", "user.name"}),
        ({"only": ["user"], "ignore": ["*.email"]}, {"user.name"}),
        ({"only": ["items.sku", "a"]}, {"a", "items.sku"}),
    ],
)
def test_fields_are_chosen_by_name_or_glob(options, features):
    event = {
        "a": 1,
        "user": {"name": "n", "email": "e"},
        "items": [{"sku": "s", "n": 1}],
        "label": "y",
    }
    model, (prediction,), _ = process([event], **options)
    assert set(model.describe_features()) == set(prediction.unseen) == features


def test_the_label_id_and_weight_may_be_nested_and_are_no_features():
    values = [{"m": {"y": "a", "key": 7, "w": w, "v": "x"}} for w in ("2.5", None, -1, "x")]
    model, predictions, reasons = process(values, label="m.y", id="m.key", weight="m.w")
    assert (model.feature_counts, [p.id for p in predictions]) == (
        {"m.v": {"x": {"a": 3.5}}},
        [7, 7],
    )
    assert all("field 'm.w'" in reason for reason in reasons)


def test_never_seen_values_are_listed():
    _, predictions, _ = process(
        [{"a": "x", "b": "x", "label": "y"}, {"a": "new", "b": ["p", "q"], "c": 1}, {"a": "x"}]
    )
    assert [list(p.unseen) for p in predictions[1:]] == [["a", "b", "c"], []]


@pytest.mark.parametrize("options", [{}, {"positive": "fraud", "threshold": 0.1}])
def test_an_explanation_is_the_log_odds_of_the_prediction_against_the_next_best(options):
    _, whole, _ = process(events(300), explain=9, **options)
    _, brief, _ = process(events(300), explain=2, **options)
    for prediction, short in zip(whole[100:], brief[100:], strict=True):
        proba, chosen = prediction.proba, prediction.prediction
        rival = (
            "fraud"
            if options and chosen != "fraud"
            else max(proba.keys() - {chosen}, key=proba.get)
        )
        assert sum(prediction.explanation.values()) == pytest.approx(
            math.log(proba[chosen] / proba[rival])
        )
        assert list(short.explanation.items()) == list(prediction.explanation.items())[:2]


def test_self_taught_events_are_learnt_but_never_scored():
    values = [
        event if index < 100 else event | {"label": None} for index, event in enumerate(events(300))
    ]
    model = SelfTraining(NaiveBayes(), 0.9)
    outcome = Step(model, Options()).process(as_records([*values, b"junk", None]))
    confident = sum(max(p.proba.values()) >= 0.9 for p in list(outcome.predictions())[100:])
    assert (len(outcome.scored.labels), model.n_learnt) == (100, 100 + confident)
    assert len(outcome.lesson().fields) == model.n_learnt > 100


scalars = (
    st.none()
    | st.booleans()
    | st.integers(-2, 2)
    | st.sampled_from(["a", "b", "1", 1e200, 2**70, 0.5])
)
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=3,
)
records = st.dictionaries(st.sampled_from(["id", "label", "w", *"abc"]), anything).map(
    lambda e: json.dumps(e).encode()
)


@settings(max_examples=300)
@given(
    values=st.lists(records | st.none() | st.binary(max_size=5), max_size=25),
    size=st.integers(1, 7),
    threshold=st.sampled_from([None, 0.5]),
)
def test_any_records_give_one_answer_each_however_they_are_batched(values, size, threshold):
    def run(size):
        model = NaiveBayes(limits=Limits(classes=3, features=4, values=4))
        step = Step(
            SelfTraining(model, threshold) if threshold else model,
            Options(weight="w", positive="a", threshold=0.0),
        )
        outcomes = [
            step.process(as_records(values).between(at, at + size))
            for at in range(0, len(values), size)
        ]
        predictions = list(itertools.chain(*(outcome.predictions() for outcome in outcomes)))
        return (
            predictions,
            list(itertools.chain(*(outcome.rejects for outcome in outcomes))),
            model.to_bytes(),
        )

    predictions, rejects, _ = whole = run(len(values) + 1)
    assert run(size) == whole
    answered = sorted(
        [p.offset for p in predictions] + [reject.record.offset for reject in rejects]
    )
    assert answered == [at for at, value in enumerate(values) if value is not None]


def test_naming_an_object_names_its_fields_however_they_are_written():
    nested, flat = {"a": {"b": 1}, "c": 2, "label": "y"}, {"a.b": 1, "c": 2, "label": "y"}
    for event in (nested, flat):
        assert list(process([event], only="a")[0].describe_features()) == ["a.b"]
        assert list(process([event], ignore="a")[0].describe_features()) == ["c"]


@given(st.lists(st.sampled_from([1, 1.0, True, "1", 2, np.int64(2), None, [], ""]), min_size=1))
def test_a_label_is_judged_without_regard_to_its_neighbours(labels):
    def judged(labels):
        refused = set()
        texts = labels_of(labels, "label", lambda index, _: refused.add(index)).each()
        return [(text, index in refused) for index, text in enumerate(texts)]

    assert judged(labels) == [judged([label])[0] for label in labels]


@pytest.mark.parametrize("name", ["v", 'a "quoted" name', "v.w"])
def test_a_table_is_read_as_its_rows_would_be(name):
    cells = {
        "id": [7, "x", None],
        name: [1.5, None, "a"],
        "w": [2, -1, None],
        "label": [1, "b", None],
    }
    reader, table = EventReader(Options(weight="w"), Limits()), Columns(cells, 3)
    by_column, by_row = reader.read(table), reader.read(list(table))
    assert by_column.labels.each() == by_row.labels.each() == ["1", None, None]
    assert vars(by_column) | {"labels": None} == vars(by_row) | {"labels": None}


@pytest.mark.parametrize(
    "options", [{"default_label": ""}, {"default_label": "x" * 201}, {"weight": "id"}]
)
def test_options_that_would_miscount_are_refused(options):
    with pytest.raises(UsageError):
        Options(**options)


def test_no_other_thread_reaches_the_model_before_its_explanations_are_read(monkeypatch):
    model, shares, reached = NaiveBayes(), explanations.shares, []

    def watched(*arguments):
        with ThreadPoolExecutor() as other:
            reached.append(other.submit(model.engine.lock.acquire, False).result())
        return shares(*arguments)

    monkeypatch.setattr(explanations, "shares", watched)
    process(list(events(20)), model, explain=2)
    assert reached == [False]


@given(st.lists(st.dictionaries(st.sampled_from(["a", "a.b", "c", 1]), st.integers()), min_size=1))
@pytest.mark.parametrize("option", ["only", "ignore"])
def test_fields_are_selected_alike_by_column_and_by_event(option, flat):
    selection = Selection(Options(**{option: "a"}), 16)
    assert list(map(selection.apply, flat)) == selection.apply_all(list(map(dict, flat)))


@pytest.mark.parametrize("selection", [{"ignore": "user.email"}, {"only": "user.zip"}])
@pytest.mark.parametrize(
    "nest",
    [
        OrderedDict,
        MappingProxyType,
        lambda fields: (fields,),
        lambda fields: [MappingProxyType(fields)],
        lambda fields: make_dataclass("User", fields)(**fields),
    ],
)
def test_fields_are_selected_within_whatever_a_decoder_nests_them_in(nest, selection):
    def decoder(value):
        return {"user": nest({"email": "a@example.com", "zip": "01"}), "label": "y"}

    model, _, reasons = process([b"{}"], decoder=decoder, **selection)
    assert (list(model.feature_counts), reasons) == (["user.zip"], [])


def test_a_decoder_that_runs_out_makes_a_reject():
    def decoder(value):
        return next(iter(json.loads(value)))

    _, predictions, reasons = process([b'[{"id": 1}]', b"[]", b'[{"id": 3}]'], decoder=decoder)
    assert [prediction.id for prediction in predictions] == [1, 3]
    assert reasons == ["the decoder raised StopIteration: "]
