"""`streamnb replay` against Vowpal Wabbit and a River loop, and its start-up."""

import json
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks import shapes
from benchmarks.timing import STREAMNB, Row, best, per_event, run

SIZE, SLOW_SIZE, FEW = 400_000, 50_000, 100
LOOPS = [sys.executable, "-m", "benchmarks.peers.loops"]
VOWPAL_WABBIT = [sys.executable, "-m", "vowpalwabbit", "--json", "--quiet"]
VOWPAL_WABBIT += ["--loss_function", "logistic"]


def write(path, events):
    if path.suffix == ".jsonl":
        path.write_text(
            "".join(f"{json.dumps(event)}\n" if event else "{broken\n" for event in events)
        )
    else:
        getattr(pd.DataFrame(events), f"to_{path.suffix[1:]}")(path, index=False)
    return path


def rows(folder):
    name, events = shapes.log_events(folder, SIZE)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        yield from _typical(bench, name, events)
        yield from _other_shapes(bench)
        yield from _start_up(Path(scratch), events)


class Bench:
    def __init__(self, scratch):
        self.scratch, self.out = scratch, scratch / "out"

    def cost(self, command, events, suffix=".jsonl"):
        """`command` lacks only its log."""
        few = best([*command, write(self.scratch / f"few{suffix}", events[:FEW])], 3)
        many = best([*command, write(self.scratch / f"many{suffix}", events)], 3)
        assert self.out.read_bytes().count(b"\n") >= sum(map(bool, events)) * 0.99
        return per_event(many, few, len(events) - FEW).cpu

    def ours(self, events, *flags, model="naive", suffix=".jsonl"):
        command = [*STREAMNB, "replay", "--model", model, "--out", self.out, *flags]
        return self.cost(command, events, suffix)

    def joining(self, events):
        """With the labels in a log of their own, each 1,000 events late."""

        def cost(some):
            bare = [event | {"label": None, "at": at} for at, event in enumerate(some)]
            late = [
                {"id": e["id"], "label": e["label"], "at": at} for at, e in enumerate(some, 1000)
            ]
            logs = (
                write(self.scratch / "bare.jsonl", bare),
                write(self.scratch / "late.jsonl", late),
            )
            flags = ["--model", "naive", "--labels", logs[1], "--time", "at", "--out", self.out]
            return best([*STREAMNB, "replay", logs[0], *flags], 3)

        few, many = cost(events[:FEW]), cost(events)
        assert self.out.read_bytes().count(b"\n") == len(events)
        return per_event(many, few, len(events) - FEW).cpu

    def vowpal_wabbit(self, events):
        classes = list(dict.fromkeys(event["label"] for event in events))
        numbers, flags = (1, -1), ["--link", "logistic"]
        if len(classes) > 2:
            numbers, flags = range(1, len(classes) + 1), ["--oaa", len(classes), "--probabilities"]
        number = dict(zip(classes, numbers, strict=True))
        renamed = [
            {"_label": number[event["label"]], "_tag": str(event["id"])}
            | {
                "_text" if f == "text" else f: v
                for f, v in event.items()
                if f not in ("id", "label")
            }
            for event in events
        ]
        return self.cost([*VOWPAL_WABBIT, *flags, "-p", self.out, "-d"], renamed)


def _typical(bench, name, events):
    plain, shape = bench.ours(events), f"JSON Lines, {name}"
    yield Row("`replay`", shape, plain, "Vowpal Wabbit", bench.vowpal_wabbit(events), 2)
    loop = bench.cost([*LOOPS, "replay", bench.out], events[:SLOW_SIZE])
    yield Row("`replay`", shape, plain, "JSON + River loop", loop, 25)

    broken = [None if index % 200 == 150 else event for index, event in enumerate(events)]
    some = events[: SIZE // 2]
    for variant, microseconds, target in (
        ("CSV", bench.ours(events, suffix=".csv"), 1),
        ("Parquet", bench.ours(events, suffix=".parquet"), 1),
        ("0.5% bad records", bench.ours(broken), None),
        ("`--ignore` a field", bench.ours(events, "--ignore", list(events[0])[1]), None),
        ("`--explain 3`", bench.ours(some, "--explain", 3), None),
        ("`--delay 1000`", bench.ours(some, "--delay", 1000), None),
        ("`--labels` from a second log", bench.joining(events[: 2 * SLOW_SIZE]), 1 / 3),
        ("`--model adaptive`", bench.ours(some, model="adaptive"), None),
    ):
        shape = f"{variant}, {name}"
        yield Row("`replay`", shape, microseconds, "its own JSON Lines", plain, target)


def _other_shapes(bench):
    def texts(size, words):
        return (({"text": text}, y) for text, y in shapes.text(size, words))

    for shape, stream, *flags in (
        ("4 categories", shapes.categorical(SIZE, 4)),
        ("1,000 numbers", shapes.numeric(5000, 1000)),
        ("20 categories, 150 classes", shapes.categorical(30_000, classes=150)),
        ("10% of 200 fields", shapes.categorical(100_000, 200, presence=0.1)),
        ("a million categories", shapes.categorical(72_000, values=10**8)),
        ("15 words", texts(200_000, 15), "--text", "text"),
        ("1,000 words", texts(10_000, 1000), "--text", "text"),
    ):
        events = shapes.as_events(stream)
        ours, theirs = bench.ours(events, *flags), bench.vowpal_wabbit(events)
        yield Row("`replay`", f"JSON Lines, {shape}", ours, "Vowpal Wabbit", theirs, 2)


def _start_up(scratch, events):
    small = [*STREAMNB, "replay", write(scratch / "small.jsonl", events[:FEW])]
    yield Row("start-up", "`--help`", best([*STREAMNB, "--help"]).elapsed, target=0.3, unit="s")
    yield Row("start-up", "a small replay", best(small).elapsed, target=1, unit="s")
    cold = run(small, env=os.environ | {"NUMBA_CACHE_DIR": str(scratch / "empty")})
    yield Row("start-up", "the first run, compiling", cold.elapsed, target=15, unit="s")
