"""Logs each field's kind once, and names the fields whose kind looks misjudged."""

import logging
import re
import shlex
from collections import defaultdict
from collections.abc import Hashable

from streamnb import Model
from streamnb.records import Feature, quote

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
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:")


class Diagnostics:
    def __init__(self) -> None:
        self._announced: set[Hashable] = set()
        self._advised: set[Hashable] = set()
        self._n_features = self._next_review = 0

    def watch(self, model: Model, last: bool = False) -> None:
        """Call after each batch. It reviews the fields when some appear, or `n_learnt` doubles."""
        n_features = model.size.features
        grown = n_features > self._n_features * (1 if n_features < 1000 else 1.1)
        if not (last or grown or model.n_learnt >= self._next_review):
            return
        self._n_features, self._next_review = n_features, 2 * model.n_learnt + 1
        features = model.describe_features()
        by_kind = defaultdict(list)
        for name, feature in features.items():
            if name not in self._announced:
                by_kind[feature.kind].append(quote(name))
        self._announced.update(features)
        for kind, names in by_kind.items():
            log.info("%s: %s", kind, ", ".join(names))
        for name, feature in features.items():
            if name not in self._advised and (doubt := _doubt(str(name), feature)):
                self._advised.add(name)
                flag = shlex.quote(repr(str(name))[1:-1])
                log.warning("field %s looks like %s %s", quote(name), doubt, flag)


def _doubt(name: str, feature: Feature) -> str | None:
    """What the field looks like, and the option that settles it."""
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    if feature.kind == "numeric" and not feature.declared:
        if words[-1] in _TIMES or _is_recent_epoch(feature):
            return "a timestamp, but is taken as a quantity: --ignore"
        if words[-1] in _IDS:
            return "an identifier, but is taken as a quantity: --ignore it, or --categorical"
        if words[-1] in _CODES or "zip" in words:
            return "a code such as a zip code, but is taken as a quantity: --categorical"
    if feature.kind != "categorical":
        return None
    texts = [example for example in feature.examples if isinstance(example, str)]
    if (
        not feature.declared
        and feature.distinct >= 20
        and sum(map(_is_quantity, texts)) > 0.7 * len(feature.examples)
    ):
        return "a quantity, but is taken as a category: --numeric"
    varied = feature.distinct > feature.seen / 2 and not feature.declared
    if varied and sum(map(_is_prose, texts)) > len(feature.examples) / 2:
        return "prose, but is taken as a category: --text"
    if varied and texts and all(map(_DATE.match, texts)):
        return "a timestamp, but is taken as a category: --ignore"
    return (
        "an identifier, since nearly every value is new: --ignore"
        if feature.is_identifier
        else None
    )


def _is_recent_epoch(feature: Feature) -> bool:
    """Seconds to nanoseconds since 1970, from 2001 to 2096, spread over under five years."""
    units = (1, 1e3, 1e6, 1e9)
    return any(
        1e9 < feature.mean / unit < 4e9 and feature.variance**0.5 / unit < 5e7 for unit in units
    )


def _is_quantity(text: str) -> bool:
    return re.fullmatch(r"-?(\d+\.\d+|0|[1-9]\d{0,3})", text) is not None


def _is_prose(text: str) -> bool:
    return len(text.split()) >= 4 or sum(character >= "\u0e00" for character in text) >= 10
