"""The step for --delay."""

from collections import deque

from streamnb import Model
from streamnb.records import Rows

from ..options import Options
from ..records import Records
from .decoding import Events
from .entries import Entry, Plan
from .outcome import Outcome
from .planned import PlannedStep


class DelayingStep(PlannedStep):
    """Holds each inline label back until `delay` more events have been predicted."""

    def __init__(self, model: Model, options: Options, delay: int) -> None:
        super().__init__(model, options)
        self._delay, self._held = delay, deque[Entry]()

    def process(self, records: Records, learn: bool = True) -> Outcome:
        (records, events), plan = self.reader.read_records(records), Plan()
        self.learner.validate(Rows(events.fields, events.labels, events.weights), events.refuse)
        dropped, labels = events.dropped(), events.labels.each()
        indices = [index for index in range(len(labels)) if index not in dropped]
        weights = events.weights or [1.0] * len(labels)
        for index in indices:
            self._held.append(Entry("", 0, events.fields[index], weights[index], labels[index]))
            plan.predict(self._held[-1])
            self._release(plan, keep=self._delay)
        return self._run(plan, records, events, indices, learn)

    def finish(self) -> Outcome:
        """Learn and score the labels that are still held."""
        self._release(plan := Plan(), keep=0)
        return self._run(plan, Records.of([]), Events([]), [], learn=True)

    def _release(self, plan: Plan, keep: int) -> None:
        while len(self._held) > keep:
            if (entry := self._held.popleft()).label is not None:
                plan.learn(entry, entry.label)
