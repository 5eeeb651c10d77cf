"""Checks a batch against the model's kinds and limits, row by row, before anything is learnt."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from streamnb.counts.index import ABSENT, find
from streamnb.counts.layout import CATEGORICAL, KINDS, NUMERIC, TEXT, Counts
from streamnb.counts.store import Store
from streamnb.errors import Fault, Refuse, quote
from streamnb.inputs import hashing
from streamnb.inputs.batch import (
    BAD_NESTED_NAME,
    BOOLEAN,
    FIRST_NEW,
    FLOAT,
    NOT_AN_OBJECT,
    REFUSED,
    STRING,
    TOO_DEEP,
    TOO_MANY_FIELDS,
    UNLABELLED,
    Batch,
    cell_value,
    interned_value,
)
from streamnb.jit.compiling import Kernel, inlined
from streamnb.limits import LONGEST_NAME, Limits, limit_fault

# Why `validate_rows` stopped, besides a row's own fault.
DONE, _NEWS, _BAD_WEIGHT, _NOT_A_NUMBER, _NOT_TEXT, _INFINITE, _TOO_LARGE, _NEGATIVE = range(10, 18)

_BLANKS = ("", "?", "n/a", "N/A")


@inlined
def validate_rows(counts: Counts, batch: Batch, first: int, stop: int) -> tuple[int, int, int]:
    """Find each cell's feature. Stops at a row that needs Python: returns why, the row and cell."""
    state = counts.state[0]
    for index in range(first, stop):
        row = batch.rows[index]
        if row.fault:
            return row.fault, index, -1
        if not 0 <= row.weight <= state.magnitude:
            return _BAD_WEIGHT, index, -1
        if row.weight == 0:
            row.label = UNLABELLED
        learning, has_news = row.label != UNLABELLED, row.label <= FIRST_NEW
        for cell in range(row.start, row.stop):
            verdict = _validate_cell(counts, batch, hashing.U(cell), learning)
            if verdict == _NEWS:
                has_news |= learning
            elif verdict != DONE:
                return verdict, index, cell
        if has_news:
            return _NEWS, index, -1
    return DONE, stop, -1


@inlined
def _validate_cell(counts: Counts, batch: Batch, cell: hashing.U, learning: bool) -> int:
    state, content, number = counts.state[0], batch.content[cell], batch.number[cell]
    if math.isinf(number):
        return _INFINITE
    if content < 0 and math.isnan(number):
        return DONE
    if state.pooled and not math.isnan(number):
        too_large = abs(number) > state.magnitude
        return _TOO_LARGE if too_large else _NEGATIVE if number < state.lowest_count else DONE
    name = batch.interned[hashing.U(batch.name[cell])]
    if name.feature == ABSENT:
        name.feature = find(counts.feature_index, counts.features, name.key)
        if name.feature == ABSENT:
            return _NEWS
    feature = counts.features[hashing.U(name.feature)]
    is_text = content >= 0 and batch.interned[content].tag == STRING
    if feature.kind == NUMERIC:
        if is_text and batch.as_text:
            string = batch.interned[content]
            number = batch.number[cell] = hashing.read_numeral(
                batch.text, string.start, string.size
            )[0]
        if not math.isfinite(number) or (content == BOOLEAN and not feature.declared):
            return _NOT_A_NUMBER
        return _TOO_LARGE if learning and abs(number) > state.magnitude else DONE
    return _NOT_TEXT if feature.kind == TEXT and not (is_text or batch.as_text) else DONE


_validate_rows = Kernel(
    lambda counts, batch, first, stop: validate_rows(counts, batch, first, stop)
)


@dataclass(frozen=True)
class Schema:
    """How a model settles the kind of a feature that it hasn't met."""

    declared: Mapping[Hashable, str]
    """Kinds by name or glob."""
    fixed_kind: int | None
    """The kind of every undeclared feature, in models that take only one."""
    limits: Limits

    def declared_kind(self, name: Hashable) -> int | None:
        kind = self.declared.get(name)
        if kind is None and isinstance(name, str):
            globs = (glob for glob in self.declared if isinstance(glob, str))
            kind = next((self.declared[glob] for glob in globs if fnmatchcase(name, glob)), None)
        return None if kind is None else KINDS.index(kind)


@dataclass
class Validator:
    """Admits one batch, adding the features and classes that its labelled rows bring."""

    store: Store
    schema: Schema
    batch: Batch
    new_labels: Sequence[Hashable]
    refuse: Refuse
    lenient: bool = False
    """Whether a refused field counts as missing, where otherwise its row is refused."""

    def validate(self, first: int, stop: int) -> None:
        batch, row, started, n_features = self.batch, first, -1, 0
        while row < stop:
            verdict, row, cell = _validate_rows.call(self.store.counts, self.batch, row, stop)
            if verdict == DONE:
                return
            if row != started:
                started, n_features = row, len(self.store.names)
            reason, cell = (
                self._add_news(row) if verdict == _NEWS else self._why(verdict, row, cell)
            )
            if not reason:
                continue
            if cell >= 0 and self._is_blank(cell):
                batch.content[cell] = FLOAT
                continue
            if cell >= 0:
                reason = reason._replace(field=interned_value(batch, batch.name[cell]))
            if self.lenient and cell >= 0:
                self.batch.content[cell], self.batch.number[cell] = FLOAT, math.nan
                self.refuse(row, reason)
                continue
            self._take_back(n_features)
            self.batch.rows[row]["fault"], self.batch.rows[row]["label"] = REFUSED, UNLABELLED
            self.refuse(row, reason)
            row += 1

    def _is_blank(self, cell: int) -> bool:
        """Whether an event's value only says that it is missing."""
        return self.batch.as_text and cell_value(self.batch, cell) in _BLANKS

    def _take_back(self, n_features: int) -> None:
        if len(self.store.names) > n_features:
            self.store.drop_features(n_features)
            features = self.batch.interned["feature"]
            features[features >= n_features] = ABSENT

    def _add_news(self, row: int) -> tuple[Fault | None, int]:
        """Add the row's new features or, once they have passed inspection, its new class."""
        batch, store = self.batch, self.store
        start, stop, _, label, _ = batch.rows[row].item()
        numbered = ~np.isnan(batch.number[start:stop])
        present = ~numbered & (batch.content[start:stop] >= 0) | numbered & ~store.state["pooled"]
        unknown = present & (batch.interned["feature"][batch.name[start:stop]] == ABSENT)
        for cell in (start + np.flatnonzero(unknown)).tolist():
            if reason := self._add_feature(cell):
                return reason, cell
        return (None if unknown.any() else self._add_class(row, label)), -1

    def _add_feature(self, cell: int) -> Fault | None:
        batch, store, schema = self.batch, self.store, self.schema
        name, string = interned_value(batch, batch.name[cell]), batch.interned[batch.name[cell]]
        if name in store.names:  # a bag's second value, or 1.0 for the name 1
            string["feature"] = store.names[name]
            return None
        if string["size"] > LONGEST_NAME:
            return Fault("bad_name", f"its name is over {LONGEST_NAME} bytes")
        if len(store.names) >= schema.limits.features:
            return limit_fault(schema.limits, "features", "one more feature")
        kind = schema.declared_kind(name)
        if kind is None:
            kind = TEXT if store.state["pooled"] and batch.as_text else schema.fixed_kind
        if kind is None and self._is_blank(cell):
            return Fault("blank", "it can't settle a kind")
        is_number = batch.content[cell] != BOOLEAN and not math.isnan(batch.number[cell])
        inferred = NUMERIC if is_number else CATEGORICAL
        store.add_features(
            [name], string["key"], inferred if kind is None else kind, kind is not None
        )
        return None

    def _add_class(self, row: int, code: int) -> Fault | None:
        label = self.new_labels[FIRST_NEW - code]
        if label not in self.store.class_index:
            if len(self.store.class_index) >= self.schema.limits.classes:
                return limit_fault(self.schema.limits, "classes", f"label {quote(label)} is new")
            self.store.add_classes([label])
        labels = self.batch.rows["label"][row:]
        labels[labels == code] = self.store.class_index[label]
        return None

    def _why(self, verdict: int, row: int, cell: int) -> tuple[Fault, int]:
        limits = self.schema.limits
        value = quote(cell_value(self.batch, cell) if cell >= 0 else self.batch.rows[row].item()[2])
        reasons = {
            NOT_AN_OBJECT: Fault("not_an_object", "an event is an object of fields"),
            TOO_DEEP: limit_fault(limits, "depth", "nested too deeply"),
            TOO_MANY_FIELDS: limit_fault(limits, "fields", "too many fields"),
            BAD_NESTED_NAME: Fault(
                "bad_name", f"a nested name must be text of at most {LONGEST_NAME} bytes"
            ),
            _BAD_WEIGHT: Fault(
                "bad_weight", f"the weight must be from 0 to {limits.magnitude:g}, got {value}"
            ),
            _NOT_A_NUMBER: Fault("not_a_number", f"expected a number, got {value}"),
            _NOT_TEXT: Fault("not_text", f"expected text, got {value}"),
            _INFINITE: Fault("infinite", f"expected a finite number, got {value}"),
            _TOO_LARGE: limit_fault(limits, "magnitude", f"{value} is too large"),
            _NEGATIVE: Fault("negative_count", f"a count can't be negative, got {value}"),
        }
        return reasons[verdict], cell
