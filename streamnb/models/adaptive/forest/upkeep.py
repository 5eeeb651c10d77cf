"""Checks a forest that was loaded, and mends one that has lost features."""

import numpy as np

from streamnb.inputs.batch import Array
from streamnb.limits import LARGEST_COUNT
from streamnb.models.adaptive.forest.records import (
    ALL_NODES,
    COLUMNS,
    NO_SOURCE,
    NODES,
    TREES,
    Forest,
)


def check(forest: Forest, sources: range, n_classes: int) -> None:
    """`sources` are those of the model's features. The table and the bounds may hold anything."""
    progress, rows, nodes = forest.progress, forest.rows, forest.nodes
    counters = np.append(progress.view("<i8"), forest.columns["filled"])
    if not _is_in(counters, range(LARGEST_COUNT)).all() or progress["width"][0] > COLUMNS:
        raise ValueError("the forest's counters are out of range")
    if not _is_in(rows["label"][: progress["taken"][0]], range(n_classes)).all():
        raise ValueError("an event in the window has an unknown class")
    if not (np.isfinite(rows["weight"]) & (rows["weight"] >= 0)).all():
        raise ValueError("an event in the window has an impossible weight")
    for used in (forest.columns["source"], nodes["source"]):
        if not ((used == NO_SOURCE) | _is_in(used, sources)).all():
            raise ValueError("the forest has an unknown feature")
    # Children that come later in the same tree make every descent end, and end within it.
    index, child = np.arange(ALL_NODES), nodes["child"].astype(int)
    if not ((child == 0) | (child > index) & ((child + 1) // NODES == index // NODES)).all():
        raise ValueError("a tree's node has an impossible child")


def renumber(forest: Forest, sources: Array) -> None:
    """`sources` gives each old source's new one, or NO_SOURCE for a feature that has gone.

    The trees then answer as they did when that feature was missing, and are soon regrown.
    """
    columns, nodes = forest.columns, forest.nodes
    had_source = columns["source"] != NO_SOURCE
    columns["source"] = sources[columns["source"]]
    forest.table[had_source & (columns["source"] == NO_SOURCE)] = np.nan

    had_source = nodes["source"] != NO_SOURCE
    nodes["source"] = sources[nodes["source"]]
    lost = np.flatnonzero(had_source & (nodes["source"] == NO_SOURCE))
    for index in lost.tolist():
        _drop_test(forest, index)
    if len(lost):
        forest.progress["hurried"], forest.progress["due"] = TREES, 0


def _drop_test(forest: Forest, index: int) -> None:
    """Erase the node's bounds, and the branches that an event without the value doesn't take."""
    nodes, child = forest.nodes, int(forest.nodes["child"][index])
    unreachable = [child + 1] if child else []
    nodes["low"][index] = nodes["high"][index] = 0.0
    if child and not nodes["had_gaps"][index]:
        unreachable.append(child)
        nodes["child"][index] = 0
    while unreachable:
        index = unreachable.pop()
        if child := int(nodes["child"][index]):
            unreachable += [child, child + 1]
        nodes[index], forest.node_counts[index] = 0, 0.0


def _is_in(numbers: Array, allowed: range) -> Array:
    return (numbers >= allowed.start) & (numbers < allowed.stop)
