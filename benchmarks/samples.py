"""Real streams from a folder of NAME.csv.gz files, whose columns `streams.json` describes."""

import csv
import gzip
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.drifting import Stream, from_pairs


def samples(folder: Path, text: bool) -> dict[str, Callable[[], Stream]]:
    """Those with a text column, or those without."""
    described = json.loads((folder / "streams.json").read_text())
    return {
        name: partial(_read, folder / f"{name}.csv.gz", about["columns"])
        for name, about in described.items()
        if ("text" in about["columns"].values()) == text
    }


def _read(path: Path, kinds: dict[str, str]) -> Stream:
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    events = (
        {f: float(row[f]) if kinds[f] == "numeric" else row[f] for f in kinds if row[f]}
        for row in rows
    )
    pairs = zip(events, (row["label"] for row in rows), strict=True)
    return from_pairs(pairs)._replace(kinds=kinds)
