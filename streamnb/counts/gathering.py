"""Turns a row's cells into terms: one or more for each reading of each value."""

import math
import sys

import numpy as np

from streamnb.counts.fields import element_key, feature_key, resolve
from streamnb.counts.index import ABSENT, find
from streamnb.counts.layout import PINNED, POOL, Counts
from streamnb.counts.terms import NUMBER, Scratch, look_up, value_key
from streamnb.inputs import hashing, tokens
from streamnb.inputs.batch import BOOLEAN, INTEGER, STRING, UNLABELLED, Array, Batch, Struct
from streamnb.inputs.hashing import U, signed
from streamnb.inputs.readings import (
    BLANK,
    CATEGORICAL,
    CODE,
    HOUR,
    NUMERIC,
    TEXT,
    WEEKDAY,
    has_parts,
    hour_of,
    quantity_of,
    read_string,
    unix_seconds,
    weekday_of,
)
from streamnb.inputs.unpacking import copy_bytes
from streamnb.jit.compiling import inlined
from streamnb.limits import LARGEST_MAGNITUDE, LONGEST_NAME

_MOST_READINGS, _MANY_PHRASES = 4, 200
_EXACT, _FINITE = 2.0**53, sys.float_info.max


@inlined
def gather(counts: Counts, batch: Batch, row: Struct, scratch: Scratch) -> bool:
    """Append the row's terms, or return False if the scratch is too small.

    A value that doesn't fit its field is missing, and sets the cursor's `is_doubtful`.
    """
    cursor, state = scratch.cursor[0], counts.state[0]
    cursor.n_requests = cursor.new_values = cursor.new_bytes = cursor.is_doubtful = 0
    largest = state.magnitude if row.label != UNLABELLED else _FINITE
    for index in range(row.start, row.stop):
        cell = U(index)
        content, number = signed(batch.content[cell]), batch.number[cell]
        if content < 0 and math.isnan(number):
            continue
        if max(cursor.term, cursor.n_requests) + _MOST_READINGS > len(scratch.terms):
            return False
        name, is_count = batch.interned[U(batch.name[cell])], state.pooled and number == number
        if is_count:
            first, readings = CATEGORICAL, int(state.lowest_count <= number <= state.magnitude)
        else:
            resolve(counts, name, batch.as_text)
            if name.declared and name.kind != CATEGORICAL:
                is_string = content >= 0 and batch.interned[U(content)].tag == STRING
                if is_string != (name.kind == TEXT):
                    cursor.is_doubtful = True
            first, readings, number = _readings(state, batch, name, content, number, largest)
        if not readings:
            cursor.is_doubtful = True
        batch.unseen[cell], reading, wants_tokens = False, first, False
        while readings:
            feature, is_known = POOL, False
            if not is_count:
                is_hint = reading == TEXT and first != TEXT and not wants_tokens
                feature = _feature_for(counts, batch, index, reading, is_hint, scratch)
            if feature != ABSENT and reading == NUMERIC:
                term, is_known = (
                    scratch.terms[U(cursor.term)],
                    counts.features[U(feature)].arrivals > 0,
                )
                term.cell, term.feature, term.reading = index, feature, NUMERIC
                term.value, term.amount = NUMBER, number
                cursor.term += 1
            elif feature != ABSENT:
                found = _gather_values(counts, batch, index, feature, reading, number, scratch)
                if found < 0:
                    return False
                is_known = found > 0
                if reading == CATEGORICAL and not is_known:
                    wants_tokens = _wants_tokens(counts, batch, feature, content)
                    readings |= 1 << TEXT if wants_tokens else 0
            if reading == first:
                batch.unseen[cell] = not is_known
            readings &= ~(1 << reading)
            while readings and not readings >> reading & 1:
                reading += 1
    return cursor.term <= len(scratch.terms)  # type: ignore[no-any-return]


@inlined
def _readings(
    state: Struct, batch: Batch, name: Struct, content: int, number: float, largest: float
) -> tuple[int, int, float]:
    """A value's main reading, a bit for each of its readings, and its number. 0 bits is missing."""
    reading = NUMERIC if content != BOOLEAN else CATEGORICAL
    if name.declared and name.kind != NUMERIC:
        return signed(name.kind), 0 if math.isinf(number) else 1 << name.kind, number
    if math.isnan(number):
        string = batch.interned[U(content)]
        read_string(string, batch.text)
        reading, number = (
            signed(string.reading),
            quantity_of(string) if name.declared else string.number,
        )
    if name.declared:
        reading = BLANK if content == BOOLEAN and name.declared == PINNED else NUMERIC
    elif batch.as_text:
        largest = min(largest, LARGEST_MAGNITUDE)
    elif reading == BLANK:
        reading = CATEGORICAL
    if reading == BLANK or (reading == NUMERIC and not abs(number) <= largest):
        return reading, 0, number
    readings = 1 << reading | (1 << WEEKDAY if reading == HOUR else 0)
    if state.tries_every_reading and not name.declared:
        if reading == CATEGORICAL and content >= 0 and state.has_text:
            readings |= 1 << TEXT
        if reading == NUMERIC and abs(number) < _EXACT and number == np.floor(number):
            readings |= 1 << CODE
        if reading == NUMERIC and not math.isnan(unix_seconds(number)):
            readings |= 1 << HOUR | 1 << WEEKDAY
    return reading, readings, number


@inlined
def _wants_tokens(counts: Counts, batch: Batch, feature: int, content: int) -> bool:
    """Whether a new category is one of so many titles or URLs that only their words can repeat."""
    seen, string = counts.features[U(feature)], batch.interned[U(max(content, 0))]
    is_free = counts.state[0].tries_every_reading and not seen.declared
    if not (is_free and seen.distinct >= _MANY_PHRASES and content >= 0 and string.tag == STRING):
        return False
    return has_parts(batch.text, string.start, signed(string.size))


@inlined
def _feature_for(
    counts: Counts, batch: Batch, cell: int, reading: int, is_hint: bool, scratch: Scratch
) -> int:
    """The feature's row. If it is ABSENT it is asked for, unless the reading is only a hint.

    A short phrase is such a hint: it gives tokens only in a field that has them already.
    """
    name, cursor = batch.interned[U(batch.name[U(cell)])], scratch.cursor[0]
    position = batch.position[U(cell)] if reading == NUMERIC and not name.declared else 0
    key = feature_key(element_key(name.key, position) if position else name.key, reading)
    feature = find(counts.feature_index, counts.features, key)
    if feature == ABSENT and name.size > LONGEST_NAME:
        cursor.is_doubtful = True
    elif feature == ABSENT and not is_hint:
        request = scratch.requests[cursor.n_requests]
        request.key, request.name = key, batch.name[cell]
        request.reading, request.position = reading, position
        cursor.n_requests += 1
    return feature


@inlined
def _gather_values(
    counts: Counts,
    batch: Batch,
    cell: int,
    feature: int,
    reading: int,
    number: float,
    scratch: Scratch,
) -> int:
    """Append a category or a text's tokens. Returns 0 if all are new, 1 if not, -1 for no room."""
    cursor, pooled = scratch.cursor[0], counts.state[0].pooled
    content, amount = signed(batch.content[U(cell)]), 1.0
    if pooled and feature == POOL and reading == CATEGORICAL:  # the name is a token, with a count
        content, amount = signed(batch.name[U(cell)]), number
    elif reading >= CODE:
        if reading != CODE and (content < 0 or batch.interned[U(content)].reading < HOUR):
            number = unix_seconds(number)
        content = INTEGER
        number = (
            number
            if reading == CODE
            else hour_of(number)
            if reading == HOUR
            else weekday_of(number)
        )
    string = batch.interned[U(max(content, 0))]
    size = string.size if content >= 0 else 8
    is_text = reading == TEXT and content >= 0 and string.tag == STRING
    if cursor.text + 2 * size + hashing.PADDING > len(scratch.text):
        return -1
    first, is_known = cursor.term, False
    if is_text:
        if first + size + _MOST_READINGS > len(scratch.terms):
            return -1
        _gather_tokens(batch.text, string, scratch)
    else:
        term = scratch.terms[U(first)]
        term.start, term.size, term.tag = cursor.text, size, string.tag if content >= 0 else content
        if content >= 0:
            term.key = string.key
        elif content == BOOLEAN:
            term.key = hashing.boolean_key(number)
        else:
            term.key = hashing.number_key(number)
        cursor.term += 1
    for index in range(first, cursor.term):
        term = scratch.terms[U(index)]
        term.cell, term.amount = cell, amount
        term.feature, term.reading = (POOL, TEXT) if pooled else (feature, reading)
        term.key = value_key(counts.features[U(term.feature)], term.key)
        is_known |= look_up(counts, term, batch.as_text, cursor)
    if not is_text and (cursor.explaining or not is_known):
        if content >= 0:
            copy_bytes(batch.text, string.start, scratch.text, cursor.text, size)
        else:
            bits = np.float64(number).view(np.uint64)
            for byte in range(8):
                scratch.text[cursor.text + byte] = np.uint8(bits >> U(8 * byte))
        cursor.text += size
    return int(is_known or cursor.term == first)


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
        term.tag, term.key = STRING, hashing.text_key(scratch.text, term.start, signed(term.size))
