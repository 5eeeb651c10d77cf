"""The model that needs no tuning."""

from collections.abc import Mapping
from typing import Any

from streamnb.counts.store import Planes, Store
from streamnb.engine.engine import Maths
from streamnb.engine.loop import loop_with
from streamnb.inputs.batch import Array
from streamnb.limits import Limits
from streamnb.models.adaptive import layout, tuning
from streamnb.models.adaptive.explaining import answer, share_out
from streamnb.models.adaptive.learning import learn
from streamnb.models.adaptive.scoring import derive_and_score
from streamnb.models.base import Model


def _slow_counts(store: Store) -> Array:
    """Evicting by these clears out the cells of tuples and bins that are no longer in use."""
    used = store.used()
    left = 0.5 ** ((store.state["n_learnt"] - used["values"]["stamp"]) / tuning.SLOW_HALF_LIFE)
    return used["by_value"][:, layout.SLOW].sum(axis=1) * left  # type: ignore[no-any-return]


class AdaptiveNB(Model):
    """Naive Bayes that learns how far to believe each feature, and follows drift.

    It bins numbers, counts at a slow and a fast half-life, finds features that interact, and
    weighs all this evidence online. What it learns depends on order, so it can't be merged.
    `class_counts`, `feature_counts` and `feature_moments` are lifetime totals, as in `NaiveBayes`.

    Parameters
    ----------
    features
        Kinds by name or glob: "categorical", "numeric" or "text". Otherwise a feature's first
        learnt value settles it: strings and booleans are categorical, and numbers numeric.
    limits
        What the model refuses, and how many categories, tokens, bins and tuple cells it keeps.

    Examples
    --------
    Neither switch says anything alone:

    >>> model = AdaptiveNB()
    >>> for step in range(1000):
    ...     upstairs, downstairs = step % 3 == 0, step % 7 < 3
    ...     model.learn_one({"up": upstairs, "down": downstairs}, upstairs != downstairs)
    >>> [model.predict_one({"up": True, "down": down}) for down in (False, True)]
    [True, False]
    """

    short_name = "adaptive"
    _maths = Maths(
        loop_with(
            "adaptive", derive=derive_and_score, prior=answer, evidence=share_out, learn=learn
        ),
        Planes(
            by_class=layout.CLASS_PLANES,
            by_value=layout.VALUE_PLANES,
            by_feature=lambda _n_features: layout.FEATURE_PLANES,
            own_rows=layout.FIRST_FEATURE,
            own_columns=layout.OWN_COLUMNS,
            recent=_slow_counts,
        ),
        work_size=lambda store: len(store.counts.own) * layout.WORK_COLUMNS,
        merge=None,
        tally_rows=layout.ALL_TALLY_ROWS,
    )

    def __init__(
        self, features: Mapping[Any, str] | None = None, *, limits: Limits | None = None
    ) -> None:
        self._start(
            features, None, limits, mute_identifiers=True, extra_planes=layout.VALUE_PLANES - 1
        )
