"""The step for events that bring their labels with them."""

import numpy as np

from streamnb import Model
from streamnb.batches.labels import Labels
from streamnb.engine.engine import Job

from ..options import Options
from ..records import Records
from ..scoring.scores import Scored
from .decoding import EventReader
from .outcome import Outcome
from .predictions import Verdicts
from .rows import Rows, Runner
from .waiting import Waiting


class Step:
    """Test-then-train over records. No result depends on how they are cut into calls."""

    def __init__(self, model: Model, options: Options) -> None:
        self.options, self.runner = options, Runner(model)
        self.waiting: dict[int | None, Waiting] = {}
        """By partition. Nothing waits unless labels are late."""
        self.reader = EventReader(options, model.schema.limits)
        self._last_label: str | None = None

    def process(self, records: Records, learn: bool = True) -> Outcome:
        """Without `learn` the model stays as it is, and the lesson is for its replicas to learn."""
        events, kept = self.reader.read(records.values), range(records.size)
        rows, labels = Rows(events.fields, events.labels, events.weights), events.labels
        verdicts, lesson = self.runner.predict(rows, Job(events.refuse, learn=learn), self.options)
        if dropped := events.dropped():
            kept = np.delete(kept, list(dropped)).tolist()
            verdicts, labels = verdicts.taken(kept), labels.taken(kept)
        return Outcome.of(records, events, kept, verdicts, self._scored(verdicts, labels), lesson)

    def finish(self) -> Outcome:
        """Call at the end of a log."""
        return self.process(Records.of([]))

    def _scored(self, verdicts: Verdicts, labels: Labels) -> Scored:
        known = labels.present()
        codes, names = labels = labels.taken(known)
        repeats = np.diff(codes, prepend=-1) == 0
        if len(codes):
            repeats[0], self._last_label = names[codes[0]] == self._last_label, names[codes[-1]]
        proba, decisions = verdicts.proba.compress(known, axis=0), verdicts.decisions[known]
        return Scored.of(verdicts.classes, proba, decisions, labels, repeats)
