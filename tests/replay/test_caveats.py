"""A run never looks better than it was."""

import json
import math
import random
import unicodedata
from pathlib import Path

import pytest

from streamnb import NaiveBayes, load
from streamnb_consumers import Options, replay
from streamnb_consumers.evaluation.scores import Scores
from streamnb_consumers.processing.step import Step
from streamnb_consumers.replay.report.history import History
from tests.support.commands import predictions_of, read_lines, streamnb, succeed, write_lines
from tests.support.streams import as_records, events

pytestmark = pytest.mark.usefixtures("here")


def summary_of(stream, *flags):
    return streamnb("replay", write_lines("log.jsonl", stream), "--json", *flags).json()


def codes(summary):
    return [warning["code"] for warning in summary["warnings"]]


def table(path, labels):
    rows = (f"{index % 7},{labels[index % 3 == 0]}\n" for index in range(30))
    Path(path).write_text("size,label\n" + "".join(rows))
    return path


@pytest.mark.parametrize(("bad", "code"), [(10, 0), (11, 1)])
def test_mostly_rejects_exit_1_with_the_summary_and_the_rejects(bad, code):
    log = write_lines("log.jsonl", [*events(10), *[b"{junk"] * bad])
    result = streamnb("replay", log, "--json", "--rejects", "rejects.jsonl")
    assert (result.code, len(read_lines("rejects.jsonl"))) == (code, bad)
    assert codes(json.loads(result.out)) == ["mostly_rejected"] * code


def test_one_class_is_said_everywhere_and_a_default_label_mends_it():
    stream = [{"size": index, **({"late": True} if index % 4 else {})} for index in range(20)]
    assert codes(summary_of(stream, "--label", "late")) == ["one_class"]
    shown = succeed("replay", "log.jsonl", "--label", "late", "--report", "report.html").out
    assert all("only one class" in text for text in (shown, Path("report.html").read_text()))
    assert "the 5 events with no label" in shown
    for delay in (0, 3):
        mended = summary_of(stream, "--label", "late", "--default-label", "false", "--delay", delay)
        sizes = {name: scores["labelled"] for name, scores in mended["classes"].items()}
        assert (sizes, codes(mended)) == ({"false": 5, "true": 15}, [])


def test_events_with_no_prediction_are_counted_and_left_out_of_the_log_loss():
    summary = summary_of(events(200), "--delay", 50)
    pairs = zip(predictions_of("log.jsonl", "--delay", 50), events(200), strict=True)
    losses = [-math.log(max(p["proba"].get(e["label"], 0), 1e-15)) for p, e in pairs if p["proba"]]
    assert (summary["no_prediction"], len(losses)) == (51, 149)
    assert summary["log_loss"] == pytest.approx(sum(losses) / 149)
    assert "51 with no prediction yet" in succeed("replay", "log.jsonl", "--delay", 50).out
    assert summary_of(events(5), "--delay", 9, "--report", "report.html")["log_loss"] is None


def payments(more):
    rng = random.Random(0)
    for index in range(6000):
        is_fraud = rng.random() < 0.01
        event = {
            "id": index,
            "amount": rng.gauss(50 + 30 * is_fraud, 20),
            "shop": rng.choice("abc"),
        }
        yield event | more(is_fraud, rng) | {"label": "fraud" if is_fraud else "ok"}


@pytest.mark.parametrize(
    ("more", "field"),
    [
        (lambda y, rng: {"status": "reversed" if y else rng.choice(["paid", "sent"])}, "status"),
        (lambda y, rng: {"status": "reversed" if y or rng.random() < 0.02 else "paid"}, "status"),
        (lambda y, rng: {"refund": rng.random() * y}, "refund"),
        (lambda y, rng: {"case": {"opened": rng.random()}} if y else {}, "case.opened"),
        (lambda y, rng: {"trace": str(rng.random()), "user": f"u{rng.randrange(900)}"}, None),
        (lambda y, rng: {"abroad": rng.random() < (0.9 if y else 0.05)}, None),
    ],
    ids=["category", "noisy", "amount", "presence", "identifiers", "a good feature"],
)
def test_a_field_that_gives_the_label_away_is_named(more, field):
    messages = [warning["message"] for warning in summary_of(payments(more))["warnings"]]
    assert [m.partition(":")[0] for m in messages] == [f"field {field!r} is a likely leak"] * bool(
        field
    )


def test_a_leak_of_the_positive_class_alone_is_named_until_it_is_ignored():
    stream = [event | {"blocked": event["label"] == "fraud"} for event in events(500)]
    assert codes(summary_of(stream, "--positive", "fraud")) == ["likely_leak"]
    assert codes(summary_of(stream, "--positive", "fraud", "--ignore", "blocked")) == []


def test_positive_may_be_spelt_as_the_file_spells_it():
    flags = [table("log.csv", ["False", "True"]), "--threshold", 0.1, "--positive"]
    assert predictions_of(*flags, "True") == predictions_of(*flags, "true")
    assert predictions_of(*flags, "True") != predictions_of("log.csv")
    assert streamnb("replay", *flags, "TRUE", "--json").json()["average_precision"] > 0
    texts = [{"label": label} for label in ["True", "False"] * 5]
    assert list(summary_of(texts, "--positive", "True")["classes"]) == ["False", "True"]


def test_labels_in_two_spellings_are_named():
    result = succeed("replay", table("a.csv", "01"), table("b.csv", ["False", "True"]), "--json")
    assert codes(result.json()) == ["clashing_labels"]
    assert "'0' and 'false', '1' and 'true'" in result.err
    assert codes(summary_of({"label": letter} for letter in "aAbB12")) == []


def test_unicode_forms_and_stray_spaces_are_one_class_which_a_model_may_have_already():
    composed, decomposed = (unicodedata.normalize(form, "d\xe9j\xe0") for form in ("NFC", "NFD"))
    stream = [{"label": label} for label in (decomposed, composed, f" {composed}", "new ", " ")]
    fresh, older = NaiveBayes(), NaiveBayes()
    older.learn_many([{}] * 3, [decomposed, "new", "new "])
    for model in (fresh, older):
        replay(write_lines("log.jsonl", stream), model)
    assert fresh.class_counts == {composed: 3, "new": 1}
    assert older.class_counts == {decomposed: 4, "new": 1, "new ": 2}


def test_an_id_that_became_a_float_still_joins_and_one_that_differs_is_explained():
    stream = [{"id": index, "t": index, "size": index} for index in range(9)]
    flags = ["--labels", "labels.csv", "--time", "t"]
    for spelling, joined in (("{}.0", 9), ("x{}", 0)):
        rows = (f"{spelling.format(i)},{i + 1},{'ab'[i % 2]}\n" for i in range(9))
        Path("labels.csv").write_text("id,t,label\n" + "".join(rows))
        assert summary_of(stream, *flags)["labelled"] == joined
    errors = succeed("replay", "log.jsonl", *flags).err
    assert "its event's 'id'" in errors and "with --label" not in errors


def test_advice_is_a_few_lines_however_many_fields_there_are():
    stream = ({f"cart.k{i}_id": i, f"note{i}": "x", "label": "ab"[i % 2]} for i in range(20_000))
    errors = succeed("replay", write_lines("log.jsonl", stream), "--model", "naive").err
    assert errors.count("\n") < 25 and len(errors) < 8000
    assert "more fields look doubtful" in errors


def test_naive_names_a_field_that_an_outlier_has_spoilt():
    stream = list(events(3000))
    assert "outlier" not in succeed("replay", write_lines("log.jsonl", stream), "--alpha", 1).err
    stream[1500]["amount"] = -999_999_999
    errors = succeed("replay", write_lines("log.jsonl", stream), "--alpha", 1).err
    assert errors.count("field 'amount' seems spoilt by an outlier near -1e+09") == 1
    assert "outlier" not in succeed("replay", "log.jsonl").err


def test_scores_and_history_stay_bounded_and_exact_when_junk_labels_pass():
    rng, scores, history, hits = random.Random(0), Scores("rare"), History(), 0
    for part in range(20):
        real = rng.choices(["a", "b", *["late"] * (part > 15)], k=500)
        labels = [*real, *(f"junk{part}-{i}" for i in range(500)), *["rare"] * (part == 0)]
        model = NaiveBayes()
        model.learn_one({}, "a")
        step = Step(model, Options())
        outcome = step.process(as_records([{"label": label} for label in labels]), learn=False)
        scores.add(outcome.scored)
        history.see(outcome)
        hits += labels.count("a")
    summary = scores.summary()
    assert max(map(len, (scores.confusion, summary["classes"], history.classes.sums))) <= 1500
    assert (summary["labelled"], summary["accuracy"]) == (20_001, hits / 20_001)
    assert {"a", "b", "late", "rare"} <= summary["classes"].keys()
    assert summary["classes"]["a"] == {"labelled": hits, "precision": hits / 20_001, "recall": 1}
    assert summary["baselines"]["majority"] < 0.3
    assert sum(sums.sum() for sums in history.classes.sums.values()) == 20_001


def test_a_runs_own_evictions_are_reported():
    junk = [{"size": 1, "label": f"junk{index}"} for index in range(1600)]
    flags = ["--model", "naive", "--save", "model.snb", "--report", "report.html"]
    summary = summary_of([*events(50), *junk], *flags)
    assert summary["evictions"] == load("model.snb").evictions
    assert len(summary["classes"]) <= 1500
    line = f"naive evicted {summary['evictions']['classes']:,} classes"
    assert line in succeed("replay", "log.jsonl", *flags[:2]).out
    assert line in Path("report.html").read_text()
    assert not any(summary_of(events(50), "--load", "model.snb")["evictions"].values())


def test_labels_that_find_no_room_are_counted_and_their_events_predicted():
    stream = [{"v": 1, "label": f"c{index // 2}"} for index in range(2006)]
    summary = summary_of(stream, "--model", "naive")
    assert (summary["events"], summary["rejected"]) == (2006, 0)
    assert codes(summary) == ["unlearnt_labels"]
    assert summary["warnings"][0]["message"].startswith("6 labels")
