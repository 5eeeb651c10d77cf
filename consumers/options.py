"""How events are read and predictions made. Replay and the worker share these."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from .declarations import duration, option
from .errors import UsageError

Decoder = Callable[[bytes], dict[str, Any]]
# Ids and labels are repeated in predictions, which must fit in a Kafka message.
LONGEST_ID, LONGEST_LABEL = 1000, 200


def _import_decoder(name: str) -> Decoder:
    module, _, function = name.partition(":")
    sys.path.insert(0, os.getcwd())  # as `python -m` has it
    try:
        decoder: Decoder = getattr(import_module(module), function)
    except Exception as error:  # noqa: BLE001 (a user's module may raise anything)
        raise ValueError(f"expected MODULE:FUNCTION, got {name}: {error}") from None
    if not callable(decoder):
        raise ValueError(f"{name} is not a function")
    return decoder


@dataclass(frozen=True, kw_only=True)
class Options:
    label: str = option("label", "FIELD", "The field of classes.", shared="followers")
    id: str = option("id", "FIELD", "The field that names an event.", shared="followers")
    weight: str | None = option(None, "FIELD", "The field of sample weights.", shared="followers")
    event: str | None = option(
        None,
        "FIELD",
        "The event is this field's object, JSON string or array of objects.",
        shared="followers",
    )
    only: Sequence[str] = option(
        (), "F", "Use only this field. A name or glob; repeats.", shared="followers"
    )
    ignore: Sequence[str] = option(
        (), "F", "Leave a field out. A name or glob; repeats.", shared="followers"
    )
    decoder: Decoder | None = option(
        None,
        "MODULE:FUNCTION",
        "Turns a record's bytes into an event. What it raises becomes a reject.",
        parse=_import_decoder,
        shared="followers",
    )

    labels_topic: str | None = option(
        None, "TOPIC", 'Join late {"id", "label"} records from this topic.', shared="group"
    )
    label_window: float = option(
        "1d", "TIME", "How long an event waits for its label.", parse=duration, shared="group"
    )
    max_waiting: int | None = option(
        None, "N", "Keep at most N events in a partition, as a sample of the ids.", shared="group"
    )
    learn_at: Literal["label", "window-end"] = option(
        "label", None, "Learn each label as it comes, or only an event's last.", shared="group"
    )
    default_label: str | None = option(
        None,
        "CLASS",
        "The label of events that have none, or get none in their window.",
        shared="group",
    )

    positive: str | None = option(None, "CLASS", "The rare class of interest.")
    threshold: float | None = option(None, "P", "Predict --positive from this probability up.")
    explain: int = option(0, "N", "Add each prediction's N largest shares of the log-odds.")

    def __post_init__(self) -> None:
        for name in ("only", "ignore"):
            globs = getattr(self, name)
            object.__setattr__(self, name, (globs,) if isinstance(globs, str) else tuple(globs))
        for name in ("positive", "default_label"):
            if (label := getattr(self, name)) is not None:
                from streamnb.records import as_text  # here, or --help would import NumPy

                object.__setattr__(self, name, as_text(label))
        if not is_label(self.default_label):
            raise UsageError(f"--default-label takes 1 to {LONGEST_LABEL} characters")
        if self.default_label is not None and self.has_late_labels:
            object.__setattr__(self, "learn_at", "window-end")
        if self.threshold is not None and self.positive is None:
            raise UsageError("--threshold needs --positive, the class that it applies to")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UsageError(f"--threshold must be from 0 to 1, got {self.threshold}")
        if self.learn_at not in ("label", "window-end"):
            raise UsageError(f"--learn-at must be label or window-end, got {self.learn_at!r}")
        if not (self.label_window > 0 and (self.max_waiting is None or self.max_waiting > 0)):
            raise UsageError("--label-window and --max-waiting must be above 0")
        if self.explain < 0:
            raise UsageError(f"--explain can't be negative, got {self.explain}")
        if len({self.label, self.id, self.weight}) < 3:
            raise UsageError("--label, --id and --weight must name different fields")

    @property
    def has_late_labels(self) -> bool:
        return self.labels_topic is not None


def is_label(label: str | None) -> bool:
    return label is None or (
        0 < len(label) <= LONGEST_LABEL and not re.search("[\ud800-\udfff]", label)
    )
