"""All that a step makes of some records."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from streamnb.records import NO_CLASS, PredictionBatch, Rows

from ..records import Records, Reject, picked
from .decoding import Events
from .predictions import Prediction, predictions_of
from .scored import Scored


@dataclass
class Outcome:
    records: Records
    """The records that got a prediction."""
    ids: Sequence[Any]
    batch: PredictionBatch
    rejects: list[Reject]
    scored: Scored
    counters: Counter[str]
    lesson: Callable[[], Rows]
    """Gives the rows that were learnt, or are to be."""

    @classmethod
    def of(
        cls,
        records: Records,
        events: Events,
        indices: Sequence[int],
        batch: PredictionBatch,
        scored: Scored,
        lesson: Callable[[], Rows],
    ) -> Self:
        """`batch` has one row for each of the `records` at `indices`."""
        reasons = events.refused | events.undecodable
        rejects = [
            Reject(records.at(index), reasons[index], index in events.undecodable)
            for index in sorted(reasons)
        ]
        counters = Counter(
            predicted=len(indices),
            rejected=len(rejects),
            tombstones=len(events.tombstones),
            no_prediction=int((batch.decisions == NO_CLASS).sum()),
            unseen=len(indices) - batch.unseen.count(()),
        )
        ids = picked(events.ids, indices)
        return cls(records.taken(indices), ids, batch, rejects, scored, counters, lesson)

    def predictions(self) -> Iterator[Prediction]:
        return predictions_of(self.batch, self.ids, self.records)
