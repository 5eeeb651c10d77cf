"""The loop over rows that every model shares: gather terms, score them, then learn them."""

import math
from collections.abc import Callable

from streamnb.counts.eviction import must_evict
from streamnb.counts.layout import Counts, fade
from streamnb.counts.terms import Scratch, enter_values, gather
from streamnb.counts.validation import DONE, inspect_rows
from streamnb.engine.likelihoods import count_terms, independent_evidence, smoothed_prior
from streamnb.engine.tally import LOGS, PRIOR, PRODUCT, credit, softmax
from streamnb.inputs.batch import UNLABELLED, Array, Batch, Struct
from streamnb.inputs.unpacking import Rules, unpack_event
from streamnb.jit.arguments import Pin, content_of
from streamnb.jit.compiling import Kernel, inlined

Loop = Kernel[[Pin, bytes, int, float], int]

# What a kernel writes for each row.
NOTHING, PROBABILITIES, JOINT = range(3)
# Why it stopped.
SCRATCH_FULL, STORE_FULL, NOT_ROUTINE = -1, -2, -3
OPENING = -1
"""The `feature` of the term that opens an explained row. It holds the prior's share, with the row
as its `cell` and the class that the shares favour as its `value`."""


@inlined
def _no_more_terms(counts: Counts, scratch: Scratch, first: int) -> bool:
    return True


def loop_with(
    name: str,
    *,
    prior: Callable[[Counts, Scratch], None] = smoothed_prior,
    evidence: Callable[[Counts, Array, Scratch], None] = independent_evidence,
    learn: Callable[[Counts, Array, Scratch, int, float], None] = count_terms,
    derive: Callable[[Counts, Scratch, int], bool] = _no_more_terms,
) -> Loop:
    """The loop with a model's maths in it.

    `prior` and `evidence` add to the tally, `learn` updates the counts, and `derive` may add terms
    of the model's own making.
    """

    @inlined
    def score(counts: Counts, terms: Array, scratch: Scratch, opening: Struct) -> None:
        tally, n_classes = scratch.tally, counts.state[0].n_classes
        for label in range(n_classes):
            tally[LOGS, label], tally[PRODUCT, label] = 0.0, 1.0
        prior(counts, scratch)
        for label in range(n_classes):
            tally[PRIOR, label] = tally[LOGS, label] + math.log(tally[PRODUCT, label])
        credit(scratch, opening)
        evidence(counts, terms, scratch)

    def run(arrays: Pin, event: bytes, label: int, weight: float) -> int:
        """Run one packed event or, if there is none, the rows that the cursor spans.

        Returns the number of classes, or why it stopped. An event that stops changes nothing.
        """
        counts, scratch, batch, rules, out = content_of(arrays)
        cursor, state = scratch.cursor[0], counts.state[0]
        if len(event) and not _admit(counts, batch, rules, cursor, event, label, weight):
            return NOT_ROUTINE
        for index in range(cursor.row, cursor.stop):
            row, cursor.row = batch.rows[index], index
            if row.fault:
                continue
            if not cursor.explaining:
                cursor.term = cursor.text = 0
            opening = cursor.term
            cursor.term += 1
            if not (gather(counts, batch, row, scratch) and derive(counts, scratch, opening + 1)):
                cursor.term = opening
                return SCRATCH_FULL
            terms, closing = scratch.terms[opening + 1 : cursor.term], opening
            if cursor.wanted != NOTHING and index >= cursor.scored_from and state.n_classes > 0:
                cursor.rival = -1
                while True:  # a second pass shares out the log-odds
                    score(counts, terms, scratch, scratch.terms[opening])
                    if cursor.rival >= 0:
                        closing = cursor.term
                        break
                    possible = _settle(scratch.tally, state.n_classes, cursor.wanted, out[index])
                    if not (cursor.explaining and state.n_classes > 1):
                        break
                    _open_explanation(counts, scratch, opening, index)
                    terms = terms[: len(terms) if possible else 0]
            terms, cursor.term = scratch.terms[opening + 1 : cursor.term], closing
            if row.label != UNLABELLED:
                if not _has_room(counts, cursor):
                    return STORE_FULL
                enter_values(counts, terms, scratch.text, batch.as_text)
                _count_class(counts, row.label, row.weight)
                learn(counts, terms, scratch, row.label, row.weight)
        return state.n_classes  # type: ignore[no-any-return]

    return Kernel(run, name)


@inlined
def _admit(
    counts: Counts,
    batch: Batch,
    rules: Rules,
    cursor: Struct,
    event: bytes,
    label: int,
    weight: float,
) -> bool:
    """Make one event the batch and the cursor's span, unless it needs anything from Python."""
    if not unpack_event(batch, rules, event):
        return False
    batch.rows[0].label, batch.rows[0].weight = label, weight
    cursor.row, cursor.scored_from, cursor.stop = 0, 0, 1
    cursor.wanted = PROBABILITIES if label == UNLABELLED else NOTHING
    return inspect_rows(counts, batch, 0, 1)[0] == DONE


@inlined
def _settle(tally: Array, n_classes: int, wanted: int, out: Array) -> bool:
    """Write a row's answer. If no class is possible, that is the prior and the result False."""
    possible = False
    for label in range(n_classes):
        out[label] = tally[LOGS, label] = tally[LOGS, label] + math.log(tally[PRODUCT, label])
        possible |= tally[LOGS, label] > -math.inf
    if not possible:
        for label in range(n_classes):
            tally[LOGS, label] = tally[PRIOR, label]
    if wanted == PROBABILITIES:
        softmax(tally[LOGS], n_classes, out)
    return possible


@inlined
def _open_explanation(counts: Counts, scratch: Scratch, opening: int, row: int) -> None:
    """Choose the two classes to compare: the one asked for or the likeliest, and the best other."""
    cursor, logs, n_classes = scratch.cursor[0], scratch.tally[LOGS], counts.state[0].n_classes
    chosen = 0 <= cursor.favoured < n_classes
    cursor.winner = cursor.favoured if chosen else _likeliest(logs, n_classes, -1)
    cursor.rival = _likeliest(logs, n_classes, cursor.winner)
    for index in range(opening, cursor.term):
        scratch.terms[index].share = 0.0
    term = scratch.terms[opening]
    term.feature, term.cell, term.value = OPENING, row, cursor.winner


@inlined
def _likeliest(logs: Array, n_classes: int, excluded: int) -> int:
    best = -1
    for label in range(n_classes):
        if label != excluded and (best < 0 or logs[label] > logs[best]):
            best = label
    return best


@inlined
def _has_room(counts: Counts, cursor: Struct) -> bool:
    state = counts.state[0]
    return bool(
        cursor.new_values == 0
        or (
            state.n_values + cursor.new_values <= len(counts.values)
            and state.n_spelled + cursor.new_bytes <= len(counts.spellings)
            and not must_evict(state, cursor.new_values)
        )
    )


@inlined
def _count_class(counts: Counts, label: int, weight: float) -> None:
    state = counts.state[0]
    state.n_learnt += 1
    state.n_classes = max(state.n_classes, label + 1)
    if state.fade_rate:
        left = fade(state, state.n_learnt - 1)
        for other in range(state.n_classes):
            counts.by_class[0, other] *= left
    counts.by_class[0, label] += weight
