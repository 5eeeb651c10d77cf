"""Terms, the units of evidence, and the working space in which they are gathered."""

from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.index import ABSENT, find, slot_of
from streamnb.counts.layout import DERIVED, Counts
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import TEXT_BIT, U
from streamnb.inputs.unpacking import copy_bytes
from streamnb.jit.compiling import inlined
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
    reading="i4",  # TEXT for every token
    source="i4",  # for the model's own use
)
FEATURE_REQUEST = record(key="u8", name="i8", reading="i4", position="i4")
CURSOR = record(
    # The rows to run, the first of them to answer, and what to answer with.
    row="i8",
    stop="i8",
    scored_from="i8",
    wanted="i8",
    # How much of the scratch is in use, and what the row in hand would add to the store.
    term="i8",
    text="i8",
    n_requests="i8",
    new_values="i8",
    new_bytes="i8",
    is_doubtful="i8",  # whether validation might refuse the row
    grown_for="i8",  # this row is learnt even if it asks for more features: no more would fit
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
    requests: Array
    """The features that the row in hand calls for, and the store lacks."""
    text: Array
    """The bytes of the terms that are new or explained."""
    folds: Array
    """The tokeniser's table."""
    scores: Array
    work: Any
    """What `ModelSpec.workspace` made."""


def new_scratch(terms: int, text: int) -> Scratch:
    arrays = np.zeros(terms, TERM), np.zeros(terms, FEATURE_REQUEST), np.zeros(text, np.uint8)
    return Scratch(np.zeros(1, CURSOR), *arrays, np.zeros(0, np.uint32), np.zeros(0), 0)


@inlined
def value_key(feature: Struct, key: U) -> U:
    return key ^ (feature["key"] * U(0x9E3779B97F4A7C15) << U(1))  # type: ignore[no-any-return]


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
