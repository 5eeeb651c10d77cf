"""Takes an event down the trees. Its evidence is their mean log P(class | leaf) / P(class)."""

from streamnb.inputs.batch import Array, Struct
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined
from streamnb.models.adaptive import tuning
from streamnb.models.adaptive.arithmetic import ABOVE_SUBNORMAL, rough_log, total
from streamnb.models.adaptive.forest.records import NODES, TREES, Forest


@inlined
def below(nodes: Array, index: int, visits: Array, serial: int) -> int:
    """The child that the event goes to, or `index` if it stops there.

    A missing or never-seen value fails the test only where the tree has learnt what that means.
    Elsewhere it stops the event. There are no branches here, as they would be mispredicted.
    """
    node = nodes[U(index)]
    visit = visits[U(node.source)]
    is_known = visit.could_be_crossed == serial
    passes = is_known & (node.low <= visit.for_forest) & (visit.for_forest <= node.high)
    goes_on = (node.child != 0) & (is_known | (node.had_gaps != 0))
    return index + goes_on * (node.child + passes - index)  # type: ignore[no-any-return]


@inlined
def evidence(probability: float, rarity: float) -> float:
    """One tree's part of the mean."""
    return rough_log(probability * rarity + tuning.LEAST_LIFT) / TREES


@inlined
def score(forest: Forest, visits: Array, event: Struct, rarity: Array, scores: Array) -> None:
    """A tree in which the event stays at the root says nothing."""
    leaves, n_classes, moved = forest.leaves, event.n_classes, 1
    for tree in range(TREES):
        leaves[tree] = tree * NODES
    while moved:  # the trees are descended together, so that their waits for memory overlap
        moved = 0
        for tree in range(TREES):
            child = below(forest.nodes, leaves[tree], visits, event.serial)
            moved, leaves[tree] = moved + child - leaves[tree], child
    for tree in range(TREES):
        if leaves[tree] != tree * NODES:
            seen = forest.node_counts[U(leaves[tree])]
            share = 1 / total(seen, n_classes)
            for label in range(n_classes):
                scores[label] += evidence(seen[label] * share, rarity[label])


@inlined
def count(forest: Forest, n_classes: int, label: int, weight: float) -> None:
    """Count the event that has just been scored."""
    for tree in range(TREES):
        if forest.leaves[tree] != tree * NODES:
            seen = forest.node_counts[U(forest.leaves[tree])]
            for other in range(n_classes):
                added = weight if other == label else ABOVE_SUBNORMAL
                seen[other] = seen[other] * tuning.LEAF_KEEP + added
