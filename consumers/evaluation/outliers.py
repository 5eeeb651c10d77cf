"""Finds a numeric field whose Gaussian one wild value has flattened."""

from collections.abc import Hashable, Iterator

from streamnb import Model
from streamnb.records import as_text, quote

_GAUSSIAN_MODELS = ("naive", "gaussian")
_TIMES_WIDER, _LEAST_WEIGHT = 100, 30
_MOST_MOMENTS = 50_000
"""Reading more would hold up the stream."""


def spoilt_by_outliers(model: Model) -> Iterator[tuple[Hashable, str]]:
    """Each such field, with a message.

    The model keeps only moments. But k outliers of size x among n values move the mean by k x / n
    and make the variance k x² / n, so n shift² / variance is k. The shift is measured from the
    commonest other class, whose spread must be far smaller.
    """
    size = model.size
    if (
        size.features * size.classes > _MOST_MOMENTS
        or model.recipe()["model"] not in _GAUSSIAN_MODELS
    ):
        return
    for name, by_class in model.feature_moments.items():
        known = {c: m for c, m in by_class.items() if m.weight >= _LEAST_WEIGHT and m.variance > 0}
        if len(known) < 2:
            continue
        label = max(known, key=lambda c: known[c].variance)
        wide, usual = known.pop(label), max(known.values())
        shift, times = wide.mean - usual.mean, (wide.variance / usual.variance) ** 0.5
        if times >= _TIMES_WIDER and 0.5 < wide.weight * (shift * shift / wide.variance) < 5:
            message = (
                f"field {quote(name)} seems spoilt by an outlier near {wide.variance / shift:.2g}: "
                f"its spread in class {quote(as_text(label))} is {times:,.0f} times the usual. "
                "--limit magnitude=N rejects such values, and --model adaptive withstands them"
            )
            yield name, message
