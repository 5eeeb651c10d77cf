"""From a field's name to its features, and to the kind that is declared for it.

A field with no declared kind has a feature for each reading that its values have called for. One
with a declared kind has just that feature.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from streamnb.counts.index import ABSENT, find
from streamnb.counts.layout import DECLARED, PINNED, UNDECLARED, Counts
from streamnb.inputs import hashing
from streamnb.inputs.batch import (
    BOOLEAN,
    UNLABELLED,
    UNREAD,
    Array,
    Batch,
    Struct,
    cell_value,
    interned_value,
)
from streamnb.inputs.hashing import U
from streamnb.inputs.readings import CATEGORICAL, KINDS, NUMERIC, TEXT, WEEKDAY
from streamnb.jit.compiling import Kernel, inlined
from streamnb.limits import Limits

FIXED = 3
"""The `declared` of a name in a model that takes only one kind. Its features are DECLARED."""


@dataclass(frozen=True)
class Schema:
    """The kinds that a model was given, and its limits."""

    declared: Mapping[Hashable, str]
    """Kinds by name or glob."""
    fixed_kind: int | None
    """The kind of every undeclared field, in models that take only one."""
    limits: Limits
    evicts: Collection[str]
    """Of "classes" and "features", those whose limit is the default. Any other limit refuses."""

    def declared_kind(self, name: Hashable) -> int | None:
        kind = self.declared.get(name)
        if kind is None and isinstance(name, str):
            globs = (glob for glob in self.declared if isinstance(glob, str))
            kind = next((self.declared[glob] for glob in globs if fnmatchcase(name, glob)), None)
        return None if kind is None else KINDS.index(kind)


@inlined
def feature_key(name: U, reading: int) -> U:
    """A field's keys differ only in bits that the index ignores, so they lie side by side in it."""
    return name ^ U(reading << 1)


@inlined
def name_key(feature: Struct) -> U:
    """A feature's key, but the same for a field's numbers as for its categories."""
    return feature_key(feature.key, NUMERIC if feature.kind == NUMERIC else CATEGORICAL)


@inlined
def element_key(name: U, position: int) -> U:
    """Stands for the name of one element of an array of numbers."""
    return hashing.mix(name + U(position))


@inlined
def first_feature(counts: Counts, name: U) -> int:
    """Any of the field's features, or ABSENT. An array is known by its first element."""
    for reading in range(WEEKDAY + 2):
        key = feature_key(name, reading)
        if reading > WEEKDAY:
            key = feature_key(element_key(name, 1), NUMERIC)
        row = find(counts.feature_index, counts.features, key)
        if row != ABSENT:
            return row
    return ABSENT


@inlined
def resolve(counts: Counts, name: Struct, as_text: bool) -> None:
    """Set an interned name's `declared`, and with it the `kind` that its values must have."""
    if name.declared != UNREAD:
        return
    state, name.declared = counts.state[0], UNDECLARED
    if state.has_declared:
        row = first_feature(counts, name.key)
        if row != ABSENT:
            name.declared, name.kind = counts.features[row].declared, counts.features[row].kind
            return
    if state.fixed_kind != ABSENT:
        name.declared, name.kind = FIXED, TEXT if state.pooled and as_text else state.fixed_kind


@Kernel
def _mark_new_names(counts: Counts, batch: Batch, is_new: Array) -> None:
    """Marks the cells whose field has no feature. A token's count needs none."""
    pooled = counts.state[0].pooled
    for index in range(len(batch.rows)):
        for cell in range(batch.rows[index].start, batch.rows[index].stop):
            name, number = batch.interned[U(batch.name[cell])], batch.number[cell]
            has_number = number == number
            if (has_number and pooled) or not (has_number or batch.content[cell] >= 0):
                continue
            if name.reading == UNREAD:  # a name has no other use for it
                name.reading = first_feature(counts, name.key) == ABSENT
            is_new[cell] = name.reading


@Kernel
def knows_any_field(counts: Counts, batch: Batch) -> bool:
    for cell in range(len(batch.unseen)):
        if first_feature(counts, batch.interned[batch.name[cell]].key) != ABSENT:
            return True
    return False


def cells_of_new_fields(counts: Counts, batch: Batch) -> Array:
    is_new = np.zeros(len(batch.unseen), np.bool_)
    _mark_new_names.call(counts, batch, is_new)
    return np.flatnonzero(is_new)


def declare_new_fields(
    counts: Counts, schema: Schema, batch: Batch, categorical: Collection[Hashable], pin: bool
) -> None:
    """Tell kernels the kinds of the batch's fields that have no feature yet.

    `categorical` names columns whose type says that they are. With `pin`, each other field keeps
    the kind of its first labelled value, as it did for the writers of version 1 lessons.
    """
    may_choose = schema.fixed_kind is None
    if not (schema.declared or (may_choose and (categorical or pin))):
        return
    cells = cells_of_new_fields(counts, batch)
    names, interned = batch.name[cells], batch.interned
    _, firsts, which = np.unique(interned["key"][names], return_index=True, return_inverse=True)
    kinds, strengths = np.zeros(len(firsts), int), np.full(len(firsts), UNREAD)
    pinned = _first_kinds(batch, cells, which) if pin and may_choose else {}
    for index, first in enumerate(firsts.tolist()):
        name = interned_value(batch, names[first])
        if (kind := schema.declared_kind(name)) is not None:
            kinds[index], strengths[index] = kind, DECLARED
        elif may_choose and (name in categorical or index in pinned):
            kinds[index], strengths[index] = pinned.get(index, CATEGORICAL), PINNED
    interned["kind"][names], interned["declared"][names] = kinds[which], strengths[which]


def _first_kinds(batch: Batch, cells: Array, fields: Array) -> dict[int, int]:
    kinds: dict[int, int] = {}
    rows = batch.rows[np.searchsorted(batch.rows["stop"], cells, "right")]
    teaches = (rows["label"] != UNLABELLED) & (rows["weight"] > 0)
    for cell, field in zip(cells[teaches].tolist(), fields[teaches].tolist(), strict=True):
        if field not in kinds and cell_value(batch, cell) not in ("", "?", "n/a", "N/A"):
            is_number = batch.content[cell] != BOOLEAN and not np.isnan(batch.number[cell])
            kinds[field] = NUMERIC if is_number else CATEGORICAL
    return kinds
