"""What is kept of an id while its window is open, and the rows that a step makes of such."""

from collections import Counter
from dataclasses import dataclass, field

import msgspec

from streamnb.records import Correction

from ..records import Record, Reject


class Entry(msgspec.Struct, gc=False, array_like=True):
    """An event has `fields`, and a label that waits for its event has `record`.

    With neither, the event's features weren't kept.
    """

    id: str
    time: int
    """When its window opened."""
    fields: bytes = b""
    weight: float = 1.0
    label: str | None = None
    label_source: int = 0
    """The partition that the label came from. Those of the events topic are below zero."""
    label_time: int = 0
    record: Record | None = None
    serial: int = 0
    """Orders the entries that have one `time`."""
    learnt: int | None = None
    """The model's `n_learnt` before it learnt `label`."""
    prediction: str | None = None
    proba: bytes = b""
    """The probabilities that were emitted."""
    classes: bytes = b""
    """A hash of each class in `proba`. Version 1 has none, and its columns never moved."""
    column: int = -1
    """In format version 1, the prediction as a column of the model."""
    baseline: str | None = None
    """The last label known at the time of the prediction."""


@dataclass
class Plan:
    """Rows for the model to run in order: to predict where the label is None, else to learn."""

    n_learnt: int = 0
    """The model's, once it has run the rows so far."""
    n_closed: int = 0
    entries: list[Entry] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    corrections: dict[int, Correction] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)
    counters: Counter[str] = field(default_factory=Counter)

    def predict(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.labels.append(None)

    def learn(self, entry: Entry, label: str) -> None:
        """If the entry has been learnt already, this takes its earlier label back."""
        earlier, entry.learnt = entry.learnt, self.n_learnt
        if earlier is None:
            self.n_learnt += 1
        else:
            self.corrections[len(self.entries)] = Correction(str(entry.label), earlier)
        entry.label = label
        self.entries.append(entry)
        self.labels.append(label)
