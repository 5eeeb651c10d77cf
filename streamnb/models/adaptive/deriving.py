"""Adds a term for each number's bin and each tuple's cell, and marks which terms give evidence."""

import numpy as np

from streamnb.counts.index import ABSENT, find
from streamnb.counts.layout import DERIVED, PROSE, Counts, is_identifier
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.inputs import hashing
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import bins, tuning, tuples
from streamnb.models.adaptive import layout as at

_CODE_SHIFT = U(16)
"""A code is a key cut short, so that a float holds it exactly, even with a bin's number added."""


@inlined
def derive_terms(counts: Counts, scratch: Scratch, first: int) -> bool:
    """Extend the terms from `first` on, or return False if the scratch is too small."""
    cursor, work = scratch.cursor[0], scratch.work
    terms, gathered = scratch.terms[first:], cursor.term - first
    if 2 * gathered + at.SLOTS > len(terms):
        return False
    work[at.SERIAL] += 1
    work[at.N_GATHERED], work[at.N_FEATURES] = gathered, 0
    size = gathered
    for index in range(gathered):
        term = terms[index]
        _visit(counts, term, index, work)
        if term.value == NUMBER:
            _bin(counts, term, terms[U(size)], work)
            size += 1
    for slot in range(at.FIRST_SLOT, at.FIRST_TRIAL):
        key = tuples.cell_key(counts.own[slot], work)
        if key != tuples.NO_KEY:
            leader = terms[int(work[tuples.member(counts.own[slot], 0, work) + U(at.TERM)])]
            _start(terms[U(size)], leader, key, slot)
            size += 1
    for index in range(gathered, size):
        term = terms[U(index)]
        term.value = find(counts.value_index, counts.values, term.key)
        if term.value == ABSENT:
            term.source = at.MUTE
            cursor.new_values += 1
    cursor.term = first + size
    return True


@inlined
def _visit(counts: Counts, term: Struct, index: int, work: Array) -> None:
    """A term is mute if it was never seen or is an identifier. Only a lone value joins tuples."""
    feature, source = counts.features[U(term.feature)], at.FIRST_FEATURE + term.feature
    row, serial = work[U(source * at.WORK_COLUMNS) :], work[at.SERIAL]
    known = feature.arrivals > 0 if term.value == NUMBER else term.value >= 0
    speaks = known and not is_identifier(feature)
    term.source = source if speaks else at.MUTE
    can_join = speaks and row[at.VISIT] != serial and feature.kind != PROSE
    row[at.VISIT], row[at.CAN_JOIN] = serial, serial if can_join else 0.0
    row[at.TERM], row[at.POSITION] = index, 0.0
    row[at.CODE] = np.int64(term.key >> _CODE_SHIFT)
    if speaks and row[at.SPEAKS] != serial:
        row[at.SPEAKS] = serial
        work[at.N_FEATURES] += 1


@inlined
def _bin(counts: Counts, number: Struct, term: Struct, work: Array) -> None:
    source = at.FIRST_FEATURE + number.feature
    own, row = counts.own[U(source)], work[U(source * at.WORK_COLUMNS) :]
    position = row[at.POSITION] = bins.squeezed(bins.in_scales(own, number.amount))
    epoch = np.float64(own[at.EPOCH]).view(np.uint64)
    code = hashing.mix(counts.features[U(number.feature)].key ^ epoch)
    row[at.CODE] = np.int64(code >> _CODE_SHIFT)
    place = np.int64(np.floor(position * tuning.BINS_PER_UNIT + 0.5))
    _start(term, number, hashing.mix(code + U(place)), number.source)


@inlined
def _start(term: Struct, parent: Struct, key: U, source: int) -> None:
    term.key, term.source, term.feature, term.cell = key, source, parent.feature, parent.cell
    term.tag, term.start, term.size, term.amount = DERIVED, 0, 0, 1.0
