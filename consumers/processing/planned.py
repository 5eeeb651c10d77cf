"""What the steps for late labels share: each plans the order of its rows, then runs them."""

from itertools import compress

import numpy as np

from streamnb.records import Labels, Rows

from ..records import Records
from .decoding import Events
from .emitted import remember, scored_when_emitted
from .entries import Plan
from .outcome import Outcome
from .step import Step, counting


class PlannedStep(Step):
    def _run(
        self, plan: Plan, records: Records, events: Events, indices: list[int], learn: bool
    ) -> Outcome:
        """`indices` are those of the records that `plan` predicts."""
        fields, weights = [e.fields for e in plan.entries], [e.weight for e in plan.entries]
        rows = Rows(fields, Labels.of(plan.labels), weights, plan.corrections)
        batch, lesson = self.learner.predict(
            rows, self._rule(rows.labels), learn, None, counting(plan.counters)
        )
        is_scored = rows.labels.present()
        predicted = np.flatnonzero(~is_scored).tolist()
        self._last_label = remember(plan, batch, self._last_label)
        is_scored[list(plan.corrections)] = False  # a prediction is scored only once
        joined = list(compress(plan.entries, is_scored.tolist()))
        scored = scored_when_emitted(joined, rows.labels.taken(is_scored), batch.classes)
        outcome = Outcome.of(records, events, indices, batch.taken(predicted), scored, lesson)
        outcome.rejects += plan.rejects
        outcome.counters.update(plan.counters, rejected=len(plan.rejects))
        return outcome
