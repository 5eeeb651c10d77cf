"""All that a step makes of some records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..records import Records, Reject, picked
from ..scoring.scores import Scored
from .decoding import Events
from .predictions import Prediction, Verdicts
from .rows import LazyRows


@dataclass
class Outcome:
    records: Records
    """The records that got a prediction."""
    ids: Sequence[Any]
    verdicts: Verdicts
    rejects: list[Reject]
    scored: Scored
    tally: Counter[str]
    lesson: LazyRows
    """Gives the rows that were learnt, or are to be."""

    @classmethod
    def of(
        cls,
        records: Records,
        events: Events,
        predicted: Sequence[int],
        verdicts: Verdicts,
        scored: Scored,
        lesson: LazyRows,
    ) -> Self:
        """`predicted` indexes the records that `verdicts` are about."""
        reasons = events.refused | events.undecodable
        rejects = [
            Reject(records.at(index), reasons[index], index in events.undecodable)
            for index in sorted(reasons)
        ]
        tally = Counter(
            predicted=len(predicted),
            rejected=len(rejects),
            tombstones=len(events.tombstones),
            unseen=len(predicted) - verdicts.unseen.count(()),
        )
        ids = picked(events.ids, predicted)
        return cls(records.taken(predicted), ids, verdicts, rejects, scored, tally, lesson)

    def predictions(self) -> Iterator[Prediction]:
        return self.verdicts.predictions(self.ids, self.records)
