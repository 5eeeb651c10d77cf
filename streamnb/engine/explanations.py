"""Names the shares of the log-odds that the kernels left with each term."""

from collections.abc import Hashable
from itertools import pairwise

import numpy as np

from streamnb.engine.engine import Engine
from streamnb.engine.loop import PRIOR_TERM
from streamnb.inputs.batch import Array, Batch, Struct, decode_value, interned_value
from streamnb.inputs.readings import TEXT

PRIOR = "(prior)"


def shares(
    engine: Engine, batch: Batch, decisions: Array, most: int | None = None
) -> list[tuple[int, dict[Hashable, float]]]:
    """Each explained row with its `most` largest shares, positive if they favour its decision.

    `decisions` are the model's columns.
    """
    terms = engine.scratch.terms[: engine.scratch.cursor[0]["term"]]
    opens = terms["feature"] == PRIOR_TERM
    if not opens.any():
        return []
    rows, owners = terms["cell"][opens], np.cumsum(opens) - 1
    identities = _identities(batch, terms)
    firsts, totals = _added_up(terms["share"], identities, owners)
    largest = _largest(totals, owners[firsts], most)
    firsts, totals = firsts[largest], totals[largest]
    totals *= np.where(terms["value"][opens] == decisions[rows], 1, -1)[owners[firsts]]

    _, examples, which = np.unique(identities[firsts], return_index=True, return_inverse=True)
    titles = [_title(engine, batch, term) for term in terms[firsts[examples]]]
    pairs = list(zip(map(titles.__getitem__, which.tolist()), totals.tolist(), strict=True))
    bounds = np.searchsorted(owners[firsts], np.arange(len(rows) + 1)).tolist()
    return [
        (row, dict(pairs[start:stop]))
        for row, (start, stop) in zip(rows.tolist(), pairwise(bounds), strict=True)
    ]


def _identities(batch: Batch, terms: Array) -> Array:
    """A token is known by its own key, any other term by its field's, and the prior by 0."""
    identities, is_evidence = np.zeros(len(terms), np.uint64), terms["feature"] != PRIOR_TERM
    of_fields = batch.interned["key"][batch.name[terms["cell"][is_evidence]]]
    is_token = terms["reading"][is_evidence] == TEXT
    identities[is_evidence] = np.where(is_token, terms["key"][is_evidence], of_fields)
    return identities


def _added_up(shares: Array, identities: Array, owners: Array) -> tuple[Array, Array]:
    """A row's terms with one identity, such as a word used twice: the first, and their total."""
    order = np.lexsort((identities, owners))
    changes = (np.diff(identities[order]) != 0) | (np.diff(owners[order]) != 0)
    starts = np.flatnonzero(np.append(True, changes))
    return order[starts], np.add.reduceat(shares[order], starts)


def _largest(totals: Array, owners: Array, most: int | None) -> Array:
    """The indices of each row's largest totals, row by row. `owners` is sorted."""
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    # Complex numbers sort by their first part, and merging short runs is far faster than `lexsort`.
    order = np.argsort(
        np.column_stack([owners, -np.abs(totals)]).view(complex).ravel(), stable=True
    )
    return order[ranks < (most or len(owners))]


def _title(engine: Engine, batch: Batch, term: Struct) -> Hashable:
    if term["feature"] == PRIOR_TERM:
        return PRIOR
    field = interned_value(batch, batch.name[term["cell"]])
    if term["reading"] != TEXT:
        return field
    encoded = engine.scratch.text[term["start"] : term["start"] + term["size"]]
    token = decode_value(term["tag"], encoded.tobytes())
    return token if engine.store.state["pooled"] else f"{field}:{token}"
