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
        yield from _throughput(Path(scratch), name, events)
        yield from _start_up(Path(scratch), events)


def _throughput(scratch, name, events):
    out = scratch / "out"

    def cost(command, events, suffix=".jsonl", repeats=2):
        few = best(command(write(scratch / f"few{suffix}", events[:FEW])))
        many = best(command(write(scratch / f"many{suffix}", events)), repeats)
        assert out.read_bytes().count(b"\n") >= sum(map(bool, events)) * 0.99
        return per_event(many, few, len(events) - FEW).cpu

    def ours(*flags):
        return lambda log: [*STREAMNB, "replay", log, "--out", out, *flags]

    plain, first = cost(ours(), events), events[0]["label"]
    for_vw = [
        {"_label": 1 if e["label"] == first else -1, "_tag": str(e["id"])}
        | {f: v for f, v in e.items() if f not in ("id", "label")}
        for e in events
    ]
    vw = [
        sys.executable,
        "-m",
        "vowpalwabbit",
        "--json",
        "--quiet",
        "--loss_function",
        "logistic",
        "--link",
        "logistic",
        "-p",
        out,
        "-d",
    ]
    yield Row(
        "`replay`",
        f"JSON Lines, {name}",
        plain,
        "Vowpal Wabbit",
        cost(lambda log: [*vw, log], for_vw),
        2,
    )
    loop = cost(lambda log: [*LOOPS, "replay", log, out], events[:SLOW_SIZE], repeats=1)
    yield Row("`replay`", f"JSON Lines, {name}", plain, "JSON + River loop", loop, 25)

    broken = [None if index % 200 == 150 else event for index, event in enumerate(events)]
    some = events[: SIZE // 2]
    variants = [
        ("CSV", cost(ours(), events, ".csv"), 1),
        ("Parquet", cost(ours(), events, ".parquet"), 1),
        ("0.5% bad records", cost(ours(), broken), None),
        ("`--explain 3`", cost(ours("--explain", 3), some), None),
        ("`--delay 1000`", cost(ours("--delay", 1000), some), None),
        ("`--model adaptive`", cost(ours("--model", "adaptive"), some), None),
    ]
    for variant, microseconds, target in variants:
        yield Row(
            "`replay`", f"{variant}, {name}", microseconds, "its own JSON Lines", plain, target
        )


def _start_up(scratch, events):
    small = [*STREAMNB, "replay", write(scratch / "small.jsonl", events[:FEW])]
    yield Row("start-up", "`--help`", best([*STREAMNB, "--help"]).elapsed, target=0.3, unit="s")
    yield Row("start-up", "a small replay", best(small).elapsed, target=1, unit="s")
    cold = run(small, env=os.environ | {"NUMBA_CACHE_DIR": str(scratch / "empty")})
    yield Row("start-up", "the first run, compiling", cold.elapsed, target=15, unit="s")
