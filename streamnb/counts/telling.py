"""The values that most set each class apart, for people to read."""

import numpy as np

from streamnb.counts.layout import MEAN, WEIGHT, is_identifier
from streamnb.counts.store import Store
from streamnb.counts.views import titles
from streamnb.inputs.batch import Array, as_text
from streamnb.inputs.readings import CATEGORICAL, CODE, NUMERIC

_LONGEST = 40


def telling_values(store: Store, most: int = 5) -> dict[str, list[str]]:
    """For each class, the values and numbers that add most to its divergence from the others."""
    used, names = store.used(), titles(store)
    features, owners = used["features"], used["values"]["feature"]
    counts = store.value_counts()
    totals = used["by_feature"][:, WEIGHT] * store.decay(features)[:, np.newaxis]
    shown = ~(is_identifier(features)[owners] | (features["kind"][owners] == NUMERIC))
    shown &= (used["values"]["size"] > 0) & (features["reading"][owners] != CODE)
    numbers = np.flatnonzero((features["kind"] == NUMERIC) & (features["variance"] > 0))
    all_counts, all_totals, n_values = (
        counts.sum(axis=1),
        totals.sum(axis=1),
        features["distinct"] + 1,
    )

    def title(row: int) -> str:
        value, owner = str(store.value(row))[:_LONGEST], owners[row]
        joint = "=" if features["kind"][owner] == CATEGORICAL else ":"
        return value if store.state["pooled"] else f"{names[owner]}{joint}{value}"

    telling = {}
    for label, column in store.class_index.items():
        own, total = counts[:, column], totals[:, column]
        inside = (own + 1) / (total + n_values)[owners]
        outside = (all_counts - own + 1) / (all_totals - total + n_values)[owners]
        gains = np.where(shown & (own > 0), inside * np.log(inside / outside), 0)
        gaps = used["by_feature"][numbers, MEAN, column] - features["mean"][numbers]
        # The class's distance from all the data, scaled up to its distance from the others.
        others = np.maximum(1 - total[numbers] / np.maximum(all_totals[numbers], 1e-300), 0.01)
        spreads = np.where(
            total[numbers] > 0, (gaps / others) ** 2 / features["variance"][numbers] / 2, 0
        )
        found = [(gains[row], title(row)) for row in _largest(gains, most)]
        found += [
            (spreads[at], f"{'high' if gaps[at] > 0 else 'low'} {names[numbers[at]]}")
            for at in _largest(spreads, most)
        ]
        telling[as_text(label)] = [text for _, text in sorted(found, reverse=True)[:most]]
    return telling


def _largest(scores: Array, most: int) -> list[int]:
    top = np.argpartition(-scores, most)[:most] if len(scores) > most else np.arange(len(scores))
    return [index for index in top.tolist() if scores[index] > 0]
