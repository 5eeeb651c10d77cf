"""Adds a term for each number's bin and each cross's cell, and marks which terms give evidence."""

import math

import numpy as np

from streamnb.counts.fields import name_key
from streamnb.counts.index import ABSENT, find
from streamnb.counts.layout import DERIVED, Counts, is_identifier
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.inputs import hashing
from streamnb.inputs.batch import Struct
from streamnb.inputs.hashing import U
from streamnb.inputs.readings import CODE, TEXT
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import bins, codes, crosses, tuning
from streamnb.models.adaptive.arithmetic import FOR_WEAK_CODES, uniform
from streamnb.models.adaptive.records import FIRST_FEATURE, FIRST_SLOT, FIRST_TRIAL, MUTE, SLOTS

_CODE_SHIFT = U(16)
"""A code is a key cut short, so that a float holds it exactly, even with a bin's number added."""


@inlined
def derive(counts: Counts, scratch: Scratch, first: int) -> bool:
    cursor, work = scratch.cursor[0], scratch.work
    terms, gathered, event = scratch.terms[first:], cursor.term - first, work.event[0]
    if 2 * gathered + SLOTS > len(terms):
        return False
    gathered = codes.thin_out(counts, terms[:gathered], work.codes, cursor)
    event.serial += 1
    event.n_classes, event.n_gathered, event.n_features = counts.state[0].n_classes, gathered, 0
    size, minority = gathered, codes.outside_largest_class(work.classes.slow, event.n_classes)
    skips_weak_codes = uniform(counts.state[0].n_learnt, FOR_WEAK_CODES) >= tuning.CODE_SAMPLED
    for index in range(gathered):
        term = terms[index]
        feature, source = counts.features[U(term.feature)], U(FIRST_FEATURE + term.feature)
        visit = work.visits[source]
        visit.on_probation = term.reading == CODE and codes.is_on_probation(work.codes[source])
        _visit(feature, term, index, visit, event)
        if term.value == NUMBER:
            key = _bin(feature, term, work.scales[source], visit)
            _start(terms[U(size)], term, key, term.source)
            size += 1
        elif codes.replaces_bin(terms, index, work.codes):
            terms[U(size - 1)].source = MUTE
        elif (
            visit.on_probation
            and skips_weak_codes
            and codes.is_weak(work.codes[source], feature, minority)
        ):
            term.source = MUTE
    for slot in range(FIRST_SLOT, FIRST_TRIAL):
        key = crosses.cell_key(work.crosses[slot], work.visits, event.serial)
        if key != crosses.NO_KEY:
            leader = terms[crosses.member(work.crosses[slot], 0, work.visits).term]
            _start(terms[U(size)], leader, key, slot)
            size += 1
    for index in range(gathered, size):
        term = terms[U(index)]
        term.value = find(counts.value_index, counts.values, term.key)
        if term.value == ABSENT:
            term.source = MUTE
            cursor.new_values += 1
    cursor.term = first + size
    return True


@inlined
def _visit(feature: Struct, term: Struct, index: int, visit: Struct, event: Struct) -> None:
    """A term is mute if it was never seen or is an identifier. Only a lone value is crossed."""
    is_known = feature.arrivals > 0 if term.value == NUMBER else term.value >= 0
    gives_evidence = is_known and not is_identifier(feature)
    term.source = FIRST_FEATURE + term.feature if gives_evidence else MUTE
    gives_evidence &= not visit.on_probation
    is_lone = visit.appeared != event.serial and feature.kind != TEXT
    can_cross = gives_evidence and is_lone
    visit.appeared, visit.could_be_crossed = event.serial, event.serial if can_cross else 0
    visit.term, visit.position, visit.code = index, 0.0, np.int64(term.key >> _CODE_SHIFT)
    visit.for_forest = term.amount if term.value == NUMBER else visit.code
    if not is_lone or term.reading == CODE or is_identifier(feature):
        visit.for_forest = math.nan
    if gives_evidence and visit.gave_evidence != event.serial:
        visit.gave_evidence = event.serial
        event.n_features += 1


@inlined
def _bin(feature: Struct, term: Struct, scale: Struct, visit: Struct) -> U:
    """The key of a number's bin."""
    code = hashing.mix(name_key(feature) ^ np.float64(scale.epoch).view(np.uint64))
    visit.position, visit.code = bins.position(scale, term.amount), np.int64(code >> _CODE_SHIFT)
    return hashing.mix(code + U(np.int64(np.floor(visit.position * tuning.BINS_PER_UNIT + 0.5))))


@inlined
def _start(term: Struct, parent: Struct, key: U, source: int) -> None:
    term.key, term.source, term.feature, term.cell = key, source, parent.feature, parent.cell
    term.reading = parent.reading
    term.tag, term.start, term.size, term.amount = DERIVED, 0, 0, 1.0
