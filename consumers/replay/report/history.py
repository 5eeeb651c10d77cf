"""What happened over a replay, in a bounded number of bins."""

from collections import Counter

import numpy as np

from streamnb.records import NO_CLASS, Array

from ...evaluation.scores import MOST_CLASSES, OTHERS, Scores
from ...processing.outcome import Outcome
from ...processing.scored import Scored

_BINS = 128
_MOST_NAMES = 200


class Series:
    """Sums over equal runs of events. The runs double in length as the stream grows."""

    def __init__(self) -> None:
        self.width, self.size = 1, 0
        self.sums: dict[object, Array] = {}

    def add(self, size: int, columns: dict[object, Array]) -> None:
        bins = self._bins_of_next(size)
        for name, values in columns.items():
            self.sums[name] = self.sums.get(name, 0) + np.bincount(bins, values, _BINS)

    def add_rows(self, size: int, rows: dict[object, Array]) -> None:
        """As `add`, for columns that are 1 at the given rows and 0 elsewhere."""
        bins = self._bins_of_next(size)
        for name, some in rows.items():
            self.sums[name] = self.sums.get(name, 0) + np.bincount(bins[some], minlength=_BINS)

    def _bins_of_next(self, size: int) -> Array:
        self.size += size
        while self.size > _BINS * self.width:
            self.width *= 2
            for sums in self.sums.values():
                sums[: _BINS // 2], sums[_BINS // 2 :] = sums.reshape(-1, 2).sum(axis=1), 0
        return np.arange(self.size - size, self.size) // self.width

    def ends(self) -> Array:
        return np.minimum(np.arange(1, -(-self.size // self.width) + 1) * self.width, self.size)

    def rolling(self, sums: Array) -> Array:
        """The mean over each bin and the few before it."""
        window, ends = np.ones(self.window // self.width), self.ends()
        counts = np.convolve(np.diff(ends, prepend=0), window)[: len(ends)]
        return np.convolve(sums, window)[: len(ends)] / counts

    @property
    def window(self) -> int:
        return self.width * 6


class History:
    def __init__(self) -> None:
        self.scores, self.labelled, self.events = Scores(), Series(), Series()
        self.classes = Series()
        """How many of `labelled` each class has."""
        self.unseen: Counter[str] = Counter()
        self.rejects: Counter[tuple[str, str]] = Counter()
        """By code and field."""
        self.reject_examples: dict[tuple[str, str], str] = {}

    def see(self, outcome: Outcome) -> None:
        scored, unseen = outcome.scored, outcome.batch.unseen
        self.scores.add(scored)
        if len(scored.labels):
            hits, losses = scored.hits_and_losses()
            columns: dict[object, Array] = {
                "hits": hits,
                "losses": losses,
                "predicted": scored.decisions != NO_CLASS,
                "repeats": scored.repeats,
            }
            self.labelled.add(len(hits), columns)
            self._add_classes(scored)
        self.events.add(len(unseen), {"unseen": np.fromiter(map(bool, unseen), np.bool_)})
        _count(self.unseen, [field for fields in unseen for field in fields])
        for _, fault, _ in outcome.rejects:
            key = fault.code, "" if fault.field is None else str(fault.field)
            if key not in self.rejects and len(self.rejects) >= _MOST_NAMES:
                key = fault.code, OTHERS
            self.rejects[key] += 1
            self.reject_examples.setdefault(key, fault.cause)

    def _add_classes(self, scored: Scored) -> None:
        order = np.argsort(scored.labels, kind="stable")
        codes, starts = np.unique(scored.labels[order], return_index=True)
        rows = zip(codes.tolist(), np.split(order, starts[1:]), strict=True)
        self.classes.add_rows(len(order), {scored.classes[code]: some for code, some in rows})
        sums = self.classes.sums
        if len(sums) > 1.5 * MOST_CLASSES:
            rarest = sorted(sums, key=lambda name: sums[name].sum())[:-MOST_CLASSES]
            pooled = np.sum([sums.pop(name) for name in rarest], axis=0)
            sums[OTHERS] = sums.get(OTHERS, 0) + pooled


def _count(counter: Counter[str], names: list[str]) -> None:
    for name, count in Counter(names).items():
        counter[name if name in counter or len(counter) < _MOST_NAMES else OTHERS] += count
