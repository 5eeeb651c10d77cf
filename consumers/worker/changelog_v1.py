"""Reads changelogs of format version 1, where an id is in whichever partition its record was."""

import msgspec

from ..processing.entries import Entry
from ..processing.stream_time import NO_TIME
from ..records import Record


class _Entry(msgspec.Struct, gc=False, array_like=True):
    id: str
    serial: int
    time: int
    label: str | None = None
    fields: bytes = b""
    weight: float = 1.0
    proba: bytes = b""
    column: int = -1
    baseline: str | None = None
    record: Record | None = None


class _Block(msgspec.Struct, array_like=True):
    entries: list[_Entry]
    oldest: int
    """Entries with a lower serial have expired."""


_decode = msgspec.msgpack.Decoder(_Block).decode


class Version1Entries:
    """They are all in memory, as they were in the worker that wrote them."""

    def __init__(self) -> None:
        self._latest: dict[str, _Entry] = {}
        self._oldest = 0

    def apply(self, packed: bytes) -> None:
        block = _decode(packed)
        self._latest.update((entry.id, entry) for entry in block.entries)
        self._oldest = block.oldest

    def live(self) -> list[Entry]:
        live = (old for old in self._latest.values() if old.serial >= self._oldest)
        return [_converted(old) for old in sorted(live, key=lambda old: old.serial)]


def _converted(old: _Entry) -> Entry:
    return Entry(
        old.id,
        old.time,
        old.fields,
        old.weight,
        old.label,
        label_time=NO_TIME,
        record=old.record,
        learnt=None if old.fields or old.record else 0,  # it dropped the features of those learnt
        proba=old.proba,
        column=old.column,
        baseline=old.baseline,
    )
