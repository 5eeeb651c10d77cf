"""The loop over rows that every model shares: gather terms, score them, then learn them."""

import math
from collections.abc import Callable

from streamnb.batches.layout import UNLABELLED, Array, Batch, Record
from streamnb.batches.packed import unpack
from streamnb.compiling import Kernel, inlined
from streamnb.counts.admission import DONE, inspect_rows
from streamnb.counts.eviction import must_evict
from streamnb.counts.layout import Counts, fade
from streamnb.counts.terms import Scratch, enter_values, gather
from streamnb.models.likelihoods import count_terms, independent_evidence, smoothed_prior
from streamnb.models.tally import LOGS, PRIOR, PRODUCT, credit, softmax
from streamnb.pinning import Pin, content_of

# What a kernel writes for each row.
NOTHING, PROBABILITIES, JOINT = range(3)
# Why it stopped, besides DONE.
SCRATCH_FULL, STORE_FULL = range(2)
OPENING = -1
"""The `feature` of the term that opens an explained row. It holds the prior's share, with the row
as its `cell` and the class that the shares favour as its `value`."""


@inlined
def _no_more_terms(counts: Counts, scratch: Scratch, first: int) -> bool:
    return True


class Kernels:
    """Compiles a model's maths into the loop, as `one` for an event and `many` for a batch.

    `prior` and `evidence` add to the tally, `learn` updates the counts, and `derive` may add terms
    of the model's own making.
    """

    def __init__(
        self,
        name: str,
        *,
        prior: Callable[[Counts, Scratch], None] = smoothed_prior,
        evidence: Callable[[Counts, Array, Scratch], None] = independent_evidence,
        learn: Callable[[Counts, Array, Scratch, int, float], None] = count_terms,
        derive: Callable[[Counts, Scratch, int], bool] = _no_more_terms,
    ) -> None:
        @inlined
        def score(counts: Counts, terms: Array, scratch: Scratch, opening: Record) -> None:
            tally, n_classes = scratch.tally, counts.state[0].n_classes
            for label in range(n_classes):
                tally[LOGS, label], tally[PRODUCT, label] = 0.0, 1.0
            prior(counts, scratch)
            for label in range(n_classes):
                tally[PRIOR, label] = tally[LOGS, label] + math.log(tally[PRODUCT, label])
            credit(scratch, opening)
            evidence(counts, terms, scratch)

        @inlined
        def rows(
            counts: Counts,
            scratch: Scratch,
            batch: Batch,
            span: tuple[int, int, int],
            wanted: int,
            out: Array,
        ) -> tuple[int, int]:
            """Run the rows in `span`: the first, the first to score, and the end."""
            cursor, state = scratch.cursor[0], counts.state[0]
            for index in range(span[0], span[2]):
                row = batch.rows[index]
                if row.fault:
                    continue
                if not cursor.explaining:
                    cursor.term = cursor.text = 0
                opening = cursor.term
                cursor.term += 1
                if not (
                    gather(counts, batch, row, scratch) and derive(counts, scratch, opening + 1)
                ):
                    cursor.term = opening
                    return SCRATCH_FULL, index
                terms, closing = scratch.terms[opening + 1 : cursor.term], opening
                if wanted != NOTHING and index >= span[1] and state.n_classes > 0:
                    cursor.rival = -1
                    while True:  # a second pass shares out the log-odds
                        score(counts, terms, scratch, scratch.terms[opening])
                        if cursor.rival >= 0:
                            closing = cursor.term
                            break
                        possible = _settle(scratch.tally, state.n_classes, wanted, out[index])
                        if not (cursor.explaining and state.n_classes > 1):
                            break
                        _open_explanation(counts, scratch, opening, index)
                        terms = terms[: len(terms) if possible else 0]
                terms, cursor.term = scratch.terms[opening + 1 : cursor.term], closing
                if row.label != UNLABELLED:
                    if not _has_room(counts, cursor):
                        return STORE_FULL, index
                    enter_values(counts, terms, scratch.text, batch.as_text)
                    _count_class(counts, row.label, row.weight)
                    learn(counts, terms, scratch, row.label, row.weight)
            return DONE, span[2]

        def one(arrays: Pin, packed: bytearray, label: int, weight: float) -> int:
            """Learn or predict one event in a single call, and return the number of classes.

            Returns -1, having changed nothing, if the event needs anything from Python.
            """
            counts, scratch, batch, reading, out = content_of(arrays)
            is_object = packed[0] & 0xF0 == 0x80 or packed[0] >= 0xDE
            if not (is_object and unpack(batch, reading, packed, 1)):
                return -1
            batch.rows[0].label, batch.rows[0].weight = label, weight
            if inspect_rows(counts, batch, 0, 1)[0] != DONE:
                return -1
            wanted = PROBABILITIES if label == UNLABELLED else NOTHING
            done = rows(counts, scratch, batch, (0, 0, 1), wanted, out)[0] == DONE
            return counts.state[0].n_classes if done else -1

        self.one = Kernel(one, name)
        self.many = Kernel(
            lambda counts, scratch, batch, span, wanted, out: rows(
                counts, scratch, batch, span, wanted, out
            ),
            name,
        )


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
def _has_room(counts: Counts, cursor: Record) -> bool:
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
