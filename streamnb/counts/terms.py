"""Turns a row's cells into terms, the units of evidence, and enters new values in the store."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.index import ABSENT, find, slot_of
from streamnb.counts.layout import DERIVED, NUMERIC, POOL, TEXT, Counts
from streamnb.inputs import hashing, tokens
from streamnb.inputs.batch import BOOLEAN, STRING, Array, Batch, Struct
from streamnb.inputs.hashing import TEXT_BIT, U
from streamnb.inputs.unpacking import copy_bytes
from streamnb.jit.compiling import Kernel, inlined
from streamnb.jit.records import record

NUMBER = -2
"""The `value` of a term that is a number. Any other term has a row in `values`, or is ABSENT."""

TERM = record(
    key="u8",
    amount="f8",  # the number, or how many times the value occurs
    share="f8",  # its part of the log-odds, when explaining
    cell="i8",
    start="i8",  # with `size` and `tag`: its bytes in `Scratch.text`
    feature="i4",
    value="i4",
    size="i4",
    tag="i4",
    source="i8",  # for the model's own use
)
CURSOR = record(
    # The rows to run, the first of them to answer, and what to answer with.
    row="i8",
    stop="i8",
    scored_from="i8",
    wanted="i8",
    # How much of the scratch is in use, and what the row in hand would add to the store.
    term="i8",
    text="i8",
    new_values="i8",
    new_bytes="i8",
    # While explaining, `winner` and `rival` are the classes compared. Otherwise `rival` is -1.
    explaining="i8",
    favoured="i8",
    prior_term="i8",
    winner="i8",
    rival="i8",
)


class Scratch(NamedTuple):
    """Working space. Nothing in it is part of the model."""

    cursor: Array
    terms: Array
    text: Array
    """The bytes of the terms that are new or explained."""
    folds: Array
    """The tokeniser's table."""
    scores: Array
    work: Any
    """What `ModelSpec.workspace` made."""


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
        content, number = batch.content[cell], batch.number[cell]
        feature = batch.interned[U(batch.name[cell])].feature
        is_count = pooled and not math.isnan(number)
        missing = content < 0 and math.isnan(number)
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
    content = batch.name[U(cell)] if is_count else batch.content[U(cell)]
    string, feature = (
        batch.interned[U(max(content, 0))],
        batch.interned[U(batch.name[U(cell)])].feature,
    )
    size = string.size if content >= 0 else 8
    is_text = not is_count and counts.features[U(feature)].kind == TEXT
    is_text = is_text and content >= 0 and string.tag == STRING
    if cursor.text + 2 * size + hashing.PADDING > len(scratch.text):
        return False
    first, known = cursor.term, False
    if is_text:
        if first + size + stop - cell > len(scratch.terms):
            return False
        _gather_tokens(batch.text, string, scratch)
    else:
        term = scratch.terms[U(first)]
        term.start, term.size, term.tag = cursor.text, size, string.tag if content >= 0 else content
        if content >= 0:
            term.key = string.key
        else:
            term.key = (
                hashing.boolean_key(number) if content == BOOLEAN else hashing.number_key(number)
            )
        cursor.term += 1
    for index in range(first, cursor.term):
        term = scratch.terms[U(index)]
        term.cell, term.amount = cell, number if is_count else 1.0
        term.feature = POOL if counts.state[0].pooled else feature
        term.key = value_key(counts.features[U(term.feature)], term.key)
        known |= look_up(counts, term, batch.as_text, cursor)
    if not is_text and (cursor.explaining or not known):
        if content >= 0:
            copy_bytes(batch.text, string.start, scratch.text, cursor.text, size)
        else:
            for byte in range(8):
                scratch.text[cursor.text + byte] = np.uint8(
                    np.float64(number).view(np.uint64) >> U(8 * byte)
                )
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
def _gather_tokens(text: Array, string: Struct, scratch: Scratch) -> None:
    cursor, terms = scratch.cursor[0], scratch.terms
    first, at, stop, end = cursor.term, string.start, string.start + string.size, cursor.text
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
        term.tag, term.key = STRING, hashing.text_key(scratch.text, term.start, term.size)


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
            value.start, value.size, value.tag = state.n_bytes, term.size, term.tag
            value.as_text = as_text
            copy_bytes(text, term.start, counts.value_bytes, state.n_bytes, term.size)
            state.n_values += 1
            state.n_bytes += term.size
            counts.features[term.feature].distinct += term.tag != DERIVED
        term.value = counts.value_index[slot]


def enter_names(counts: Counts, batch: Batch) -> Array:
    """Give the tokens of a batch's one row their rows in `values`, with no count."""
    terms = np.empty(len(batch.interned), TERM)
    text = np.empty(2 * int(batch.interned["size"].sum()) + 64, np.uint8)
    unused = np.zeros(0, np.uint32)
    _enter_row.call(counts, batch, Scratch(np.zeros(1, CURSOR), terms, text, unused, unused, 0))
    return terms["value"]


@Kernel
def _enter_row(counts: Counts, batch: Batch, scratch: Scratch) -> None:
    gather(counts, batch, batch.rows[0], scratch)
    enter_values(counts, scratch.terms[: scratch.cursor[0].term], scratch.text, batch.as_text)
