"""The search for features that tell more together than apart.

A few tuples hold slots, and are counted like features. Others are on trial, each with a small
sketch of the model's misses by cell. If the misses within a trial's cells agree, then it knows
something that the model doesn't, and it may take a slot.
"""

import math

import numpy as np

from streamnb.counts.layout import Counts
from streamnb.inputs import hashing
from streamnb.inputs.batch import Array
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import layout as at
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.arithmetic import ABOVE_SUBNORMAL

NO_KEY = U(0)
_ODD = U(0x9E3779B97F4A7C15)
_OFFSET_STEPS = 1024
_OFF_THE_EDGE = 1e-4


@inlined
def arity(own: Array) -> int:
    """How many members the tuple in this row of `own` has. A file may hold anything there."""
    return int(own[at.ARITY]) if 0 <= own[at.ARITY] <= at.LARGEST_TUPLE else 0


@inlined
def member(own: Array, index: int, work: Array) -> U:
    """Where a member's row starts in `work`; or 0, unless this event lets it join a tuple."""
    start = own[at.MEMBERS + index] * at.WORK_COLUMNS
    if not at.FIRST_FEATURE * at.WORK_COLUMNS <= start < len(work):
        return U(0)
    row = U(int(own[at.MEMBERS + index]) * at.WORK_COLUMNS)
    return row if work[row + U(at.CAN_JOIN)] == work[at.SERIAL] else U(0)


@inlined
def cell_key(own: Array, work: Array) -> U:
    """The event's cell in a tuple, or NO_KEY if a member is missing, repeated or never seen."""
    key = NO_KEY
    for index in range(arity(own)):
        row, offset = member(own, index, work), own[at.OFFSETS + index]
        if row == 0:
            return NO_KEY
        cut = np.floor(work[row + U(at.POSITION)] * own[at.CUTS] + offset)
        salt = np.float64(offset).view(np.uint64)
        key = (key + salt + np.float64(work[row + U(at.CODE)] + cut).view(np.uint64)) * _ODD
        key ^= key >> U(32)
    return key * _ODD


@inlined
def run_trials(counts: Counts, work: Array, misses: Array, n_classes: int) -> None:
    for trial in range(at.TRIALS):
        own = counts.own[at.FIRST_TRIAL + trial]
        key = cell_key(own, work)
        if key != NO_KEY:
            cell = U(at.SKETCHES + trial * at.CELLS) + (key >> U(64 - at.CELL_BITS))
            sketch, agreement = counts.by_class[cell], 0.0
            for label in range(n_classes):
                agreement += misses[label] * sketch[label]
                sketch[label] += misses[label]
            own[at.AGREEMENT] += agreement
            own[at.AGREEMENT_SQUARED] += agreement * agreement


@inlined
def end_round(counts: Counts, terms: Array, work: Array) -> None:
    """Promote the best trials, then draw new ones from this event's features."""
    least_score = tuning.PROMOTE_ABOVE
    while _promote(counts.own, least_score):
        least_score = tuning.ALSO_ABOVE
    for slot in range(at.FIRST_SLOT, at.FIRST_TRIAL):
        counts.own[slot, at.WORTH] *= tuning.WORTH_KEPT
    for plane in range(at.SKETCHES, at.CLASS_PLANES):
        for label in range(counts.state[0].n_classes):
            counts.by_class[plane, label] = 0.0
    for trial in range(at.TRIALS):
        size = tuning.TRIAL_SIZES[trial % len(tuning.TRIAL_SIZES)]
        salt = hashing.mix(U(counts.state[0].n_learnt * at.TRIALS + trial))
        _draw(counts.own[at.FIRST_TRIAL + trial], counts.features, terms, work, size, salt)


@inlined
def _promote(own: Array, least_score: float) -> bool:
    """Give the best trial an empty slot or the least worthy one, if it has earned that."""
    best, score = 0, least_score
    for trial in range(at.FIRST_TRIAL, at.FIRST_FEATURE):
        z_score = own[trial, at.AGREEMENT] / math.sqrt(
            own[trial, at.AGREEMENT_SQUARED] + ABOVE_SUBNORMAL
        )
        if z_score > score:
            best, score = trial, z_score
    worst, least, total = 0, math.inf, 0.0
    for slot in range(at.FIRST_SLOT, at.FIRST_TRIAL):
        total += own[slot, at.WORTH]
        worth = own[slot, at.WORTH] if own[slot, at.ARITY] else -math.inf
        if worth < least:
            worst, least = slot, worth
    if not (best and least < score):
        return False
    for column in range(at.OWN_COLUMNS):
        own[worst, column] = own[best, column] if column >= at.ARITY else 0.0
    # A head start gives its counts time to fill.
    own[worst, at.WORTH] = max(total / at.SLOTS, 0.0) + score
    own[best, at.AGREEMENT] = 0.0
    return True


@inlined
def _draw(own: Array, features: Array, terms: Array, work: Array, size: int, salt: U) -> None:
    """Take the features whose salted names hash highest, so that field order changes nothing."""
    found, ceiling = 0, ~U(0)
    while found < size:
        highest = U(0)
        for index in range(len(terms)):
            source = at.FIRST_FEATURE + terms[index].feature
            lot = hashing.mix(features[terms[index].feature].key ^ salt)
            can_join = work[source * at.WORK_COLUMNS + at.CAN_JOIN] == work[at.SERIAL]
            if can_join and highest < lot < ceiling:
                highest, own[at.MEMBERS + found] = lot, source
        if highest == 0:
            break
        own[at.OFFSETS + found] = (highest % U(_OFFSET_STEPS)) / _OFFSET_STEPS + _OFF_THE_EDGE
        found, ceiling = found + 1, highest
    own[at.ARITY] = found if found > 1 else 0
    own[at.CUTS] = tuning.PAIR_CUTS / max(found - 1, 1) ** tuning.CUTS_FALL
    if found == 2 and salt & U(1):
        own[at.CUTS] *= tuning.FINER
    own[at.AGREEMENT] = own[at.AGREEMENT_SQUARED] = 0.0
