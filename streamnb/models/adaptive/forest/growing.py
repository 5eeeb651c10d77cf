"""Grows a tree from the window.

Each split is the best, by entropy, of some random tests, each of which parts two events of
different classes. Draws are hashes of features' keys, so that field order changes nothing.
"""

import math

import numpy as np

from streamnb.counts.layout import Counts, is_mostly_new
from streamnb.inputs import hashing
from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.inputs.readings import NUMERIC
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.arithmetic import ABOVE_SUBNORMAL, rough_log
from streamnb.models.adaptive.forest.records import COLUMNS, NO_SOURCE, NODES, ROWS, TREES, Forest
from streamnb.models.adaptive.records import FIRST_FEATURE

_NO_COLUMN = -1
_LEAST_GAIN = 1e-6


@inlined
def is_due(forest: Forest) -> bool:
    return bool(forest.progress[0].offered >= forest.progress[0].due)


@inlined
def replace_oldest_tree(counts: Counts, forest: Forest, forest_weight: float) -> None:
    progress, n_classes = forest.progress[0], counts.state[0].n_classes
    progress.grown += 1
    progress.hurried = max(progress.hurried - 1, 0)
    pause = min(1 + progress.offered // tuning.REGROW, tuning.LONGEST_PAUSE)
    progress.due = progress.offered + (1 if progress.hurried else pause)
    root = progress.grown % TREES * NODES
    for index in range(root, root + NODES):
        node = forest.nodes[index]
        node.low, node.high, node.source, node.child, node.had_gaps = 0.0, 0.0, NO_SOURCE, 0, False
    for column in range(COLUMNS):
        forest.gains[column] = 0.0
    forest.spans[0].start, forest.spans[0].stop = 0, _sort_rows(forest, counts.classes, n_classes)
    most_nodes = NODES * min(max(forest_weight, tuning.SMALLEST_TREE), 1.0)
    _grow(forest, counts.features, n_classes, root, most_nodes)


@inlined
def _sort_rows(forest: Forest, classes: Array, n_classes: int) -> int:
    """Fill `order` by class, and within a class newest first. Returns how many rows it has."""
    starts, taken, size = forest.edges, forest.progress[0].taken, 0
    for label in range(n_classes):
        starts[label] = 0
    for at in range(min(taken, ROWS)):
        starts[U(forest.rows[at].label)] += _is_current(forest.rows[at], classes)
    for label in range(n_classes):
        starts[label], size = size, size + starts[label]
    for age in range(min(taken, ROWS)):
        at = (taken - 1 - age) % ROWS
        row = forest.rows[at]
        if _is_current(row, classes):
            forest.order[U(starts[U(row.label)])] = at
            starts[U(row.label)] += 1
    return size


@inlined
def _is_current(row: Struct, classes: Array) -> bool:
    """False if the row's class has been evicted, so that its label now means another."""
    return bool(classes[U(row.label)].seen > 0 and row.stamp > classes[U(row.label)].since)


@inlined
def _grow(forest: Forest, features: Array, n_classes: int, root: int, most_nodes: float) -> None:
    """Breadth first, so that a small tree spends its nodes on the largest splits."""
    spans, seen, index, size = forest.spans, forest.node_counts[root:], 0, 1
    salt = hashing.mix(U(forest.progress[0].offered))
    for label in range(n_classes):
        seen[0, label] = 0.0
    while index < size:
        node, start, stop = forest.nodes[root + index], spans[index].start, spans[index].stop
        rows = forest.order[start:stop]
        n_present, weight = _count_rows(forest.rows, rows, seen[index], forest.edges)
        column = _NO_COLUMN
        if n_present > 1 and size + 2 <= most_nodes:
            edges = forest.edges[: n_present + 1]
            column = _choose_test(forest, features, node, rows, edges, salt + U(index))
        if column != _NO_COLUMN:
            middle = start + _partition(node, forest.table[column], rows, forest.spare)
            spans[size].start, spans[size].stop = start, middle
            spans[size + 1].start, spans[size + 1].stop = middle, stop
            share = tuning.INHERITED / (weight + tuning.INHERITED)
            for label in range(n_classes):
                seen[size, label] = seen[size + 1, label] = seen[index, label] * share
            node.source, node.child, size = forest.columns[column].source, root + size, size + 2
        index += 1


@inlined
def _count_rows(window: Array, rows: Array, seen: Array, edges: Array) -> tuple[int, float]:
    """Add the rows to `seen` and find their `edges`. Returns their classes and their weight."""
    n_present, last, weight = 0, -1, 0.0
    for place in range(len(rows)):
        row = window[rows[place]]
        seen[U(row.label)] += row.weight
        edges[U(n_present)] = place
        n_present, last, weight = n_present + (row.label != last), row.label, weight + row.weight
    edges[n_present] = len(rows)
    return n_present, weight


@inlined
def _choose_test(
    forest: Forest, features: Array, node: Struct, rows: Array, edges: Array, salt: U
) -> int:
    """Try a test of each column, then a few more of the best. Returns it, and sets the bounds."""
    width, chosen, best = forest.progress[0].width, _NO_COLUMN, _LEAST_GAIN
    entropy = _x_log_x(len(rows))
    for index in range(len(edges) - 1):
        entropy -= _x_log_x(edges[index + 1] - edges[index])
    for turn in range(width + tuning.REFINEMENTS):
        column = turn if turn < width else chosen
        if column == _NO_COLUMN or forest.columns[U(column)].source == NO_SOURCE:
            continue
        feature = features[U(forest.columns[U(column)].source - FIRST_FEATURE)]
        values, refinement = forest.table[U(column)], max(turn - width + 1, 0)
        draw = hashing.mix(feature.key ^ salt + (U(refinement) << U(32)))
        one, other = _pair(values, rows, edges, draw)
        if one == other or math.isnan(one):
            one, other = _pair(values, rows, edges, hashing.mix(draw))
        if one == other or math.isnan(one) or is_mostly_new(feature):
            continue
        low = high = one
        if feature.kind == NUMERIC:
            low = -math.inf
            high = one if math.isnan(other) else one * tuning.BETWEEN + other * (1 - tuning.BETWEEN)
        gain = entropy - _entropy_after(values, rows, edges, low, high)
        gain *= 1 + 1e-11 * _pick(draw, 3, 1 << 16)  # so that the columns' order settles no tie
        if gain > best:
            chosen, best, node.low, node.high = column, gain, low, high
    if chosen != _NO_COLUMN:
        forest.gains[chosen] += best
    return chosen


@inlined
def _entropy_after(values: Array, rows: Array, edges: Array, low: float, high: float) -> float:
    """Judged on each class's newest rows, and summed over all. Infinite if the test parts none."""
    sample = max(tuning.SPLIT_SAMPLE // (len(edges) - 1), tuning.LEAST_SPLIT_SAMPLE)
    entropy = all_passing = 0.0
    for index in range(len(edges) - 1):
        start, size, hits = edges[index], edges[index + 1] - edges[index], 0
        for place in range(start, start + min(size, sample)):
            value = values[rows[U(place)]]
            hits += (low <= value) & (value <= high)
        passing = hits * size / min(size, sample)
        entropy -= _x_log_x(passing) + _x_log_x(size - passing)
        all_passing += passing
    entropy += _x_log_x(all_passing) + _x_log_x(len(rows) - all_passing)
    return entropy if 0 < all_passing < len(rows) else math.inf


@inlined
def _pair(values: Array, rows: Array, edges: Array, draw: U) -> tuple[float, float]:
    """The values of two random rows of different classes."""
    first, second = _pick(draw, 0, len(edges) - 1), _pick(draw, 1, len(edges) - 2)
    second += second >= first
    one = edges[U(first)] + _pick(draw, 2, edges[U(first + 1)] - edges[U(first)])
    other = edges[U(second)] + _pick(draw, 3, edges[U(second + 1)] - edges[U(second)])
    return values[rows[U(one)]], values[rows[U(other)]]


@inlined
def _partition(node: Struct, values: Array, rows: Array, spare: Array) -> int:
    """Move the rows that pass the node's test to the end, in order. Returns how many fail it."""
    failed = passed = gaps = 0
    low, high = node.low, node.high
    for place in range(len(rows)):
        row = rows[U(failed)] = spare[U(passed)] = rows[place]
        passes = int((low <= values[row]) & (values[row] <= high))
        failed, passed, gaps = failed + 1 - passes, passed + passes, gaps + math.isnan(values[row])
    for place in range(passed):
        rows[U(failed + place)] = spare[place]
    node.had_gaps = gaps > 0
    return failed


@inlined
def _pick(draw: U, quarter: int, size: int) -> int:
    """A number below `size`, from a quarter of the draw's bits."""
    return np.int64((draw >> U(16 * quarter)) & U(0xFFFF)) * size >> 16  # type: ignore[return-value]


@inlined
def _x_log_x(count: float) -> float:
    return count * rough_log(count + ABOVE_SUBNORMAL)
