"""The search for feature crosses: sets of features that tell more together than apart.

A few crosses hold slots, and are counted like features. Others are on trial, each with a small
sketch of the model's residuals by cell. If the residuals within a trial's cells agree, then it
knows something that the model doesn't, and it may take a slot.
"""

import math

import numpy as np

from streamnb.counts.fields import name_key
from streamnb.counts.layout import Counts
from streamnb.inputs import hashing
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.arithmetic import ABOVE_SUBNORMAL, FOR_TRIALS, uniform
from streamnb.models.adaptive.records import (
    FIRST_FEATURE,
    FIRST_SLOT,
    FIRST_TRIAL,
    SKETCH_BITS,
    SLOTS,
    TRIALS,
    Workspace,
)

NO_KEY = U(0)
_ODD = U(0x9E3779B97F4A7C15)
_OFFSET_STEPS = 1024
_OFF_THE_EDGE = 1e-4


@inlined
def member(cross: Struct, index: int, visits: Array) -> Struct:
    return visits[U(int(cross.members[index]))]


@inlined
def cell_key(cross: Struct, visits: Array, serial: int) -> U:
    """The event's cell in a cross, or NO_KEY if a member is missing, repeated or never seen."""
    key = NO_KEY
    for index in range(int(cross.arity)):
        visit, offset = member(cross, index, visits), cross.offsets[index]
        if visit.could_be_crossed != serial:
            return NO_KEY
        cut = np.floor(visit.position * cross.cuts + offset)
        salt = np.float64(offset).view(np.uint64)
        key = (key + salt + np.float64(visit.code + cut).view(np.uint64)) * _ODD
        key ^= key >> U(32)
    return key * _ODD


@inlined
def run_trials(work: Workspace, surprise: float, n_learnt: int) -> None:
    """To save time, skip most events that were no `surprise`, and weigh up the rest to match."""
    event, residuals = work.event[0], work.residuals.final
    usual_error = (work.whole[0].final_error + 1) / (event.slow_total + 1)
    chance = min(1.0, tuning.TRIAL_ROUTINE + tuning.TRIAL_SURPRISE * surprise / usual_error)
    if uniform(n_learnt, FOR_TRIALS) >= chance:
        return
    weight = 1 / chance
    for trial in range(TRIALS):
        cross = work.crosses[FIRST_TRIAL + trial]
        key = cell_key(cross, work.visits, event.serial)
        if key != NO_KEY:
            cell = U(trial << SKETCH_BITS) + (key >> U(64 - SKETCH_BITS))
            sketch, agreement = work.classes.sketches[cell], 0.0
            for label in range(event.n_classes):
                agreement += weight * residuals[label] * sketch[label]
                sketch[label] += weight * residuals[label]
            cross.agreement += agreement
            cross.agreement_squares += agreement * agreement


@inlined
def end_round(counts: Counts, terms: Array, work: Workspace) -> None:
    """Promote the best trials, then draw new ones from this event's features."""
    state, least_score = counts.state[0], tuning.PROMOTE_ABOVE
    while _promote(counts.own, work.crosses, least_score):
        least_score = tuning.ALSO_ABOVE
    for slot in range(FIRST_SLOT, FIRST_TRIAL):
        work.crosses[slot].gain *= tuning.GAIN_KEPT
    for cell in range(len(work.classes.sketches)):
        for label in range(state.n_classes):
            work.classes.sketches[cell, label] = 0.0
    for trial in range(TRIALS):
        size = tuning.TRIAL_SIZES[trial % len(tuning.TRIAL_SIZES)]
        salt = hashing.mix(U(state.n_learnt * TRIALS + trial))
        cross, serial = work.crosses[FIRST_TRIAL + trial], work.event[0].serial
        _draw(cross, counts.features, terms, work.visits, serial, size, salt)


@inlined
def _promote(own: Array, crosses: Array, least_score: float) -> bool:
    """Give the best trial an empty slot or the one with least gain, if it has earned that."""
    best, score = 0, least_score
    for trial in range(FIRST_TRIAL, FIRST_FEATURE):
        cross = crosses[trial]
        z_score = cross.agreement / np.sqrt(cross.agreement_squares + ABOVE_SUBNORMAL)
        if z_score > score:
            best, score = trial, z_score
    worst, least, total = 0, math.inf, 0.0
    for slot in range(FIRST_SLOT, FIRST_TRIAL):
        total += crosses[slot].gain
        gain = crosses[slot].gain if crosses[slot].arity else -math.inf
        if gain < least:
            worst, least = slot, gain
    if not (best and least < score):
        return False
    for column in range(own.shape[1]):  # a trial's weights are all 0, as a new slot's should be
        own[worst, column] = own[best, column]
    promoted = crosses[worst]
    promoted.gain = max(total / SLOTS, 0.0) + score  # a head start gives its counts time to fill
    promoted.agreement = promoted.agreement_squares = crosses[best].agreement = 0.0
    return True


@inlined
def _draw(
    cross: Struct, features: Array, terms: Array, visits: Array, serial: int, size: int, salt: U
) -> None:
    """Take the features whose salted names hash highest, so that field order changes nothing."""
    found, ceiling = 0, ~U(0)
    while found < size:
        highest = U(0)
        for index in range(len(terms)):
            source = FIRST_FEATURE + terms[index].feature
            lot = hashing.mix(name_key(features[terms[index].feature]) ^ salt)
            if visits[source].could_be_crossed == serial and highest < lot < ceiling:
                highest, cross.members[found] = lot, source
        if highest == 0:
            break
        cross.offsets[found] = (highest % U(_OFFSET_STEPS)) / _OFFSET_STEPS + _OFF_THE_EDGE
        found, ceiling = found + 1, highest
    cross.arity = found if found > 1 else 0
    cross.cuts = tuning.PAIR_CUTS / max(found - 1, 1) ** tuning.CUTS_FALL
    if found == 2 and salt & U(1):
        cross.cuts *= tuning.FINER
    cross.agreement = cross.agreement_squares = 0.0
