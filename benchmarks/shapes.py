"""Generated streams of a given shape, and the real ones."""

import csv
import gzip
import json
import random
from itertools import cycle, islice

import numpy as np


def categorical(size, features=20, classes=2, values=10, presence=1.0):
    rng = random.Random(0)
    for _ in range(size):
        y = rng.randrange(classes)
        fields = (index for index in range(features) if rng.random() < presence)
        yield (
            {
                f"f{i}": f"v{rng.randrange(values) if rng.random() < 0.7 else y % values}"
                for i in fields
            },
            y,
        )


def numeric(size, features=20, classes=2):
    rng = random.Random(0)
    for _ in range(size):
        y = rng.randrange(classes)
        yield {f"f{index}": rng.gauss(y % (index + 2) / 4, 1) for index in range(features)}, y


def text(size, words=15, classes=2, vocabulary=5000):
    rng = np.random.default_rng(0)
    for y in rng.integers(classes, size=size).tolist():
        yield " ".join(f"w{rank}" for rank in ((rng.zipf(1.3, words) + y) % vocabulary).tolist()), y


def real(folder, name):
    kinds = json.loads((folder / "streams.json").read_text())[name]["columns"]
    with gzip.open(folder / f"{name}.csv.gz", "rt", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            cells = ((field, row[field]) for field in kinds if row[field])
            yield (
                {f: json.loads(cell) if kinds[f] == "numeric" else cell for f, cell in cells},
                row["label"],
            )


def log_events(folder, size):
    """The stream's name and its events: adult over and over or, without data, one of its shape."""
    if folder:
        return "adult", as_events(islice(cycle(real(folder, "adult")), size))
    pairs = zip(categorical(50_000, 8), numeric(50_000, 6), strict=True)
    mixed = (
        (words | {f"n{field}": round(100 * value) for field, value in numbers.items()}, str(y))
        for (words, y), (numbers, _) in pairs
    )
    return "generated", as_events(islice(cycle(mixed), size))


def as_events(stream):
    return [{"id": index, **x, "label": y} for index, (x, y) in enumerate(stream)]
