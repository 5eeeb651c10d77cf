"""The step for events that bring their labels with them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streamnb import Model
from streamnb.records import DecisionRule, Labels, Learner, PredictionBatch, Refuse, Rows, as_text

from ..options import Options
from ..records import Records
from .envelopes import reader_for
from .join_buffer import JoinBuffer
from .labels import class_named
from .outcome import Outcome
from .scored import Scored


class Step:
    """Test-then-train over records. No result depends on how they are cut into calls."""

    def __init__(self, model: Model, options: Options) -> None:
        self.options, self.learner = options, Learner(model)
        self.buffers: dict[int, JoinBuffer] = {}
        """By partition of the ids. Nothing waits unless labels are late."""
        self.reader = reader_for(options, model.schema.limits, model.classes_)
        self._last_label: str | None = None

    def process(self, records: Records, learn: bool = True) -> Outcome:
        """Without `learn` the model stays as it is, and the lesson is for its replicas to learn."""
        records, events = self.reader.read_records(records)
        kept: Sequence[int] = range(records.size)
        rows, labels = Rows(events.fields, events.labels, events.weights), events.labels
        unlearnt = Counter[str]()
        batch, lesson = self.learner.predict(
            rows, self._rule(labels), learn, events.refuse, counting(unlearnt)
        )
        if dropped := events.dropped():
            kept = np.delete(kept, list(dropped)).tolist()
            batch, labels = batch.taken(kept), labels.taken(kept)
        outcome = Outcome.of(records, events, kept, batch, self._scored(batch, labels), lesson)
        outcome.counters.update(unlearnt)
        return outcome

    def finish(self) -> Outcome:
        """Call at the end of a log."""
        return self.process(Records.of([]))

    def is_overdue(self) -> bool:
        """Whether more windows have ended than one call of `process` could close."""
        return any(buffer.is_overdue() for buffer in self.buffers.values())

    def _rule(self, labels: Labels) -> DecisionRule:
        options, positive = self.options, None
        if options.threshold is not None:
            classes = [*map(as_text, self.learner.model.classes_), *labels.names]
            positive = class_named(options.positive, classes)
        return DecisionRule(positive, options.threshold, options.explain)

    def _scored(self, batch: PredictionBatch, labels: Labels) -> Scored:
        known = labels.present()
        codes, names = labels = labels.taken(known)
        repeats = np.diff(codes, prepend=-1) == 0
        if len(codes):
            repeats[0], self._last_label = names[codes[0]] == self._last_label, names[codes[-1]]
        proba, decisions = batch.proba.compress(known, axis=0), batch.decisions[known]
        return Scored.of(batch.classes, proba, decisions, labels, repeats)


def counting(counters: Counter[str]) -> Refuse:
    """Counts the labels that a limit leaves no room for. Their events keep their predictions."""
    return lambda _row, _fault: counters.update(["conflicts"])
