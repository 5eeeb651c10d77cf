"""What the forest keeps in `Counts.own_bytes` and `Counts.by_class`, and its working space."""

from typing import NamedTuple

import numpy as np

from streamnb.counts.layout import Counts
from streamnb.inputs.batch import Array
from streamnb.jit.records import record

# Twice the trees or twice the rows lower the log loss by a percent or two, and cost time.
TREES, NODES = 8, 1024
ALL_NODES = TREES * NODES
ROWS, COLUMNS = 2048, 64
NO_SOURCE = 0
"""In a free column, a leaf, or a node whose feature has gone. No event has a value for it."""

PROGRESS = record(
    offered="<i8",  # labelled events
    taken="<i8",  # those that entered the window, which is a ring
    due="<i8",  # what `offered` will be when the next tree is grown
    grown="<i8",  # trees, in all
    hurried="<i8",  # trees to replace without the usual pause
    width="<i8",  # columns from here on have never been used
)
ROW = record(label="<i8", weight="<f8", stamp="<i8")  # the stamp is `n_learnt` just after the event
COLUMN = record(source="<i8", filled="<i8")  # `filled` is `taken` as of its newest value
NODE = record(
    low="<f8",  # an event passes the node's test if low <= its value for `source` <= high
    high="<f8",
    source="<i4",
    child="<i2",  # where those that fail go, or 0 in a leaf. Those that pass go to the next node
    had_gaps="<i2",  # whether any event that it was grown from lacked the value
)
STORED = record(
    progress=(PROGRESS, (1,)),
    rows=(ROW, ROWS),
    columns=(COLUMN, COLUMNS),
    table=("<f8", (COLUMNS, ROWS)),
    nodes=(NODE, ALL_NODES),
)
SPAN = record(start="i4", stop="i4")


class Forest(NamedTuple):
    progress: Array
    rows: Array
    columns: Array
    table: Array
    """[column, row]: the window's numbers and categories' codes, with NaN for a missing value."""
    nodes: Array
    """Tree after tree, each with its root first."""
    node_counts: Array
    """[node, class]"""

    # The rest is working space.
    leaves: Array
    """[tree]: where the event in hand stopped."""
    order: Array
    """The window's rows, such that each node of the tree being grown has a span of them."""
    spans: Array
    spare: Array
    edges: Array
    """Where each class's rows start, within a span."""
    gains: Array
    """[column]: the entropy that it removed in the newest tree."""


def forest_of(counts: Counts) -> Forest:
    stored, n_classes = counts.own_bytes.view(STORED), counts.by_class.shape[1]
    return Forest(
        **{name: stored[name][0] for name in STORED.names or ()},
        node_counts=counts.by_class[-ALL_NODES:],
        leaves=np.arange(TREES) * NODES,
        order=np.zeros(ROWS, np.uint32),
        spans=np.zeros(NODES, SPAN),
        spare=np.zeros(ROWS, np.uint32),
        edges=np.zeros(n_classes + 1, np.int64),
        gains=np.zeros(COLUMNS),
    )
