"""What the three models of token counts share."""

from collections.abc import Mapping
from typing import Any

from river.base import tags

from streamnb.counts import views
from streamnb.counts.layout import POOL, WEIGHT
from streamnb.limits import Limits
from streamnb.models.base import Label, Model, check_range

LEAST_ALPHA = 1e-10
"""Stands in for an alpha of 0 in models whose maths would then divide by zero."""


class TokenCountModel(Model):
    """Each field is a token and its value a count. A text field adds its tokens to the same bag."""

    kinds = ("text",)
    _least_alpha = LEAST_ALPHA

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        features: Mapping[Any, str] | None = None,
        half_life: float | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.alpha = alpha
        alpha = max(check_range("alpha", alpha), self._least_alpha)
        self._start(features, half_life, limits, alpha=alpha, pooled=True, **self._more_settings())

    def _more_settings(self) -> dict[str, float]:
        return {}

    @property
    def n_terms(self) -> int:
        return self.size.values

    @property
    def class_totals(self) -> Mapping[Label, float]:
        """How many tokens each class has had."""
        store = self.engine.store
        left = store.decay(store.counts.features[POOL])
        return views.by_class(store, store.counts.by_feature[POOL, WEIGHT] * left)

    def _more_tags(self) -> set[str]:
        return set() if self.engine.store.state["lowest_count"] else {tags.POSITIVE_INPUT}
