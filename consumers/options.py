"""How events are read and predictions made. Replay and the worker share these."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from streamnb.records import as_text

from .errors import UsageError

Decoder = Callable[[bytes], dict[str, Any]]
# Ids and labels are repeated in predictions, which must fit in a Kafka message.
LONGEST_ID, LONGEST_LABEL = 1000, 200


@dataclass(frozen=True, kw_only=True)
class Options:
    label: str = "label"
    """The field that holds an event's class."""
    id: str = "id"
    """The field that names an event."""
    weight: str | None = None
    """The field that holds an event's weight."""
    only: Sequence[str] = ()
    """If given, the names or globs of the only fields that are features."""
    ignore: Sequence[str] = ()
    """Names or globs of fields that are not features."""
    decoder: Decoder | None = None
    """Turns a record's bytes into an event, in place of JSON. What it raises becomes a reject."""

    labels_topic: str | None = None
    """The topic of late labels, which are joined to events by the id field."""
    label_window: float = 86_400.0
    """Seconds of event time for which an event waits for its label, or a label for its event."""
    max_waiting: int = 1_000_000
    """How many events and labels may wait in one partition."""
    learn_at: Literal["label", "window-end"] = "label"
    """Whether an event is learnt from its first label, or from its last when the window closes."""
    default_label: str | None = None
    """The label of an event that got none in its window. It implies learning at window-end."""

    positive: str | None = None
    """The rare class of interest."""
    threshold: float | None = None
    """Predict `positive` when it is at least this likely, and otherwise the best other class."""
    explain: int = 0
    """How many shares of the log-odds each prediction carries."""

    def __post_init__(self) -> None:
        for name in ("only", "ignore"):
            globs = getattr(self, name)
            object.__setattr__(self, name, (globs,) if isinstance(globs, str) else tuple(globs))
        for name in ("positive", "default_label"):
            if (label := getattr(self, name)) is not None:
                object.__setattr__(self, name, as_text(label))
        if not is_label(self.default_label):
            raise UsageError(f"--default-label takes 1 to {LONGEST_LABEL} characters")
        if self.default_label is not None:
            object.__setattr__(self, "learn_at", "window-end")
        if self.threshold is not None and self.positive is None:
            raise UsageError("--threshold needs --positive, the class that it applies to")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UsageError(f"--threshold must be from 0 to 1, got {self.threshold}")
        if self.learn_at not in ("label", "window-end"):
            raise UsageError(f"--learn-at must be label or window-end, got {self.learn_at!r}")
        if not (self.label_window > 0 and self.max_waiting > 0):
            raise UsageError("--label-window and --max-waiting must be above 0")
        if self.explain < 0:
            raise UsageError(f"--explain can't be negative, got {self.explain}")
        if len({self.label, self.id, self.weight}) < 3:
            raise UsageError("--label, --id and --weight must name different fields")

    @property
    def has_late_labels(self) -> bool:
        return self.labels_topic is not None

    def affecting_the_model(self) -> dict[str, Any]:
        """The options that every worker in a group must share, as plain data."""
        decoder: Any = self.decoder
        name = getattr(decoder, "__qualname__", type(decoder).__qualname__)
        return {
            **{option: getattr(self, option) for option in _SHARED},
            "only": sorted(self.only),
            "ignore": sorted(self.ignore),
            "decoder": decoder and f"{decoder.__module__}:{name}",
        }


_SHARED = (
    *("label", "id", "weight"),
    *("labels_topic", "label_window", "max_waiting", "learn_at", "default_label"),
)


def is_label(label: str | None) -> bool:
    return label is None or (
        0 < len(label) <= LONGEST_LABEL and not re.search("[\ud800-\udfff]", label)
    )
