"""Catches options that name a field or class that the events don't have."""

import logging
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from streamnb import Model
from streamnb.records import as_text

from ..errors import UsageError, nearest
from ..options import Options
from ..processing.envelopes import envelope_field
from ..processing.labels import class_named
from ..records import Peek, Records
from ..selection import opened

log = logging.getLogger("streamnb")
_SAMPLE = 200
_MOST_NAMES = 10_000
_WATCHED = 5000


class UnknownFields:
    """Looks at events until it has met every field that an option names."""

    def __init__(self, options: Options, model: Model, peek: Peek) -> None:
        self._options, self._peek = options, peek
        self._names: dict[str, None] = {}
        self._envelope: str | None = None
        self._was_empty = not model.n_learnt
        declared = model.schema.declared if self._was_empty else {}
        # Each glob that no field has matched yet, with its option.
        self._unmet = {str(glob): kind for glob, kind in declared.items()}
        for option in ("label", "id", "weight"):
            if (name := getattr(options, option)) not in (None, option):
                self._unmet[name] = option
        self._unmet |= dict.fromkeys(options.only, "only") | dict.fromkeys(options.ignore, "ignore")

    def see(self, records: Records | None) -> None:
        if records is None or (self._names and not self._unmet):
            return
        for value in records.values if self._unmet else records.values[:_SAMPLE]:
            try:
                names = [name for name in _dotted(self._peek(value), "") if name not in self._names]
            except RecursionError:  # the step has rejected it, with the reason
                continue
            if names and self._envelope is None:
                self._envelope = envelope_field(self._peek(value) or {}, self._options.label)
            if len(self._names) < _MOST_NAMES:
                self._names |= dict.fromkeys(names)
            for glob in list(self._unmet) if names else ():
                if any(name == glob or fnmatchcase(name, glob) for name in names):
                    del self._unmet[glob]
            if not self._unmet and len(self._names) > 1:
                return

    def doubts(self, model: Model, any_label: bool) -> Iterator[tuple[str, bool]]:
        """Each message, and whether it must be a mistake if these were all the events."""
        options = self._options
        if self._envelope is not None and options.label not in self._names and not any_label:
            inside = f"the field {options.label!r} is inside {self._envelope!r}"
            yield f"{inside}: give --event {self._envelope}", self._was_empty
        for glob, option in self._unmet.items():
            message = f"--{option} {glob!r}: no event has such a field{nearest(glob, self._names)}"
            # A field that is to be left out may well be absent, and so may labels in a scoring run.
            yield message, option != "ignore" and (option != "label" or self._was_empty)
        if self._was_empty and not any_label:
            yield f"no label was learnt: {self._why_no_label()}", False
        classes = [as_text(label) for label in model.classes_]
        if any_label and classes and class_named(options.positive, classes) not in (None, *classes):
            hint = nearest(str(options.positive), classes)
            yield f"--positive {options.positive!r}: no event has that label{hint}", bool(hint)

    def _why_no_label(self) -> str:
        options = self._options
        if options.has_late_labels:
            return (
                f"a label needs the field {options.label!r}, its event's {options.id!r}, and "
                "a time within --label-window of that event's"
                + "; it is learnt when that window closes"
                * (options.learn_at == "window-end")
            )
        if options.label in self._names:
            return f"the field {options.label!r} has no usable value"
        return f"name the field of labels with --label{nearest(options.label, self._names)}"

    def conclude(self, model: Model, any_label: bool) -> None:
        for message, is_mistake in self.doubts(model, any_label):
            if is_mistake:
                raise UsageError(message)
            log.warning("%s", message)


class UnknownFieldWatch:
    """A stream has no end, so a worker only warns, once, about its first records."""

    def __init__(self, options: Options, model: Model, peek: Peek) -> None:
        self._check: UnknownFields | None = UnknownFields(options, model, peek)
        self._n_seen, self._may_come_later = 0, options.has_late_labels

    def see(self, records: Records, model: Model) -> None:
        if self._check is not None:
            self._check.see(records)
            self._n_seen += records.size
            if self._n_seen >= _WATCHED:
                self.warn(model)

    def warn(self, model: Model) -> None:
        check, self._check = self._check, None
        if check is not None and self._n_seen:
            for message, _ in check.doubts(model, self._may_come_later or model.n_learnt > 0):
                log.warning("after %s records, %s", f"{self._n_seen:,}", message)


def _dotted(value: Any, prefix: str) -> Iterator[str]:
    if isinstance(value := opened(value), list):
        for item in value:
            yield from _dotted(item, prefix)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield f"{prefix}{name}"
            if not isinstance(inner, str | int | float):
                yield from _dotted(inner, f"{prefix}{name}.")
