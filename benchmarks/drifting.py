"""Streams that need no download: River's generators and data sets, and one with a rare class."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from river import datasets
from river.datasets import synth

SIZE = 10_000


class Stream(NamedTuple):
    events: list[dict[str, Any]]
    labels: list[int]
    """Classes, numbered from 0."""
    kinds: dict[str, str]


def from_pairs(pairs: Iterable[tuple[dict[Any, Any], Any]], categorical: Any = ()) -> Stream:
    """Strings, booleans and the fields in `categorical` are categories; the rest are numbers."""
    events, labels, kinds = [], [], {}
    classes: dict[Any, int] = {}
    for x, y in pairs:
        event = {
            str(name): str(v) if name in categorical or isinstance(v, str | bool) else float(v)
            for name, v in x.items()
        }
        kinds |= {name: "categorical" if type(v) is str else "numeric" for name, v in event.items()}
        events.append(event)
        labels.append(classes.setdefault(y, len(classes)))
    return Stream(events, labels, kinds)


def rare_class(seed: int, identifiers: bool = True, size: int = 100_000) -> Stream:
    """Payments, of which 0.2% are fraud (class 1). Two fields hold a fresh id each time."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(size) < 0.002

    def telling(share: float) -> Any:
        return fraud & (rng.random(size) < share)

    def draw(low: int, high: int) -> Any:
        return rng.integers(low, high, size)

    numbers = {
        "amount": np.exp(rng.normal(3, 1, size) + 1.5 * telling(0.7)),
        "hour": np.where(telling(0.6), draw(0, 5), draw(0, 24)),
        "age": rng.exponential(np.where(telling(0.6), 20, 400)),
        "junk": rng.normal(size=size),
    }
    numbers["cents"] = numbers["amount"] * 100
    categories = {
        "country": np.where(telling(0.5), draw(20, 24), rng.zipf(1.6, size) % 40),
        "device": np.where(telling(0.5), 4, rng.zipf(2, size) % 6),
        "shop": np.where(telling(0.3), 100 + np.arange(size) // 20_000, draw(0, 500)),
        "user": draw(0, 20_000),
    }
    if identifiers:
        categories |= {"trace": draw(0, 2**62), "session": draw(0, 2**62)}
    columns = numbers | categories
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    events = (dict(zip(columns, row, strict=True)) for row in rows)
    stream = from_pairs(zip(events, fraud.tolist(), strict=True), categories)
    return stream._replace(labels=fraud.astype(int).tolist())


def _taken(source: Any, categorical: Any = ()) -> Stream:
    return from_pairs(itertools.islice(source, SIZE), categorical)


def _drifting(first: Any, second: Any, width: int, categorical: Any = ()) -> Stream:
    """`first` gives way to `second` around the middle, over about `width` events."""
    rng, old, new = np.random.default_rng(0), iter(first), iter(second)
    shares = (1 + np.tanh(2 * (np.arange(SIZE) - SIZE / 2) / width)) / 2
    return _taken((next(new if rng.random() < share else old) for share in shares), categorical)


def _agrawal(first: int, second: int, width: int, seed: int) -> Stream:
    old, new = (
        synth.Agrawal(rule, seed=rule * seed, perturbation=0.05) for rule in (first, second)
    )
    return _drifting(old, new, width, ("elevel", "car", "zipcode"))


def _random_tree(seed: int) -> Stream:
    source = synth.RandomTree(seed_tree=seed, seed_sample=seed)
    return _taken(source, [name for name in next(iter(source))[0] if "cat" in name])


def generators(seed: int) -> dict[str, Callable[[], Stream]]:
    """River's synthetic streams."""
    after, shapes = seed + 1, ("size", "color", "shape")
    return {
        "SEA, abrupt": lambda: _drifting(synth.SEA(2, 0.1, seed), synth.SEA(3, 0.1, after), 1),
        "Agrawal, abrupt": lambda: _agrawal(1, 4, 1, seed),
        "Agrawal, gradual": lambda: _agrawal(2, 6, 2000, seed),
        "Sine, abrupt": lambda: _drifting(synth.Sine(0, seed), synth.Sine(2, after), 1),
        "STAGGER, abrupt": lambda: _drifting(
            synth.STAGGER(0, seed), synth.STAGGER(2, after), 1, shapes
        ),
        "Mixed, gradual": lambda: _drifting(synth.Mixed(0, seed), synth.Mixed(1, after), 2000),
        "Hyperplane, gradual": lambda: _taken(synth.Hyperplane(seed, 10, 5, mag_change=0.001)),
        "RandomRBF, gradual": lambda: _taken(synth.RandomRBFDrift(seed, seed, change_speed=0.0001)),
        "RandomTree": lambda: _random_tree(seed),
        "LED": lambda: _taken(synth.LED(seed, noise_percentage=0.1), range(7)),
        "Waveform": lambda: _taken(synth.Waveform(seed)),
    }


BUNDLED = {
    "Bananas": lambda: _taken(datasets.Bananas()),
    "Phishing": lambda: _taken(datasets.Phishing()),
    "ImageSegments": lambda: _taken(datasets.ImageSegments()),
}
"""Real data sets that come with River."""

HELD_OUT_SEED = 21
"""The model was designed and checked on lower seeds."""
