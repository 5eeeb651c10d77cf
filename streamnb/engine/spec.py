"""What sets one model apart from the others. docs/architecture.md has a worked example."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamnb.counts.counting import count_terms
from streamnb.counts.layout import Counts
from streamnb.counts.store import Layout, Store
from streamnb.counts.terms import Scratch
from streamnb.inputs.batch import Array
from streamnb.jit.compiling import inlined
from streamnb.likelihoods.matrix import MatrixForm


@inlined
def no_more_terms(counts: Counts, scratch: Scratch, first: int) -> bool:
    return True


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """Only `score` is needed. The first five hooks are compiled, so each must be `inlined`."""

    score: Callable[[Counts, Array, Scratch], None]
    """Given an event's terms, adds each class's joint log-likelihood to `Scratch.scores`."""
    learn: Callable[[Counts, Array, Scratch, int, float], None] = count_terms
    """Learns the terms, given their class and weight. The class itself is counted already."""
    derive: Callable[[Counts, Scratch, int], bool] = no_more_terms
    """Changes the terms from the given index on, before scoring. False asks for more room."""
    explain: Callable[[Counts, Array, Scratch], None] | None = None
    """Sets each term's `share` of the log-odds. By default `score` runs again, and `end_prior`
    and `end_term` record the shares."""
    unlearn: Callable[[Counts, Array, Scratch, int, float], None] | None = None
    """Corrects the totals for a wrong label, given the underived terms and the negated
    weight. By default `derive` and `learn` run with that weight, which undoes the label whole."""
    learns_from_score: bool = False
    """Whether `score` must run before each `learn`, even when no prediction is wanted."""

    layout: Layout = Layout()  # noqa: RUF009 (it is immutable)
    workspace: Callable[[Store], Any] = lambda _store: 0
    """Makes `Scratch.work`: the model's own parameters, views and working arrays, always of the
    same types. It is called again whenever the store's arrays are replaced."""
    matrix: MatrixForm | None = None
    """A faster way to the same results for plain matrices."""

    check: Callable[[Store], None] = lambda _store: None
    """Raises ValueError if restored arrays hold an index that the hooks can't trust."""
    recount: Callable[[Store], None] = lambda _store: None
    """Brings the model's own planes up to date after values are evicted or merged in."""
    merge: Callable[[Store, Store, Array, Array], None] | None = lambda *_: None
    """Adds another store's own planes, given where its features and classes went. None refuses."""
