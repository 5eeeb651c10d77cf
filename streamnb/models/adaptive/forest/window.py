"""Keeps a sample of recent events: a table with a column for each of a few features."""

import math

from streamnb.counts.layout import Counts
from streamnb.inputs.batch import Array
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.arithmetic import FOR_WINDOW, uniform
from streamnb.models.adaptive.forest.records import COLUMNS, NO_SOURCE, ROWS, Forest
from streamnb.models.adaptive.records import FIRST_FEATURE, Workspace


@inlined
def offer(
    counts: Counts, terms: Array, work: Workspace, label: int, weight: float, surprise: float
) -> None:
    """Once full, the window takes mostly events that were a `surprise`, as they teach most."""
    forest, serial, progress = work.forest, work.event[0].serial, work.forest.progress[0]
    progress.offered += 1
    chance = tuning.WINDOW_ROUTINE + tuning.WINDOW_SURPRISE * surprise
    if progress.taken >= ROWS and uniform(progress.offered, FOR_WINDOW) >= chance:
        return
    at = progress.taken % ROWS
    progress.taken += 1
    row = forest.rows[at]
    row.label, row.weight, row.stamp = label, weight, counts.state[0].n_learnt
    for index in range(progress.width):
        work.visits[U(forest.columns[index].source)].entered_window = serial
    _assign_columns(counts.features, terms, forest, work.sources, work.visits, serial)
    for index in range(progress.width):
        column = forest.columns[index]
        visit = work.visits[U(column.source)]
        value = forest.table[index, at] = visit.for_forest if visit.appeared == serial else math.nan
        if not math.isnan(value):
            column.filled = progress.taken


@inlined
def _assign_columns(
    features: Array, terms: Array, forest: Forest, sources: Array, visits: Array, serial: int
) -> None:
    """Give free columns to the event's other features: by weight, and among equals by key."""
    for index in range(COLUMNS):
        if forest.columns[index].source != NO_SOURCE:
            continue
        best, best_rank = NO_SOURCE, (-math.inf, U(0))
        for place in range(len(terms)):
            source = FIRST_FEATURE + terms[place].feature
            if visits[source].entered_window != serial and not math.isnan(
                visits[source].for_forest
            ):
                rank = sources[source].slow_weight, features[terms[place].feature].key
                if rank > best_rank:
                    best, best_rank = source, rank
        if best == NO_SOURCE:
            return
        forest.columns[index].source, visits[best].entered_window = best, serial
        forest.progress[0].width = max(forest.progress[0].width, index + 1)
        _empty(forest.table[index])


@inlined
def free_columns(forest: Forest, n_features: int) -> None:
    """If features may be waiting, free the idle columns and the one least used by the new tree."""
    columns, worst = forest.columns, 0
    for index in range(COLUMNS):
        if columns[index].source == NO_SOURCE or n_features <= COLUMNS:
            return
        if forest.gains[index] < forest.gains[worst]:
            worst = index
    for index in range(COLUMNS):
        if index == worst or forest.progress[0].taken - columns[index].filled > tuning.IDLE_AFTER:
            columns[index].source = NO_SOURCE
            _empty(forest.table[index])


@inlined
def _empty(values: Array) -> None:
    for row in range(ROWS):
        values[row] = math.nan
