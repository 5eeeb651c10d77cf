"""Names the shares of the log-odds that the kernels left with each term."""

from collections.abc import Hashable

import numpy as np

from streamnb.batches.layout import Array, Batch, atom_value, read_spelling
from streamnb.counts.layout import PROSE
from streamnb.engine.engine import Engine
from streamnb.engine.loop import OPENING

PRIOR = "(prior)"


def shares(
    engine: Engine, batch: Batch, decisions: Array, most: int | None = None
) -> list[tuple[int, dict[Hashable, float]]]:
    """Each explained row with its `most` largest shares, positive if they favour its decision."""
    scratch, store = engine.scratch, engine.store
    terms = scratch.terms[: scratch.cursor[0]["term"]]
    opens = terms["feature"] == OPENING
    if not opens.any():
        return []
    names = batch.name[np.where(opens, 0, terms["cell"])] if len(batch.name) else 0 * terms["cell"]
    atoms = batch.atoms if len(batch.atoms) else np.zeros(1, batch.atoms.dtype)
    is_prose = store.counts.features["kind"][terms["feature"]] == PROSE
    is_token = ~opens & (is_prose | store.state["pooled"])
    identity = np.where(opens, 0, np.where(is_token, terms["key"], atoms["key"][names * ~opens]))

    # Terms with one identity, such as a word used twice, have one share.
    owner = np.cumsum(opens) - 1
    order = np.lexsort((identity, owner))
    changes = (np.diff(identity[order]) != 0) | (np.diff(owner[order]) != 0)
    starts = np.flatnonzero(np.append(True, changes))
    totals, firsts = np.add.reduceat(terms["share"][order], starts), order[starts]
    order = np.lexsort((-np.abs(totals), owner[firsts]))
    owners = owner[firsts][order]
    order = order[np.arange(len(order)) - np.searchsorted(owners, owners) < (most or len(order))]
    rows = terms["cell"][opens]
    signs = np.where(terms["value"][opens] == decisions[rows], 1, -1)
    totals, firsts = totals[order] * signs[owner[firsts[order]]], firsts[order]

    def title(index: int) -> Hashable:
        if opens[index]:
            return PRIOR
        field = atom_value(batch, names[index])
        if not is_token[index]:
            return field
        start, size, tag = terms[["start", "size", "tag"]][index].item()
        token = read_spelling(tag, scratch.text[start : start + size].tobytes())
        return token if store.state["pooled"] else f"{field}:{token}"

    _, examples, which = np.unique(identity[firsts], return_index=True, return_inverse=True)
    titles = [title(index) for index in firsts[examples].tolist()]
    pairs = list(zip(map(titles.__getitem__, which.tolist()), totals.tolist(), strict=True))
    bounds = np.searchsorted(owner[firsts], np.arange(opens.sum() + 1)).tolist()
    return [
        (row, dict(pairs[start:stop]))
        for row, start, stop in zip(rows.tolist(), bounds, bounds[1:], strict=False)
    ]
