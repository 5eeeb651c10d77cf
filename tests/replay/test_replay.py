import gzip
import itertools
import json
import math
import os
import pty
import subprocess
from dataclasses import make_dataclass
from pathlib import Path

import pytest
from sklearn import metrics

from streamnb import NaiveBayes, load
from streamnb_consumers import Options, replay
from tests.support.commands import (
    STREAMNB,
    predictions_of,
    read_lines,
    streamnb,
    succeed,
    write_lines,
)
from tests.support.models import MODELS, NUMBER_MODELS, TOKEN_MODELS, assert_same_counts
from tests.support.streams import events

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def log():
    return write_lines("events.jsonl", events(600))


def test_predictions_are_the_librarys_test_then_train(log):
    model, found = NaiveBayes(), predictions_of(log, "--model", "naive", "--save", "model.snb")
    for index, (event, prediction) in enumerate(zip(events(600), found, strict=True)):
        name, label = event.pop("id"), event.pop("label")
        known = model.feature_counts
        unseen = [f for f, v in event.items() if not index or (f in known and v not in known[f])]
        assert prediction == {
            **{
                "id": name,
                "prediction": model.predict_one(event),
                "proba": model.predict_proba_one(event),
            },
            **{
                "n_learnt": index,
                "unseen": unseen,
                "topic": None,
                "partition": None,
                "offset": index,
            },
        }
        model.learn_one(event, label)
    assert_same_counts(load("model.snb"), model)


def test_the_summary_equals_scikit_learns_scores(log):
    options = ["--positive", "fraud", "--threshold", "0.2"]
    summary, found = (
        streamnb("replay", log, "--json", *options).json(),
        predictions_of(log, *options),
    )
    truth, predicted = [e["label"] for e in events(600)], [p["prediction"] or "" for p in found]
    fraud = [p["proba"].get("fraud", 0) for p in found]
    losses = [
        -math.log(max(p["proba"].get(y, 0), 1e-15)) for p, y in zip(found, truth, strict=True)
    ][1:]  # the first has no prediction
    assert [y == "fraud" for y in predicted] == [p >= 0.2 for p in fraud]
    assert (summary["events"], summary["labelled"], summary["rejected"]) == (600, 600, 0)
    assert summary["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert summary["log_loss"] == pytest.approx(sum(losses) / 599)
    assert summary["average_precision"] == pytest.approx(
        metrics.average_precision_score([y == "fraud" for y in truth], fraud), abs=1e-4
    )
    report = metrics.classification_report(truth, predicted, output_dict=True, zero_division=0)
    for name, scores in summary["classes"].items():
        assert (scores["precision"], scores["recall"]) == pytest.approx(
            (report[name]["precision"], report[name]["recall"])
        )
    repeats = sum(a == b for a, b in itertools.pairwise(truth))
    assert summary["baselines"] == pytest.approx(
        {"majority": truth.count("ok") / 600, "repeat_last_label": repeats / 600}
    )


def test_the_text_summary_shows_scores_baselines_and_kinds(log):
    shown = succeed("replay", log, "--positive", "fraud").out
    for part in (
        "600 events",
        "log loss",
        "average precision",
        "majority",
        "repeat last label",
        "recall",
        "numeric: amount, visits",
    ):
        assert part in shown


def test_a_saved_model_resumes_the_stream(log):
    write_lines("first.jsonl", list(events(600))[:250])
    write_lines("second.jsonl", list(events(600))[250:])
    succeed("replay", log, "--alpha", 2, "--save", "whole.snb")
    succeed("replay", "first.jsonl", "--alpha", 2, "--save", "part.snb")
    succeed("replay", "second.jsonl", "--load", "part.snb", "--save", "resumed.snb")
    assert Path("resumed.snb").read_bytes() == Path("whole.snb").read_bytes()
    assert predictions_of("first.jsonl", "second.jsonl") == predictions_of(log)


def test_a_model_made_in_python_reads_events():
    model = NaiveBayes(features={"zip": "categorical"})
    model.learn_many([{"zip": 10115}, {"zip": "20095"}], [0, 1])
    model.save("model.snb")
    write_lines("log.jsonl", [{"zip": "10115", "label": 0}, {"zip": 20095, "label": "1"}])
    found = predictions_of("log.jsonl", "--load", "model.snb", "--save", "after.snb")
    assert [(p["prediction"], p["unseen"]) for p in found] == [("0", []), ("1", [])]
    assert load("after.snb").feature_counts == {"zip": {10115: {0: 2}, "20095": {1: 2}}}


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_reads_stdin(log, wrap):
    done = subprocess.run(
        [*STREAMNB, "replay", "-", "--out", "-"],
        input=wrap(Path(log).read_bytes()),
        capture_output=True,
        check=True,
    )
    assert list(map(json.loads, done.stdout.splitlines())) == predictions_of(log)
    assert b"600 events" in done.stderr


def test_a_terminal_gets_a_progress_bar(log):
    ours, theirs = pty.openpty()
    subprocess.run(
        [*STREAMNB, "replay", log],
        stderr=theirs,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"},
        check=True,
    )
    assert b"%|" in os.read(ours, 10_000)
    assert "%|" not in streamnb("replay", log).err


def test_bad_records_are_rejected_with_their_line_and_change_nothing(log):
    bad = {
        b"{not json": "not a JSON object",
        b"[1, 2]": "not a JSON object",
        b'{"country": "\xff"}': "UTF-8",
        b'{"x": 1, "amount": "lots", "label": "new"}': "'amount': expected a number, got 'lots'",
        b'{"amount": 1e200, "label": "ok"}': "limit magnitude",
        b'{"amount": 1, "label": {"a": 1}}': "field 'label'",
        b'{"id": "' + b"x" * 2000 + b'"}': "field 'id'",
        b'{"a": "' + b"x" * 2**20 + b'"}': "limit event_bytes",
        b'{"a":' * 17 + b"1" + b"}" * 17: "limit depth",
        b'{"a":' + b"[" * 100_000: "limit depth",
        json.dumps({f"f{i}": 1 for i in range(10_001)}).encode(): "limit fields",
    }
    good = list(events(600))
    write_lines("dirty.jsonl", [*good[:100], b"", *bad, *good[100:]])
    numeric = ["--numeric", "amount"]
    result = succeed(
        "replay",
        "dirty.jsonl",
        *numeric,
        "--json",
        "--rejects",
        "rejects.jsonl",
        "--save",
        "dirty.snb",
    )
    succeed("replay", log, *numeric, "--save", "clean.snb")
    assert (result.json()["events"], result.json()["rejected"]) == (600, len(bad))
    assert load("dirty.snb").to_bytes() == load("clean.snb").to_bytes()
    for line, (reject, reason) in enumerate(
        zip(read_lines("rejects.jsonl"), bad.values(), strict=True), 102
    ):
        assert (reject["file"], reject["line"]) == ("dirty.jsonl", line)
        assert reason in reject["reason"]
    causes = [(reject["code"], reject["field"]) for reject in read_lines("rejects.jsonl")]
    assert {("not_utf8", None), ("bad_label", "label"), ("over_limit_depth", None)} <= set(causes)
    assert result.err.count("rejected dirty.jsonl, line") == 5


@pytest.mark.parametrize("name", MODELS)
def test_every_model_replays(name):
    kept = (
        ["--only", "amount", "--only", "visits"]
        if name in NUMBER_MODELS
        else ["--ignore", "amount"]
    )
    text = ["--text", "country"] if name in TOKEN_MODELS else []
    write_lines("log.jsonl", [event | {"visits": 1} for event in events(2000)])
    summary = streamnb(
        "replay",
        "log.jsonl",
        "--model",
        name,
        *kept,
        *text,
        "--explain",
        2,
        "--json",
        "--save",
        "model.snb",
    ).json()
    assert summary["rejected"] == 0
    assert summary["accuracy"] > summary["baselines"]["repeat_last_label"]
    assert type(load("model.snb")) is MODELS[name]
    assert streamnb("inspect", "model.snb", "--json").json()["model"] == name


def test_inspect_shows_classes_features_kinds_and_size(log):
    succeed("replay", log, "--save", "model.snb")
    described, shown = (
        streamnb("inspect", "model.snb", "--json").json(),
        succeed("inspect", "model.snb").out,
    )
    assert described["classes"]["ok"] == sum(event["label"] == "ok" for event in events(600))
    assert described["features"]["country"] == {
        "kind": "categorical",
        "seen": 600,
        "distinct": 5,
        "is_identifier": False,
    }
    assert described["file_bytes"] == Path("model.snb").stat().st_size
    assert {"country=NG", "high amount"} <= set(described["telling"]["review"])
    assert all(
        part in shown for part in ("600 events learnt", "fraud", "categorical", "country=NG")
    )


def test_names_fields_that_look_misjudged_once():
    more = (
        {
            "trace": f"{i * 7919:x}-t",
            "created": 1.7e12 + i,
            "zip": 10115 + i % 9,
            "note": f"please call me back {i}",
        }
        for i in range(9000)
    )
    write_lines(
        "log.jsonl", (event | fields for event, fields in zip(events(9000), more, strict=True))
    )

    def advice(*flags):
        lines = succeed("replay", "log.jsonl", *flags).err.splitlines()
        return sorted(line.rpartition(": ")[2] for line in lines if "looks like" in line)

    lines = succeed("replay", "log.jsonl", "--model", "naive").err.splitlines()
    assert [line for line in lines if not line.startswith("warning")] == [
        "numeric: 'amount', 'visits', 'created', 'zip'",
        "categorical: 'country', 'device', 'trace'",
        "text: 'note'",
    ]
    given = advice("--model", "naive")
    assert given == ["--categorical zip", "--ignore created", "--ignore trace"]
    assert advice("--model", "naive", *" ".join(given).split()) == []
    assert advice() == ["--ignore trace"]


def test_users_text_cannot_drive_the_terminal():
    write_lines(
        "log.jsonl",
        [{"a\x1b[2J\nb": "x\x1b", "label": "c\x1b[31m"}, {"a\x1b[2J\nb": 1, "label": "d"}],
    )
    results = [
        succeed("replay", "log.jsonl", "--save", "model.snb"),
        succeed("inspect", "model.snb"),
    ]
    assert all(
        "\x1b" not in result.out + result.err and "\\x1b" in result.out for result in results
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--threshold", "0.5"], "--positive"),
        (["--alpha", "-1"], "alpha must be"),
        (["--model", "gaussian", "--alpha", "1"], "--alpha is no parameter"),
        (["--model", "gaussian", "--text", "a"], "only numeric"),
        (["--model", "forest"], "not one of"),
        (["--limit", "clases=3"], "did you mean 'classes'"),
        (["--label", "lable"], "did you mean 'label'"),
        (["--text", "contry"], "did you mean 'country'"),
        (["--text", "a", "--numeric", "a"], "both"),
        (["--out", "events.jsonl"], "overwrite"),
        (["--save", "./events.jsonl"], "overwrite"),
        (["--out", "a", "--rejects", "a"], "overwrite"),
        (["--out", "nowhere/a"], "no folder"),
        (["--decoder", "nothing:here"], "nothing"),
        (["--learn-at", "window-end"], "late labels"),
    ],
)
def test_a_wrong_call_exits_2_and_writes_nothing(log, arguments, message):
    before = Path(log).read_bytes()
    result = streamnb("replay", log, "--save", "model.snb", *arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err.splitlines()[-1]
    assert (os.listdir(), Path(log).read_bytes()) == ([log], before)


def test_flags_may_not_contradict_a_loaded_model(log):
    succeed("replay", log, "--alpha", 2, "--save", "model.snb")
    succeed("replay", log, "--alpha", 2, "--load", "model.snb")
    assert "alpha 2.0, not 3.0" in streamnb("replay", log, "--alpha", 3, "--load", "model.snb").err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no usable event"),
        (b"{a\n{b\n", "no usable event (2 rejected)"),
        (gzip.compress(b'{"a": 1}\n' * 999)[:-9], "damaged gzip"),
    ],
    ids=["empty", "junk", "cut gzip"],  # gzip's bytes hold the time, and ids must not vary
)
def test_a_log_that_cannot_be_used_exits_1(content, message):
    Path("log.jsonl").write_bytes(content)
    result = streamnb("replay", "log.jsonl", "--out", "out.jsonl")
    assert (result.code, os.listdir()) == (1, ["log.jsonl"])
    assert message in result.err


def test_a_damaged_model_file_exits_1(log):
    assert streamnb("inspect", log) == (1, "", "error: events.jsonl: not a streamnb model file\n")


def test_options_may_name_fields_within_a_decoders_objects_or_beside_a_nan(here):
    user = make_dataclass("User", ["zip", "email"])("1", "a@example.com")
    write_lines("log.jsonl", [{"v": "x", "n": float("nan"), "label": "y"}])
    options = Options(only=["user.zip"], decoder=lambda _: {"user": user, "label": "y"})
    assert list(replay("log.jsonl", options=options)["features"]) == ["user.zip"]
    assert list(replay("log.jsonl", options=Options(only=["v"]))["features"]) == ["v"]
