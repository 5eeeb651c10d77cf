"""Turns a row's cells into terms, the units of evidence, and enters new values in the store."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.counts.index import ABSENT, find, slot_of
from streamnb.counts.layout import DERIVED, NUMERIC, POOL, PROSE, Counts
from streamnb.inputs import hashing, tokens
from streamnb.inputs.batch import BOOLEAN, TEXT, Array, Batch, Struct
from streamnb.inputs.hashing import TEXT_BIT, U
from streamnb.inputs.unpacking import copy_bytes
from streamnb.jit.compiling import Kernel, inlined

NUMBER = -2
"""The `value` of a term that is a number. Any other term has a row in `values`, or is ABSENT."""

TERM = np.dtype(
    [("key", "u8"), ("amount", "f8"), ("share", "f8"), ("cell", "i8"), ("start", "i8")]
    + [(name, "i4") for name in ("feature", "value", "size", "tag")]
    + [("source", "i8")]  # for the model's own use
)
CURSOR = np.dtype(
    [(name, "i8") for name in ("term", "text", "new_values", "new_bytes", "winner", "rival")]
    + [(name, "i8") for name in ("row", "scored_from", "stop", "wanted", "explaining", "favoured")]
)


class Scratch(NamedTuple):
    """Working space. Nothing in it is part of the model."""

    cursor: Array
    terms: Array
    text: Array
    """The spellings of the terms that are new or explained."""
    folds: Array
    tally: Array
    work: Array
    """For the model's own use."""


@inlined
def value_key(feature: Struct, key: U) -> U:
    return key ^ (feature.key * U(0x9E3779B97F4A7C15) << U(1))  # type: ignore[no-any-return]


@inlined
def gather(counts: Counts, batch: Batch, row: Struct, scratch: Scratch) -> bool:
    """Append the row's terms, or return False if the scratch is too small."""
    cursor, pooled = scratch.cursor[0], counts.state[0].pooled
    cursor.new_values = cursor.new_bytes = 0
    if cursor.term + row.stop - row.start > len(scratch.terms):
        return False
    for index in range(row.start, row.stop):
        cell = U(index)
        word, number = batch.word[cell], batch.number[cell]
        feature = batch.atoms[U(batch.name[cell])].feature
        is_count = pooled and not math.isnan(number)
        missing = word < 0 and math.isnan(number)
        if missing or (feature == ABSENT and not is_count):
            batch.unseen[cell] = not missing
        elif not is_count and counts.features[U(feature)].kind == NUMERIC:
            batch.unseen[cell] = counts.features[U(feature)].arrivals == 0
            if not math.isnan(number):
                term = scratch.terms[U(cursor.term)]
                term.cell, term.feature, term.value, term.amount = index, feature, NUMBER, number
                cursor.term += 1
        elif not _gather_values(counts, batch, index, row.stop, is_count, scratch):
            return False
    return True


@inlined
def _gather_values(
    counts: Counts, batch: Batch, cell: int, stop: int, is_count: bool, scratch: Scratch
) -> bool:
    cursor, number = scratch.cursor[0], batch.number[U(cell)]
    word = batch.name[U(cell)] if is_count else batch.word[U(cell)]
    atom, feature = batch.atoms[U(max(word, 0))], batch.atoms[U(batch.name[U(cell)])].feature
    size = atom.size if word >= 0 else 8
    is_prose = not is_count and counts.features[U(feature)].kind == PROSE
    is_prose = is_prose and word >= 0 and atom.tag == TEXT
    if cursor.text + 2 * size + hashing.PADDING > len(scratch.text):
        return False
    first, known = cursor.term, False
    if is_prose:
        if first + size + stop - cell > len(scratch.terms):
            return False
        _gather_tokens(batch.text, atom, scratch)
    else:
        term = scratch.terms[U(first)]
        term.start, term.size, term.tag = cursor.text, size, atom.tag if word >= 0 else word
        if word >= 0:
            term.key = atom.key
        else:
            term.key = (
                hashing.boolean_key(number) if word == BOOLEAN else hashing.number_key(number)
            )
        cursor.term += 1
    for index in range(first, cursor.term):
        term = scratch.terms[U(index)]
        term.cell, term.amount = cell, number if is_count else 1.0
        term.feature = POOL if counts.state[0].pooled else feature
        term.key = value_key(counts.features[U(term.feature)], term.key)
        known |= look_up(counts, term, batch.as_text, cursor)
    if not is_prose and (cursor.explaining or not known):
        if word >= 0:
            copy_bytes(batch.text, atom.start, scratch.text, cursor.text, size)
        else:
            for byte in range(8):
                scratch.text[cursor.text + byte] = np.float64(number).view(np.uint64) >> U(8 * byte)
        cursor.text += size
    batch.unseen[U(cell)] = cursor.term > first and not known
    return True


@inlined
def look_up(counts: Counts, term: Struct, as_text: bool, cursor: Struct) -> bool:
    """Find the term's value. A number and its text are one value if either came from an event."""
    if as_text:
        term.key |= TEXT_BIT
    term.value = find(counts.value_index, counts.values, term.key)
    if term.value == ABSENT and (as_text or not term.key & TEXT_BIT):
        twin = find(counts.value_index, counts.values, term.key ^ TEXT_BIT)
        term.value = twin if as_text or counts.values[max(twin, 0)].as_text else ABSENT
    if term.value == ABSENT:
        cursor.new_values += 1
        cursor.new_bytes += term.size
    return bool(term.value != ABSENT)


@inlined
def _gather_tokens(text: Array, atom: Struct, scratch: Scratch) -> None:
    cursor, terms = scratch.cursor[0], scratch.terms
    first, at, stop, end = cursor.term, atom.start, atom.start + atom.size, cursor.text
    previous, after, start = tokens.BREAK, first, end
    while at < stop:
        kind, point, at = tokens.read_character(scratch.folds, text, at)
        if kind == tokens.DROPPED:
            continue
        if kind != tokens.BREAK:
            here, end = end, tokens.write_character(point, scratch.text, end)
            if not kind == previous == tokens.LETTER:
                if kind == previous == tokens.UNSPACED:
                    terms[U(after)].start, terms[U(after)].size = start, end - start
                    after += 1
                terms[U(after)].start = start = here
                after += 1
            terms[U(after - 1)].size = end - start
        previous = kind
    cursor.term = after
    cursor.text = end
    for index in range(first, cursor.term):
        term = terms[U(index)]
        term.tag, term.key = TEXT, hashing.text_key(scratch.text, term.start, term.size)


@inlined
def enter_values(counts: Counts, terms: Array, text: Array, as_text: bool) -> None:
    """Give each new value a row. There must be room."""
    state = counts.state[0]
    for index in range(len(terms)):
        term = terms[index]
        if term.value != ABSENT:
            continue
        slot = slot_of(counts.value_index, counts.values, term.key)
        if counts.value_index[slot] == ABSENT:
            counts.value_index[slot] = state.n_values
            value = counts.values[state.n_values]
            value.key, value.stamp, value.feature = term.key, 0, term.feature
            value.start, value.size, value.tag = state.n_spelled, term.size, term.tag
            value.as_text = as_text
            copy_bytes(text, term.start, counts.spellings, state.n_spelled, term.size)
            state.n_values += 1
            state.n_spelled += term.size
            counts.features[term.feature].distinct += term.tag != DERIVED
        term.value = counts.value_index[slot]


@Kernel
def enter_row(counts: Counts, batch: Batch, scratch: Scratch) -> None:
    gather(counts, batch, batch.rows[0], scratch)
    enter_values(counts, scratch.terms[: scratch.cursor[0].term], scratch.text, batch.as_text)


@Kernel
def key_spellings(counts: Counts, spellings: Array, out: Array) -> None:
    for row in range(len(out)):
        value = counts.values[row]
        if value.tag == TEXT:
            key = hashing.text_key(
                spellings, hashing.signed(value.start), hashing.signed(value.size)
            )
            out[row] = value_key(counts.features[value.feature], key)
