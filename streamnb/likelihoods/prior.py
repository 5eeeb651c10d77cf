"""P(class)."""

from streamnb.counts.layout import Counts
from streamnb.counts.terms import Scratch
from streamnb.jit.compiling import inlined
from streamnb.likelihoods.scores import multiply


@inlined
def smoothed_prior(counts: Counts, scratch: Scratch) -> None:
    """(n_c + prior_alpha) / (N + prior_alpha * C)"""
    state, total = counts.state[0], 0.0
    for label in range(state.n_classes):
        total += counts.by_class[0, label] + state.prior_alpha
    for label in range(state.n_classes):
        multiply(scratch, label, (counts.by_class[0, label] + state.prior_alpha) / total)


@inlined
def uniform_prior(counts: Counts, scratch: Scratch) -> None:
    n_classes = counts.state[0].n_classes
    for label in range(n_classes):
        multiply(scratch, label, 1 / n_classes)


@inlined
def no_prior(counts: Counts, scratch: Scratch) -> None:
    pass
