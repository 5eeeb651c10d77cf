"""Opens envelopes: records that hold their events in the field that --event names."""

from collections import ChainMap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any

import msgspec

from streamnb import Limits
from streamnb.records import PACKING_ERRORS, Fault

from ..options import Options
from ..records import Malformed, Records
from ..selection import opened
from .decoding import EventReader, Events

_ABSENT = object()
_encode = msgspec.json.Encoder(enc_hook=str).encode


def reader_for(options: Options, limits: Limits, classes: Sequence[object] = ()) -> EventReader:
    return (EventReader if options.event is None else EnvelopeReader)(options, limits, classes)


class EnvelopeReader(EventReader):
    """Decodes the envelope as any record is decoded, and then reads what is inside."""

    def __init__(self, options: Options, limits: Limits, classes: Sequence[object] = ()) -> None:
        super().__init__(options, limits)
        self._field = str(options.event)
        self._inner = EventReader(replace(options, event=None, decoder=None), limits, classes)

    def read_records(self, records: Records) -> tuple[Records, Events]:
        """An array's events each get a record, at the place of the one that held them."""
        failed, values = Events([]), list(records.values)
        envelopes = self._decode(values, self._decoder_for(values), failed)
        tombstones, sources, payloads, contents = set(failed.tombstones), [], [], []
        for index, envelope in enumerate(envelopes):
            content: Any = None if index in tombstones else _field_of(envelope, self._field)
            if index in failed.undecodable:
                content = Malformed(b"", failed.undecodable[index])
            elif content is _ABSENT and self._is_late_label(records.topics[index]):
                content = envelope
            is_array = type(content) is list and len(content) > 0
            for item in content if is_array else [content]:
                sources.append(index)
                payloads.append(self._envelope_for(item) if is_array else values[index])
                contents.append(self._as_value(item))
        if len(sources) > records.size:
            records = Records._make(itemgetter(*sources)(column) for column in records)
        return records._replace(values=payloads), self._inner.read(contents)

    def read(self, values: Sequence[Any]) -> Events:
        """One entry for each record, however many events it holds."""
        return self._inner.read(list(map(self.peek, values)))

    def peek(self, value: Any) -> dict[str, Any] | None:
        """Of an array, each field as the first event that has it gives it."""
        content = _field_of(envelope := super().peek(value), self._field)
        if content is _ABSENT:
            return envelope
        items = map(self._as_value, content if type(content) is list else [content])
        return dict(ChainMap(*filter(None, map(self._inner.peek, items)))) or None

    def _is_late_label(self, topic: str | None) -> bool:
        """Labels often come from another system, which has no envelopes."""
        return topic is not None and topic == self._options.labels_topic

    def _as_value(self, content: Any) -> Any:
        """What a record would hold if it held only this. No event at all is a tombstone."""
        if isinstance(content, dict | Malformed | None):
            return content
        if isinstance(content, str | bytes):
            return content.encode(errors="surrogatepass") if isinstance(content, str) else content
        if content is _ABSENT:
            return Malformed(
                b"", Fault("no_event", "--event names it, but it is absent", self._field)
            )
        cause = "expected an object, a JSON string or an array of objects"
        return None if content == [] else Malformed(b"", Fault("no_event", cause, self._field))

    def _envelope_for(self, event: Any) -> bytes:
        """What a reject carries, so that a retry doesn't repeat the rest of the array."""
        with suppress(*PACKING_ERRORS):
            return _encode({self._field: event})
        return b""


def envelope_field(event: dict[str, Any], label: str) -> str | None:
    """The field of `event` whose JSON string or array holds the label, to suggest as --event."""
    for name, content in event.items():
        inner = content[0] if type(content) is list and content else content
        if type(inner) is str:
            with suppress(ValueError, RecursionError):
                inner = msgspec.json.decode(inner)
        if inner is not content and _field_of(inner, label) is not _ABSENT:
            return name
    return None


def _field_of(value: Any, name: str) -> Any:
    if not isinstance(value, dict):
        return _ABSENT
    outer, _, inner = name.partition(".")
    if name in value:
        return opened(value[name])
    return _field_of(opened(value.get(outer)), inner) if inner else _ABSENT
