"""Finds a field that gives the label away, such as a status that is set after the outcome."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from streamnb.records import Rows, as_list

_MOST_CLASSES, _MOST_ROWS, _MOST_BYTES = 32, 1000, 1 << 20
_FEWEST_ROWS = 10
_COMMON = 3
"""A value that occurs less often can't be judged alone, so a field's rare values are pooled."""
# A field is a leak if it is almost never wrong, or seldom wrong and far ahead of every other.
_ALMOST_NEVER, _SELDOM, _FAR_AHEAD = 0.005, 0.03, 15


class _Sample:
    """Every `stride`th event of one class, so that it spans the stream however long that is."""

    def __init__(self) -> None:
        self.rows: list[bytes] = []
        self.seen, self._stride = 0, 1

    def add(self, rows: Rows, indices: Any, most_bytes: int) -> None:
        chosen = indices[-self.seen % self._stride :: self._stride].tolist()
        self.seen += len(indices)
        self.rows += map(rows.fields.__getitem__, chosen)
        while len(self.rows) > _MOST_ROWS or (
            chosen and len(self.rows) > 1 and sum(map(len, self.rows)) > most_bytes
        ):
            self.rows, self._stride = self.rows[::2], 2 * self._stride


class LeakFinder:
    """Samples each class apart, since a leak most often marks the rare one."""

    def __init__(self) -> None:
        self._samples: dict[str, _Sample] = {}

    def see(self, rows: Rows) -> None:
        codes, names = rows.labels
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            if names[code] in self._samples or len(self._samples) < _MOST_CLASSES:
                sample = self._samples.setdefault(names[code], _Sample())
                sample.add(rows, np.flatnonzero(codes == code), _MOST_BYTES // len(self._samples))
        if len(self._samples) == _MOST_CLASSES:  # junk labels must leave room for real ones
            self._samples = {name: one for name, one in self._samples.items() if one.seen > 1}

    def leaks(self, positive: str | None) -> dict[str, float]:
        """Each suspect, with how often it alone gives the class, as a mean over the classes."""
        rows = {name: sample.rows for name, sample in self._samples.items()}
        if positive is not None and positive in rows:
            rows = {positive: rows.pop(positive), "": list(chain(*rows.values()))}
        judged = [some for some in rows.values() if len(some) >= _FEWEST_ROWS]
        if len(judged) < 2:
            return {}
        errors = dict(_errors(judged))
        next_best = min((error for error in errors.values() if error > _SELDOM), default=0.5)
        most = max(_ALMOST_NEVER, min(_SELDOM, next_best / _FAR_AHEAD))
        return {field: 1 - error for field, error in errors.items() if error <= most}


def _errors(classes: list[list[bytes]]) -> Iterator[tuple[str, float]]:
    """For each field, the balanced error of guessing the class from its value, or its absence."""
    tables: dict[str, dict[Any, list[int]]] = defaultdict(dict)
    for column, rows in enumerate(classes):
        for (field, value), count in _value_counts(rows).items():
            tables[field].setdefault(value, [0] * len(classes))[column] = count
    sizes = np.array(list(map(len, classes)))
    for field, table in tables.items():
        counts = np.array(list(table.values()))
        is_common = counts.sum(axis=1) >= _COMMON
        absent, rare = sizes - counts.sum(axis=0), counts[~is_common].sum(axis=0)
        shares = np.vstack([counts[is_common], absent, rare]) / sizes
        yield field, 1 - float(shares.max(axis=1).sum()) / len(classes)


def _value_counts(rows: list[bytes]) -> Counter[tuple[str, Any]]:
    try:
        events = msgspec.msgpack.decode(as_list(rows))
    except ValueError:  # a decoder's event may hold what only the model can read
        return Counter()
    try:
        return Counter(chain.from_iterable(map(dict.items, events)))
    except TypeError:  # an object or an array has no hash
        return Counter(chain.from_iterable(dict(_flat(event, "")).items() for event in events))


def _flat(event: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in event.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value if isinstance(value, Hashable) else repr(value)
