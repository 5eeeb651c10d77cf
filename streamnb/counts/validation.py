"""Finds every fault in a batch before any of it is learnt. It changes nothing in the model."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from streamnb.counts.fields import FIXED, Schema, cells_of_new_fields, first_feature, resolve
from streamnb.counts.index import ABSENT
from streamnb.counts.layout import DECLARED, Counts
from streamnb.counts.store import Store
from streamnb.errors import Fault, Refuse, quote
from streamnb.inputs.batch import (
    BAD_NESTED_NAME,
    NOT_AN_OBJECT,
    REFUSED,
    STRING,
    TOO_DEEP,
    TOO_MANY_FIELDS,
    UNLABELLED,
    Batch,
    Struct,
    cell_value,
    interned_value,
)
from streamnb.inputs.hashing import U
from streamnb.inputs.labels import Labels
from streamnb.inputs.readings import BLANK, CATEGORICAL, NUMERIC, TEXT, quantity_of, read_string
from streamnb.jit.compiling import Kernel, inlined
from streamnb.limits import LARGEST_MAGNITUDE, LONGEST_NAME, Limits, limit_fault

# Why `_validate_rows` stopped, besides a row's own fault.
_DONE, _BAD_WEIGHT, _LONG_NAME, _NOT_A_NUMBER, _NOT_TEXT, _INFINITE, _TOO_LARGE, _NEGATIVE = range(
    10, 18
)


@Kernel
def _validate_rows(
    counts: Counts, batch: Batch, first: int, stop: int, with_cells: bool
) -> tuple[int, int, int]:
    """Stops at a row with a fault, and returns it with the row and the cell."""
    for index in range(first, stop):
        row = batch.rows[index]
        if row.fault:
            return row.fault, index, -1
        if not 0 <= row.weight <= counts.state[0].magnitude:
            return _BAD_WEIGHT, index, -1
        if row.weight == 0:
            row.label = UNLABELLED
        for cell in range(row.start, row.stop if with_cells else row.start):
            fault = _fault_of(counts, batch, U(cell), row.label != UNLABELLED)
            if fault != _DONE:
                return fault, index, cell
    return _DONE, stop, -1


@inlined
def _fault_of(counts: Counts, batch: Batch, cell: U, learning: bool) -> int:
    state, content, number = counts.state[0], batch.content[cell], batch.number[cell]
    if content < 0 and math.isnan(number):
        return _DONE
    if state.pooled and not math.isnan(number):
        if abs(number) > state.magnitude:
            return _INFINITE if math.isinf(number) else _TOO_LARGE
        return _NEGATIVE if number < state.lowest_count else _DONE
    name = batch.interned[U(batch.name[cell])]
    if learning and name.size > LONGEST_NAME:
        return _LONG_NAME
    resolve(counts, name, batch.as_text)
    is_free = not name.declared or name.kind == (CATEGORICAL if math.isnan(number) else NUMERIC)
    if is_free and not abs(number) > state.magnitude:  # most values end here
        return _DONE
    is_contract = name.declared == DECLARED or name.declared == FIXED
    if math.isinf(number) and (is_contract or not batch.as_text):
        return _INFINITE
    is_string = content >= 0 and batch.interned[U(content)].tag == STRING
    if is_contract and name.kind == TEXT and not (is_string or batch.as_text):
        return _NOT_TEXT if _is_bound(counts, name, learning, batch.as_text) else _DONE
    if is_contract and name.kind == NUMERIC and math.isnan(number):
        if is_string and batch.as_text:
            string = batch.interned[U(content)]
            read_string(string, batch.text)
            number = 0.0 if string.reading == BLANK else quantity_of(string)
        if not math.isfinite(number):
            return _NOT_A_NUMBER if _is_bound(counts, name, learning, batch.as_text) else _DONE
    if not (learning and abs(number) > state.magnitude):
        return _DONE
    if name.declared and name.kind != NUMERIC:
        return _DONE
    # In a stream, a number that no model could learn is missing, unless a user asked for more.
    is_missing = batch.as_text and not is_contract and state.magnitude == LARGEST_MAGNITUDE
    return _DONE if is_missing else _TOO_LARGE


@inlined
def _is_bound(counts: Counts, name: Struct, learning: bool, as_text: bool) -> bool:
    """Whether a value must have its field's kind. If not, a value of another kind is missing.

    In a stream that mustn't depend on what was learnt, or batch size would matter. A Python call
    that only predicts skips a field that the model lacks.
    """
    if as_text:
        return bool(learning or counts.state[0].fixed_kind == ABSENT)
    return learning or first_feature(counts, name.key) != ABSENT


def validate(counts: Counts, limits: Limits, batch: Batch, refuse: Refuse, cells: bool) -> None:
    """Without `cells`, only whole rows are checked, and kernels take an unfit value as missing."""
    row, stop = 0, len(batch.rows)
    while row < stop:
        fault, row, cell = _validate_rows.call(counts, batch, row, stop, cells)
        if fault != _DONE:
            _refuse(batch, row, _described(fault, limits, batch, row, cell), refuse)
            row += 1


def check_limits(
    store: Store, schema: Schema, batch: Batch, labels: Labels, refuse: Refuse, all_classes: bool
) -> None:
    """Refuse the rows that would pass a limit that the user has set on classes or features.

    With `all_classes`, also those whose class would find no room at the default limit.
    """
    limits, labelled = schema.limits, batch.rows["label"] != UNLABELLED
    classes = None
    if all_classes or "classes" not in schema.evicts:
        is_crowded = len(store.class_index.keys() | labels.names) > limits.classes
        classes = _Classes(store, schema) if is_crowded else None
    new_fields = {} if "features" in schema.evicts else _new_fields(store.counts, batch)
    if classes is None and not new_fields:
        return
    fields = set(store.names) if new_fields else set()
    for row in np.flatnonzero(labelled).tolist():
        label = labels.names[labels.codes[row]]
        names = [name for name in new_fields.get(row, ()) if name not in fields]
        if names and len(fields) + len(names) > limits.features:
            fault = limit_fault(limits, "features", "one more feature")
            surplus = names[max(limits.features - len(fields), 0)]
            _refuse(batch, row, fault._replace(field=surplus), refuse)
        elif classes is not None and not classes.add(label):
            _refuse(batch, row, class_fault(limits, label), refuse)
        else:
            fields.update(names)


def class_fault(limits: Limits, label: Hashable) -> Fault:
    return limit_fault(limits, "classes", f"label {quote(label)} is new")


class _Classes:
    """Follows the classes that a model would have, as a batch's labels are learnt."""

    def __init__(self, store: Store, schema: Schema) -> None:
        self._most, self._known = schema.limits.classes, set(store.class_index)
        self._evicts = "classes" in schema.evicts
        labels = list(store.class_index)
        self._seen_once = dict.fromkeys(labels[column] for column in store.classes_seen_once())

    def add(self, label: Hashable) -> bool:
        if label in self._known:
            self._seen_once.pop(label, None)
            return True
        if len(self._known) >= self._most:
            if not (self._evicts and self._seen_once):
                return False
            self._known.remove(oldest := next(iter(self._seen_once)))
            del self._seen_once[oldest]
        self._known.add(label)
        self._seen_once[label] = None
        return True


def _new_fields(counts: Counts, batch: Batch) -> dict[int, Sequence[Hashable]]:
    """For each row that has any, the fields that have no feature."""
    cells, by_row = cells_of_new_fields(counts, batch), dict[int, dict[Hashable, None]]()
    rows = np.searchsorted(batch.rows["stop"], cells, "right")
    for row, cell in zip(rows.tolist(), cells.tolist(), strict=True):
        by_row.setdefault(row, {})[interned_value(batch, batch.name[cell])] = None
    return {row: list(names) for row, names in by_row.items()}


def _refuse(batch: Batch, row: int, fault: Fault, refuse: Refuse) -> None:
    batch.rows["fault"][row], batch.rows["label"][row] = REFUSED, UNLABELLED
    refuse(row, fault)


def _described(fault: int, limits: Limits, batch: Batch, row: int, cell: int) -> Fault:
    value = quote(cell_value(batch, cell) if cell >= 0 else float(batch.rows["weight"][row]))
    described = {
        NOT_AN_OBJECT: Fault("not_an_object", "an event is an object of fields"),
        TOO_DEEP: limit_fault(limits, "depth", "nested too deeply"),
        TOO_MANY_FIELDS: limit_fault(limits, "fields", "too many fields"),
        BAD_NESTED_NAME: Fault(
            "bad_name", f"a nested name must be text of at most {LONGEST_NAME} bytes"
        ),
        _LONG_NAME: Fault("bad_name", f"its name is over {LONGEST_NAME} bytes"),
        _BAD_WEIGHT: Fault(
            "bad_weight", f"the weight must be from 0 to {limits.magnitude:g}, got {value}"
        ),
        _NOT_A_NUMBER: Fault("not_a_number", f"expected a number, got {value}"),
        _NOT_TEXT: Fault("not_text", f"expected text, got {value}"),
        _INFINITE: Fault("infinite", f"expected a finite number, got {value}"),
        _TOO_LARGE: limit_fault(limits, "magnitude", f"{value} is too large"),
        _NEGATIVE: Fault("negative_count", f"a count can't be negative, got {value}"),
    }[fault]
    return described._replace(field=interned_value(batch, batch.name[cell]) if cell >= 0 else None)
