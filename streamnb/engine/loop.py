"""The loop over rows that every model shares: gather terms, score them, then learn them."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.caps import must_evict_values
from streamnb.counts.counting import count_class
from streamnb.counts.gathering import gather
from streamnb.counts.layout import Counts
from streamnb.counts.terms import Scratch, enter_values
from streamnb.inputs.batch import FINE, NEW_CLASS, UNLABELLED, Array, Batch, Struct
from streamnb.inputs.unpacking import Parser, unpack_event
from streamnb.jit.arguments import Arguments, binder, content_of
from streamnb.jit.compiling import Kernel, inlined
from streamnb.likelihoods.scores import softmax

# What the loop writes for each row.
NOTHING, PROBABILITIES, JOINT = range(3)
# Why it stopped.
SCRATCH_FULL, STORE_FULL, NEEDS_PYTHON = -1, -2, -3
PRIOR_TERM = -1
"""The `feature` of the term that opens an explained row. It holds the prior's share, with the row
as its `cell` and the class that the shares favour as its `value`."""


class Loop(NamedTuple):
    kernel: Kernel[[Arguments, bytes, int, float], int]
    bind: Callable[[tuple[Any, ...]], Arguments]


@cache
def loop_of(
    derive: Any, score: Any, explain: Any, learn: Any, learns_from_score: bool, workspace: Any
) -> Loop:
    """The loop with the hooks of a `ModelSpec` in it. Models with the same hooks share one.

    Each `workspace` gets a loop of its own too, as it decides the types of the arguments.
    """

    def run(arguments: Arguments, event: bytes, label: int, weight: float) -> int:
        """Run one packed event or, if there is none, the rows that the cursor spans.

        Returns the number of classes, or why it stopped. An event that stops changes nothing.
        """
        counts, scratch, batch, parser, out = content_of(arguments)
        cursor, state = scratch.cursor[0], counts.state[0]
        if len(event) and not _read_one(counts, batch, parser, cursor, event, label, weight):
            return NEEDS_PYTHON
        for index in range(cursor.row, cursor.stop):
            row, cursor.row = batch.rows[index], index
            if row.fault:
                continue
            if not cursor.explaining:  # explained terms pile up, for Python to read at the end
                cursor.term = cursor.text = 0
            first = cursor.term + 1
            cursor.prior_term, cursor.term = cursor.term, first
            is_whole = gather(counts, batch, row, scratch) and derive(counts, scratch, first)
            terms, cursor.term = scratch.terms[first : cursor.term], cursor.prior_term
            if not is_whole:
                return SCRATCH_FULL
            if len(event) and cursor.is_doubtful:  # a batch was validated first, but not an event
                return NEEDS_PYTHON
            is_labelled = row.label != UNLABELLED
            is_asked = cursor.wanted != NOTHING and index >= cursor.scored_from
            if state.n_classes > 0 and (is_asked or (learns_from_score and is_labelled)):
                cursor.rival = -1
                _clear(scratch.scores, state.n_classes)
                score(counts, terms, scratch)
                if is_asked:
                    possible = _write(scratch.scores, state.n_classes, cursor.wanted, out[index])
                    if cursor.explaining and state.n_classes > 1:
                        _open_explanation(scratch, state.n_classes, index, first + len(terms))
                        explain(counts, terms[: len(terms) if possible else 0], scratch)
            if is_labelled:
                is_grown = cursor.n_requests == 0 or cursor.grown_for == index
                if row.label == NEW_CLASS or not (is_grown and _has_room(counts, cursor)):
                    return STORE_FULL
                enter_values(counts, terms, scratch.text, batch.as_text)
                count_class(counts, row.label, row.weight)
                learn(counts, terms, scratch, row.label, row.weight)
        return state.n_classes  # type: ignore[no-any-return]

    return Loop(Kernel(run), binder())


@inlined
def _read_one(
    counts: Counts,
    batch: Batch,
    parser: Parser,
    cursor: Struct,
    event: bytes,
    label: int,
    weight: float,
) -> bool:
    """Make one event the batch and the cursor's span, unless it needs anything from Python."""
    if not unpack_event(batch, parser, event):
        return False
    batch.rows[0].label, batch.rows[0].weight = label, weight
    cursor.row, cursor.scored_from, cursor.stop, cursor.explaining = 0, 0, 1, False
    cursor.grown_for = -1
    cursor.wanted = PROBABILITIES if label == UNLABELLED else NOTHING
    return bool(batch.rows[0].fault == FINE and 0 < weight <= counts.state[0].magnitude)


@inlined
def _clear(scores: Array, n_classes: int) -> None:
    for label in range(n_classes):
        scores[label].log, scores[label].product = 0.0, 1.0


@inlined
def _write(scores: Array, n_classes: int, wanted: int, out: Array) -> bool:
    """Write a row's answer. If no class is possible, that is the prior and the result False."""
    possible = False
    for label in range(n_classes):
        score = scores[label]
        out[label] = score.log = score.log + np.log(score.product)
        possible |= score.log > -math.inf
    for label in range(0 if possible else n_classes):
        scores[label].log = scores[label].prior
        out[label] = scores[label].prior if wanted == PROBABILITIES else out[label]
    if wanted == PROBABILITIES:
        softmax(out, n_classes, out)
    return possible


@inlined
def _open_explanation(scratch: Scratch, n_classes: int, row: int, stop: int) -> None:
    """Choose the two classes to compare: the one asked for or the likeliest, and the best other."""
    cursor, scores = scratch.cursor[0], scratch.scores
    is_chosen = 0 <= cursor.favoured < n_classes
    cursor.winner = cursor.favoured if is_chosen else _likeliest(scores, n_classes, -1)
    cursor.rival, cursor.term = _likeliest(scores, n_classes, cursor.winner), stop
    for index in range(cursor.prior_term, stop):
        scratch.terms[index].share = 0.0
    term = scratch.terms[cursor.prior_term]
    term.feature, term.cell, term.value = PRIOR_TERM, row, cursor.winner
    _clear(scores, n_classes)


@inlined
def _likeliest(scores: Array, n_classes: int, excluded: int) -> int:
    best = -1
    for label in range(n_classes):
        if label != excluded and (best < 0 or scores[label].log > scores[best].log):
            best = label
    return best


@inlined
def _has_room(counts: Counts, cursor: Struct) -> bool:
    state = counts.state[0]
    return bool(
        cursor.new_values == 0
        or (
            state.n_values + cursor.new_values <= len(counts.values)
            and state.n_bytes + cursor.new_bytes <= len(counts.value_bytes)
            and not must_evict_values(state, state.n_classes, cursor.new_values)
        )
    )
