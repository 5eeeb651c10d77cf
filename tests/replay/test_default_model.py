"""Which model a replay runs when none is named."""

from pathlib import Path

import pytest

from streamnb import AdaptiveNB, NaiveBayes, load
from streamnb_consumers import replay, verify
from tests.support.commands import streamnb, succeed, write_lines
from tests.support.streams import events

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def log():
    return write_lines("events.jsonl", events(100))


@pytest.mark.parametrize(
    ("flags", "kind", "says"),
    [
        ([], "adaptive", False),
        (
            ["--categorical", "visits", "--limit", "classes=9", "--self-train", 0.9],
            "adaptive",
            False,
        ),
        (["--alpha", 2], "naive", True),
        (["--half-life", 50, "--self-train", 0.9], "naive", True),
        (["--model", "naive", "--alpha", 2], "naive", False),
    ],
)
def test_it_is_adaptive_unless_a_parameter_is_only_naives(log, flags, kind, says):
    errors = succeed("replay", log, *flags, "--save", "model.snb").err
    assert load("model.snb").recipe()["model"] == kind
    assert errors.count(f"{flags[:1] and flags[0]} selects --model naive") == says


def test_a_parameter_of_neither_is_a_wrong_call(log):
    result = streamnb("replay", log, "--prior", "uniform")
    assert (result.code, result.err) == (2, "error: --prior is no parameter of --model adaptive\n")


def test_python_has_the_same_default(log):
    assert replay(log)["log_loss"] == replay(log, AdaptiveNB())["log_loss"]


def test_a_loaded_model_stays_what_it_is(log):
    succeed("replay", log, "--model", "naive", "--categorical", "visits", "--save", "old.snb")
    succeed("replay", log, "--load", "old.snb", "--categorical", "visits", "--save", "new.snb")
    assert type(load("new.snb")) is NaiveBayes


def test_a_file_that_naive_wrote_fails_with_the_way_out(log):
    replay(log, NaiveBayes(), out="expected.jsonl")
    assert "pass --model naive" in streamnb("replay", log, "--expect", "expected.jsonl").err
    succeed("replay", log, "--expect", "expected.jsonl", "--model", "naive")
    other = streamnb("replay", log, "--expect", "expected.jsonl", "--alpha", 2)
    assert other.code == 1 and "default model" not in other.err
    with pytest.raises(AssertionError, match=r"pass NaiveBayes\(\)"):
        verify(log, "expected.jsonl")


@pytest.mark.parametrize("name", ["naive", "adaptive"])
def test_an_ignored_field_leaves_a_loaded_model(log, name):
    succeed("replay", log, "--model", name, "--save", "old.snb")
    succeed("replay", log, "--load", "old.snb", "--ignore", "device", "--save", "new.snb")
    old, new = load("old.snb"), load("new.snb")
    assert old.feature_counts["device"] and not new.feature_counts.get("device")
    assert new.n_learnt == 200 and new.feature_counts["country"]


def test_an_ignored_array_or_time_leaves_with_all_its_features():
    more = {"sizes": [1.5, 2.5, 3.5], "at": "2026-01-05T09:00:00Z"}
    log = write_lines("log.jsonl", (event | more for event in events(20)))
    succeed("replay", log, "--save", "old.snb")
    for name in more:
        succeed("replay", log, "--load", "old.snb", "--ignore", name, "--save", "new.snb")
        old, new = (
            sum(
                f.seen
                for title, f in load(file).describe_features().items()
                if title.startswith(name)
            )
            for file in ("old.snb", "new.snb")
        )
        assert (old > 0, new) == (True, 0)


def test_a_model_that_cannot_forget_a_field_is_not_saved_as_if_it_had(log):
    kept = ["--only", "country", "--only", "device", "--text", "country", "--text", "device"]
    succeed("replay", log, "--model", "multinomial", *kept, "--save", "old.snb")
    again = ["replay", log, "--load", "old.snb", "--only", "country"]
    succeed(*again)
    result = streamnb(*again, "--save", "new.snb")
    assert (result.code, Path("new.snb").exists()) == (2, False)
    assert "can't forget those of 'device'" in result.err
