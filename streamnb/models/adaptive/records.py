"""What AdaptiveNB keeps, and its working space. Everything starts at zero.

A *source* is a feature or a feature cross: whatever gives terms that share a weight. Each has a row
in `Counts.own`, which is read as one of the records below. A field that ends in `_squares` is
AdaGrad's sum of squared gradients for the field before it.
"""

from typing import Any, NamedTuple

import numpy as np

from streamnb.counts.layout import Counts
from streamnb.counts.store import Layout, Store
from streamnb.inputs.batch import Array
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.jit.records import record
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.forest import upkeep
from streamnb.models.adaptive.forest.records import ALL_NODES, STORED, Forest, forest_of

# More slots or trials help a little, and cost time.
SLOTS, TRIALS, LARGEST_CROSS = 10, 24, 6
SKETCH_BITS = 8
SAMPLE_SIZE = 32

# The rows of `Counts.own`: one for the whole model, the crosses in use and on trial, the features.
FIRST_SLOT, FIRST_TRIAL, FIRST_FEATURE = 1, 1 + SLOTS, 1 + SLOTS + TRIALS
MUTE = -1
"""The source of a term that gives no evidence."""


class Mix(NamedTuple):
    """The weight of each part of the score. The first four and the forest make the steady score."""

    linear: float
    slow_counts: float
    corrections: float
    cross_corrections: float
    steady: float
    fast_prior: float
    last_prior: float
    forest: float


WHOLE = record(
    final_error="f8",  # recent squared errors of the final score, and of the steady one
    steady_error="f8",
    outliers="f8",  # the recent share of labels that the linear term took for noise
    mix=("f8", (len(Mix._fields), 2)),  # each weight's change from STARTING_MIX, and its squares
)
_SOURCE: dict[str, Any] = {
    **dict.fromkeys(("slow_weight", "slow_squares", "fast_weight", "fast_squares"), "f8"),
    "repeats": "f8",  # how often a feature's value was that of the labelled event before
    "repeats_by_chance": "f8",
    "seen": "f8",
}
SOURCE = record(**_SOURCE)
CROSS = record(
    **_SOURCE,
    gain="f8",  # the loss that it has saved lately
    agreement="f8",  # on trial: how alike the residuals within each of its cells are
    agreement_squares="f8",
    arity="f8",  # 0 in an empty slot
    cuts="f8",  # cells per unit of a numeric member
    members=("f8", LARGEST_CROSS),  # sources
    offsets=("f8", LARGEST_CROSS),  # of each member's cuts
)
SCALE = record(
    **_SOURCE,
    centre="f8",
    scale="f8",
    epoch="f8",  # how many times the feature has had new bins
    arrivals="f8",
    age="f8",  # how many values `mean` and `variance` rest on
    mean="f8",
    variance="f8",
    sample=("f8", SAMPLE_SIZE),
)
CODE_SOURCE = record(
    **_SOURCE,
    compared="f8",  # values that were each compared with one from `sample`
    equal="f8",
    adjacent="f8",  # those that differed by one
    unused=("f8", 4),  # keeps `sample` clear of SCALE's `arrivals`, checked in every row
    sample=("f8", SAMPLE_SIZE),
)

EVENT = record(
    serial="i8",  # counts events, so that nothing in VISIT needs clearing
    n_classes="i8",  # before the event is learnt
    n_gathered="i8",  # terms that came from its fields, before the derived ones
    n_features="i8",  # features that give evidence
    n_values="i8",  # categories, tokens, bins and cells that give evidence
    slow_total="f8",  # the slow count of all classes
    freshness="f8",
    temperature="f8",
)
VISIT = record(
    # Each is the serial of the last event in which the feature did so.
    appeared="i8",
    gave_evidence="i8",
    could_be_crossed="i8",  # or be tested by a tree
    entered_window="i8",
    # Its term in that event, and what a cross takes from it.
    term="i8",
    code="f8",
    position="f8",
    for_forest="f8",  # the number, the category's code, or NaN if no tree may test it
    on_probation="?",
    slow_gradient="f8",
    fast_gradient="f8",
)


class ClassPlanes(NamedTuple):
    """Each is [class]. Plane 0, here and below, holds lifetime counts for people to read."""

    slow: Array
    fast: Array
    last: Array
    bias: Array
    bias_squares: Array
    sketches: Array
    """[trial and cell, class]: the sum of the residuals in each cell of a cross on trial."""


class ValuePlanes(NamedTuple):
    """Each is [class]. Counts are as of the value's stamp."""

    slow: Array
    fast: Array
    correction: Array
    correction_squares: Array


class Parts(NamedTuple):
    """The event's score, part by part. Each is [class]."""

    log_prior: Array
    slow_rarity: Array
    """1 / P(class), by the slow counts."""
    fast_rarity: Array
    linear: Array
    slow_counts: Array
    corrections: Array
    cross_corrections: Array
    forest: Array
    steady: Array
    fast_counts: Array
    fast_prior: Array
    last_prior: Array
    final: Array


class Residuals(NamedTuple):
    """The truth, 1 or 0, less the probability that each score gave. Each is [class]."""

    linear: Array
    steady: Array
    final: Array
    probabilities: Array
    """Those of the final score."""


class Workspace(NamedTuple):
    whole: Array
    sources: Array
    crosses: Array
    scales: Array
    codes: Array
    classes: ClassPlanes
    event: Array
    visits: Array
    """[source]"""
    parts: Parts
    residuals: Residuals
    forest: Forest


@inlined
def planes_of(counts: Counts, value: int) -> ValuePlanes:
    planes = counts.by_value[U(value)]
    return ValuePlanes(planes[1], planes[2], planes[3], planes[4])


@inlined
def slopes_of(counts: Counts, feature: int) -> tuple[Array, Array]:
    """A number's weight in the linear term for each class, and their squared gradients."""
    planes = counts.by_feature[U(feature)]
    return planes[3], planes[4]


def workspace(store: Store) -> Workspace:
    counts = store.counts
    own, by_class, n_classes = counts.own, counts.by_class, counts.by_class.shape[1]
    return Workspace(
        whole=_as_records(own[:FIRST_SLOT], WHOLE),
        sources=_as_records(own, SOURCE),
        crosses=_as_records(own[:FIRST_FEATURE], CROSS),
        scales=_as_records(own, SCALE),
        codes=_as_records(own, CODE_SOURCE),
        classes=ClassPlanes._make([*by_class[1:6], by_class[6:-ALL_NODES]]),
        event=np.zeros(1, EVENT),
        visits=np.zeros(len(own), VISIT),
        parts=Parts(*np.zeros((len(Parts._fields), n_classes))),
        residuals=Residuals(*np.zeros((len(Residuals._fields), n_classes))),
        forest=forest_of(counts),
    )


def check(store: Store) -> None:
    """Kernels index by a cross's members, by a number's arrivals, and by much of the forest."""
    own = store.used()["own"]
    crosses = _as_records(own[FIRST_SLOT:FIRST_FEATURE], CROSS)
    if not np.isin(crosses["arity"], range(LARGEST_CROSS + 1)).all():
        raise ValueError("a feature cross has an impossible size")
    members = crosses["members"][np.arange(LARGEST_CROSS) < crosses["arity"][:, np.newaxis]]
    if not ((members >= FIRST_FEATURE) & (members < len(own))).all():
        raise ValueError("a feature cross has an unknown member")
    arrivals = _as_records(own[FIRST_FEATURE:], SCALE)["arrivals"]
    if not ((arrivals >= 0) & (arrivals <= 2**53)).all():
        raise ValueError("a number's arrivals are out of range")
    upkeep.check(forest_of(store.counts), range(FIRST_FEATURE, len(own)), len(store.class_index))


def _renumber(store: Store, kept: Array) -> None:
    """A cross that has lost a member is emptied."""
    own = store.counts.own[FIRST_SLOT:FIRST_FEATURE]
    sources = np.append(
        np.zeros(FIRST_FEATURE, int), np.where(kept, FIRST_FEATURE - 1 + kept.cumsum(), 0)
    )
    for row, cross in zip(own, _as_records(own, CROSS), strict=True):
        members = cross["members"][: int(cross["arity"])]
        members[:] = sources[members.astype(np.intp)]
        if not members.all():
            row[:] = 0
    upkeep.renumber(forest_of(store.counts), sources)


def _as_records(rows: Array, dtype: np.dtype[Any]) -> Array:
    return rows[:, : dtype.itemsize // rows.itemsize].view(dtype)[:, 0]


def _slow_counts(store: Store) -> Array:
    """Evicting by these clears out the cells of crosses and bins that are no longer in use."""
    used = store.used()
    left = 0.5 ** ((store.state["n_learnt"] - used["values"]["stamp"]) / tuning.SLOW_HALF_LIFE)
    return ValuePlanes(*used["by_value"].swapaxes(0, 1)[1:]).slow.sum(axis=1) * left  # type: ignore[no-any-return]


LAYOUT = Layout(
    by_class=len(ClassPlanes._fields) + (TRIALS << SKETCH_BITS) + ALL_NODES,
    by_value=1 + len(ValuePlanes._fields),
    by_feature=lambda _n_features: 5,
    own_rows=FIRST_FEATURE,
    own_columns=SCALE.itemsize // 8,
    own_bytes=STORED.itemsize,
    recent_counts=_slow_counts,
    renumber=_renumber,
)
