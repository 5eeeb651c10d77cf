"""Shares out the log-odds of the event that has just been scored."""

from streamnb.counts.layout import Counts
from streamnb.counts.terms import NUMBER, Scratch
from streamnb.inputs.batch import Array, Struct
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import bins, crosses
from streamnb.models.adaptive.arithmetic import evidence, mix_of, smoothings, total
from streamnb.models.adaptive.forest import trees
from streamnb.models.adaptive.forest.records import NODES, TREES
from streamnb.models.adaptive.records import FIRST_FEATURE, MUTE, Workspace, planes_of, slopes_of


@inlined
def explain(counts: Counts, terms: Array, scratch: Scratch) -> None:
    """A bin has its number's cell, and so its name. A cross's members share equally."""
    work, cursor = scratch.work, scratch.cursor[0]
    for label, sign in ((cursor.winner, 1.0), (cursor.rival, -1.0)):
        scratch.terms[cursor.prior_term].share += sign * _score_of_prior(work, label)
        _share_out_forest(terms, scratch.terms[cursor.prior_term], work, label, sign)
        for index in range(len(terms)):
            term = terms[index]
            if term.source == MUTE:
                continue
            share = sign * _score_of_term(counts, term, work, label)
            if term.source >= FIRST_FEATURE:
                term.share += share
                continue
            cross = work.crosses[term.source]
            for place in range(int(cross.arity)):
                terms[crosses.member(cross, place, work.visits).term].share += share / cross.arity


@inlined
def _share_out_forest(
    terms: Array, prior: Struct, work: Workspace, label: int, sign: float
) -> None:
    """Each step down a tree is owed to the field that it tested, or if absent to the prior."""
    forest, event, rarity = work.forest, work.event[0], work.parts.slow_rarity
    weight = sign * event.temperature * mix_of(work.whole[0]).forest
    for tree in range(TREES):
        node, before = tree * NODES, 0.0
        while True:
            child = trees.below(forest.nodes, node, work.visits, event.serial)
            if child == node:
                break
            seen = forest.node_counts[child]
            after = trees.evidence(seen[label] / total(seen, event.n_classes), rarity[label])
            visit = work.visits[forest.nodes[node].source]
            owner = terms[visit.term] if visit.could_be_crossed == event.serial else prior
            owner.share += weight * (after - before)
            node, before = child, after


@inlined
def _score_of_prior(work: Workspace, label: int) -> float:
    """The part of a class's final score that no field gives."""
    mix, event, parts = mix_of(work.whole[0]), work.event[0], work.parts
    steady = parts.log_prior[label] + mix.linear * work.classes.bias[label]
    recent = mix.fast_prior * parts.fast_prior[label] + mix.last_prior * parts.last_prior[label]
    return event.temperature * steady + event.freshness * recent  # type: ignore[no-any-return]


@inlined
def _score_of_term(counts: Counts, term: Struct, work: Workspace, label: int) -> float:
    state, mix, event = counts.state[0], mix_of(work.whole[0]), work.event[0]
    if term.value == NUMBER:
        size = bins.standardised(work.scales[term.source], term.amount)
        return event.temperature * mix.linear * size * slopes_of(counts, term.feature)[0][label]  # type: ignore[no-any-return]
    planes, source = planes_of(counts, term.value), work.sources[term.source]
    age = state.n_learnt - counts.values[term.value].stamp
    slow, fast = smoothings(planes, age, state.n_classes)
    old = evidence(planes.slow[label], work.parts.slow_rarity[label], slow)
    new = evidence(planes.fast[label], work.parts.fast_rarity[label], fast)
    corrected = mix.corrections if term.source >= FIRST_FEATURE else mix.cross_corrections
    corrected *= not work.visits[term.source].on_probation
    steady = mix.slow_counts * source.slow_weight * old + corrected * planes.correction[label]
    return event.temperature * steady + event.freshness * source.fast_weight * new  # type: ignore[no-any-return]
