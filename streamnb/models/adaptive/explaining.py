"""Hands the score to the shared loop, and on its second pass shares out the log-odds."""

from streamnb.counts.layout import Counts
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.engine.tally import LOGS
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import layout as at
from streamnb.models.adaptive import tuples
from streamnb.models.adaptive.arithmetic import evidence, left_after, mix_of, smoothing, totals
from streamnb.models.adaptive.scoring import corrections_of, line_input


@inlined
def answer(counts: Counts, scratch: Scratch) -> None:
    """The whole score; or when explaining, the part of it that no field gives."""
    tally, work, own = scratch.tally, scratch.work, counts.own
    for label in range(counts.state[0].n_classes):
        tally[LOGS, label] = tally[at.FINAL, label]
        if scratch.cursor[0].rival >= 0:
            bias = mix_of(own, at.LINE) * counts.by_class[at.BIAS, label]
            tally[LOGS, label] = work[at.STRETCH] * (tally[at.LOG_PRIOR, label] + bias)
            for part in range(at.FAST_PRIOR, at.LAST_PRIOR + 1):
                tally[LOGS, label] += work[at.FRESH] * mix_of(own, part) * tally[part, label]


@inlined
def share_out(counts: Counts, terms: Array, scratch: Scratch) -> None:
    """A bin has its number's cell, and so its name. A tuple's members share equally."""
    cursor, work = scratch.cursor[0], scratch.work
    if cursor.rival < 0:
        return
    for index in range(len(terms)):
        term = terms[index]
        if term.source == at.MUTE:
            continue
        share = _log_odds(counts, term, scratch)
        if term.source >= at.FIRST_FEATURE:
            term.share += share
            continue
        own = counts.own[term.source]
        for place in range(tuples.arity(own)):
            member = terms[int(work[tuples.member(own, place, work) + U(at.TERM)])]
            member.share += share / tuples.arity(own)


@inlined
def _log_odds(counts: Counts, term: Struct, scratch: Scratch) -> float:
    state, tally, own = counts.state[0], scratch.tally, counts.own
    winner, rival = scratch.cursor[0].winner, scratch.cursor[0].rival
    stretch, fresh = scratch.work[at.STRETCH], scratch.work[at.FRESH]
    if term.value == NUMBER:
        slopes = counts.by_feature[term.feature, at.SLOPE]
        line = line_input(counts, term) * (slopes[winner] - slopes[rival])
        return stretch * mix_of(own, at.LINE) * line  # type: ignore[no-any-return]
    planes, odds = counts.by_value[term.value], 0.0
    left = left_after(state.n_learnt - counts.values[term.value].stamp)
    total = totals(planes, state.n_classes)
    slow, fast = smoothing(total[0], left[0]), smoothing(total[1], left[1])
    for label in (winner, rival):
        old = evidence(planes[at.SLOW, label], tally[at.SLOW_RARITY, label], slow)
        new = evidence(planes[at.FAST, label], tally[at.FAST_RARITY, label], fast)
        steady = mix_of(own, at.COUNTS) * own[term.source, at.SLOW_WEIGHT] * old
        steady += mix_of(own, corrections_of(term.source)) * planes[at.CORRECTION, label]
        score = stretch * steady + fresh * own[term.source, at.FAST_WEIGHT] * new
        odds += score if label == winner else -score
    return odds
