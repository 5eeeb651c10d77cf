"""Logs each field's kind once, and names the fields whose kind looks misjudged."""

import logging
import re
import shlex
from collections import defaultdict
from collections.abc import Hashable

from streamnb import Model
from streamnb.records import Feature, quote

from ..selection import field_of
from .caveats import clashing_labels
from .outliers import spoilt_by_outliers

log = logging.getLogger("streamnb")

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CODES = {
    "zip",
    "zipcode",
    "postcode",
    "postal",
    "postalcode",
    "plz",
    "code",
    "mcc",
    "sku",
    "phone",
}
_IDS = {"id", "uid", "uuid", "guid", "seq", "serial"}
_TIMES = {"ts", "timestamp", "epoch"}
# However many fields there are, a run says only this much about them.
_NAMES_A_LINE, _MOST_LINES_OF_KINDS, _MOST_WARNINGS = 20, 10, 8
_LONGEST_BETWEEN_REVIEWS = 500_000


class Diagnostics:
    def __init__(self) -> None:
        self._announced: set[Hashable] = set()
        self._warned: set[Hashable] = set()
        self._n_features = self._next_review = self._n_lines = 0

    def watch(self, model: Model, last: bool = False) -> None:
        """Call after each batch. It reviews the fields when some appear, or `n_learnt` doubles."""
        n_features, n_learnt = model.size.features, model.n_learnt
        grown = n_features > self._n_features * (1 if n_features < 1000 else 1.1)
        if not (last or grown or n_learnt >= self._next_review):
            return
        self._n_features = n_features
        self._next_review = n_learnt + min(n_learnt + 1, _LONGEST_BETWEEN_REVIEWS)
        for caveat in clashing_labels(model):
            self._warn_once(caveat["code"], caveat["message"], always=True)
        for name, message in spoilt_by_outliers(model):
            self._warn_once(("outlier", name), message)
        if self._n_lines < _MOST_LINES_OF_KINDS or len(self._warned) <= _MOST_WARNINGS:
            features = model.describe_features()
            self._announce(features)
            # adaptive reads a number as a code and a time too, and learns which to believe.
            tries_codes = model.recipe()["model"] == "adaptive"
            for name, feature in features.items():
                if doubt := _doubt(field := field_of(name), feature, tries_codes):
                    flag = shlex.quote(repr(field)[1:-1])
                    self._warn_once(
                        ("kind", field), f"field {quote(name)} looks like {doubt} {flag}"
                    )

    def _announce(self, features: dict[Hashable, Feature]) -> None:
        if self._n_lines >= _MOST_LINES_OF_KINDS:
            return
        by_kind = defaultdict(list)
        for name, feature in features.items():
            if name not in self._announced:
                by_kind[feature.kind].append(name)
        self._announced, self._n_lines = set(features), self._n_lines + len(by_kind)
        for kind, names in by_kind.items():
            more = f" and {len(names) - _NAMES_A_LINE:,} more" * (len(names) > _NAMES_A_LINE)
            log.info("%s: %s%s", kind, ", ".join(map(quote, names[:_NAMES_A_LINE])), more)

    def _warn_once(self, key: Hashable, message: str, always: bool = False) -> None:
        if key in self._warned or (len(self._warned) > _MOST_WARNINGS and not always):
            return
        self._warned.add(key)
        is_last = len(self._warned) > _MOST_WARNINGS and not always
        log.warning("%s", "more fields look doubtful, and go unnamed" if is_last else message)


def _doubt(name: str, feature: Feature, tries_codes: bool) -> str | None:
    """What the field looks like, and the option to give for it."""
    if feature.kind == "categorical" and feature.is_identifier:
        if any(" " in text or "/" in text for text in map(str, feature.examples)):
            return None if tries_codes else "text, since nearly every value is new: --text"
        return "an identifier, since nearly every value is new: --ignore"
    if feature.kind != "numeric" or feature.declared or tries_codes:
        return None
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    if words[-1] in _TIMES or _is_recent_epoch(feature):
        return "a timestamp, but is taken as a quantity: --ignore"
    if words[-1] in _IDS:
        return "an identifier, but is taken as a quantity: --ignore it, or --categorical"
    if words[-1] in _CODES or "zip" in words:
        return "a code such as a zip code, but is taken as a quantity: --categorical"
    return None


def _is_recent_epoch(feature: Feature) -> bool:
    """Seconds to nanoseconds since 1970, from 2001 to 2096, spread over under five years."""
    units = (1, 1e3, 1e6, 1e9)
    return any(
        1e9 < feature.mean / unit < 4e9 and feature.variance**0.5 / unit < 5e7 for unit in units
    )
