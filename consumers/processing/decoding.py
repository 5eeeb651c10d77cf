"""Records become events: an id, a label, a weight and the fields that are features."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec

from streamnb import InputError, Limits
from streamnb.records import PACKING_ERRORS, Fault, Labels, limit_fault, pack, pack_event, quote

from ..options import Options
from ..records import Columns, Malformed, Records
from ..selection import Selection, pop_column
from . import roles
from .labels import ClassNames

NO_FIELDS = pack({})
_AT_ONCE = 64
_decode_json = msgspec.json.Decoder(dict).decode
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|(-?Infinity)')


@dataclass
class Events:
    """One entry for each record. A record that is no event has no fields, label or weight."""

    fields: list[bytes]
    """Packed, as the kernels read them."""
    ids: list[Any] = field(default_factory=list)
    labels: Labels = field(default_factory=lambda: Labels.of([]))
    weights: list[float] | None = None
    undecodable: dict[int, Fault] = field(default_factory=dict)
    refused: dict[int, Fault] = field(default_factory=dict)
    tombstones: list[int] = field(default_factory=list)

    def refuse(self, index: int, fault: Fault) -> None:
        self.refused.setdefault(index, fault)

    def dropped(self) -> set[int]:
        return {*self.undecodable, *self.refused, *self.tombstones}


class EventReader:
    def __init__(self, options: Options, limits: Limits, classes: Sequence[object] = ()) -> None:
        """`classes` are those that the model has already."""
        self._options, self._limits, self._classes = options, limits, ClassNames(classes)
        # With late labels, an event gets the default only when its window closes.
        default = None if options.has_late_labels else options.default_label
        self._default_label = default and self._classes.of(default)
        self._roles = options.id, options.label, options.weight
        self._selection = Selection(options, limits.depth)

    def read_records(self, records: Records) -> tuple[Records, Events]:
        """The events, and the record of each."""
        return records, self.read(records.values)

    def read(self, values: Sequence[Any]) -> Events:
        options, events = self._options, Events([])
        columns = self._by_column(values, events) or self._by_row(values, events)
        events.ids, labels, weights = columns
        roles.check_ids(events.ids, options.id, events.refuse)
        if options.weight is not None:
            most = self._limits.magnitude
            events.weights = roles.weights_of(weights, options.weight, most, events.refuse)
        events.labels = roles.labels_of(
            labels, options.label, events.refuse, self._classes, self._default_label
        )
        if dropped := list(events.dropped()):
            events.weights = events.weights or [1.0] * len(values)
            for index in dropped:
                events.fields[index], events.weights[index] = NO_FIELDS, 0.0
            events.labels.codes[dropped] = roles.NO_LABEL
        return events

    def peek(self, value: Any) -> dict[str, Any] | None:
        """One record's whole event, or None if it has none."""
        try:
            return self._decode_one(value)
        except Exception as error:  # noqa: BLE001 (a user's decoder may raise anything)
            return self._recover(value, 0, error, Events([])) or None

    def _by_row(self, values: Sequence[Any], events: Events) -> list[list[Any]]:
        """Pack each event's features, and return the column of each of `_roles`."""
        options, decode = self._options, self._decoder_for(values)
        columns: list[list[Any]] = [[] for _ in self._roles]
        # A few at a time, so that the dictionaries come and go within the processor's cache.
        for start in range(0, len(values), _AT_ONCE):
            decoded = self._decode(values[start : start + _AT_ONCE], decode, events)
            for column, name in zip(columns, self._roles, strict=True):
                column += () if name is None else pop_column(decoded, name)
            if options.only or options.ignore:
                decoded = self._selection.apply_all(decoded)
            _pack(decoded, events)
        return columns

    def _by_column(self, table: Sequence[Any], events: Events) -> list[list[Any]] | None:
        """As `_by_row`, but with no dictionary for each event. None unless `table` is flat."""
        if not (isinstance(table, Columns) and table.is_flat) or self._options.decoder:
            return None
        names = [n for n in table.by_name if n not in self._roles and self._selection.keeps(n)]
        try:
            rows = map(_row_type(*names), *(table.by_name[name] for name in names))
            events.fields = list(map(pack, rows))
        except (ValueError, *PACKING_ERRORS):
            return None
        return [list(table.by_name.get(name or "", [None] * len(table))) for name in self._roles]

    def _decoder_for(self, values: Sequence[Any]) -> Callable[[Any], dict[str, Any]]:
        """The fastest decoder that suits all the values: `_decode_one` checks each by itself."""
        kinds = set(map(type, values)) if self._options.decoder is None else None
        if kinds == {bytes} and max(map(len, values)) <= self._limits.event_bytes:
            return _decode_json
        return dict.copy if kinds == {dict} else self._decode_one

    def _decode(
        self, values: Sequence[Any], decode: Callable[[Any], dict[str, Any]], events: Events
    ) -> list[dict[str, Any]]:
        decoded: list[dict[str, Any]] = []
        remaining = iter(values)
        while len(decoded) < len(values):
            try:
                decoded.extend(map(decode, remaining))
                if len(decoded) < len(values):
                    raise StopIteration  # the decoder raised it, which `extend` swallowed
            except Exception as error:  # noqa: BLE001 (a user's decoder may raise anything)
                index = len(events.fields) + len(decoded)
                decoded.append(self._recover(values[len(decoded)], index, error, events))
        return decoded

    def _decode_one(self, value: Any) -> dict[str, Any]:
        if isinstance(value, dict):
            if self._options.decoder is None:
                return value.copy()
            value = msgspec.json.encode(value)  # as `produce` would send this row of a table
        if not isinstance(value, bytes) or len(value) > self._limits.event_bytes:
            raise ValueError
        event = (self._options.decoder or _decode_json)(value)
        if not isinstance(event, dict):
            raise TypeError(f"it returned {quote(event)}, not a dictionary")
        return dict(event)

    def _recover(self, value: Any, index: int, error: Exception, events: Events) -> dict[str, Any]:
        limits = self._limits
        if value is None:
            events.tombstones.append(index)
            return {}
        if isinstance(value, Malformed):
            fault = value.fault
        elif len(value) > limits.event_bytes:
            fault = limit_fault(limits, "event_bytes", f"the record is {len(value)} bytes")
        elif self._options.decoder is not None:
            fault = Fault(
                "decoder_failed",
                f"the decoder raised {type(error).__name__}: {repr(str(error)[:300])[1:-1]}",
            )
        elif isinstance(error, RecursionError):
            fault = limit_fault(limits, "depth", "nested too deeply")
        elif value.decode(errors="replace").encode() != value:  # msgspec's error varies by version
            fault = Fault("not_utf8", "the record is not UTF-8")
        elif (mended := _STRING_OR_NAN.sub(_as_json, value)) != value:
            try:  # Python's json module writes NaN and Infinity, which JSON lacks
                return _decode_json(mended)
            except (ValueError, RecursionError) as further:
                return self._recover(mended, index, further, events)
        else:
            fault = Fault("not_an_object", f"not a JSON object: {error}")
        events.undecodable[index] = fault
        return {}


@lru_cache(16)
def _row_type(*names: str) -> Any:
    """A class whose instances pack as a dictionary of `names` would. Raises for odd names."""
    fields = {f"f{index}": name for index, name in enumerate(names)}
    return msgspec.defstruct("Row", list(fields), rename=fields, gc=False)


def _as_json(match: re.Match[bytes]) -> bytes:
    return match[1] or (b'"%s"' % match[2] if match[2] else b"null")


def _pack(decoded: list[dict[str, Any]], events: Events) -> None:
    try:
        events.fields += list(map(pack, decoded))
    except PACKING_ERRORS:
        for event in decoded:
            try:
                events.fields.append(pack_event(event, widen=str))
            except InputError as error:
                events.refuse(len(events.fields), Fault("unsupported_type", str(error)))
                events.fields.append(NO_FIELDS)
