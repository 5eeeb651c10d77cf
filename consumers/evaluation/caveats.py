"""Reasons not to take a run's scores at face value."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import TypedDict

from streamnb import Model
from streamnb.records import as_text, quote

from ..processing.labels import normalized, without_point_zero

_MOST_NAMED = 3


class Caveat(TypedDict):
    code: str
    message: str


def mostly_rejected(rejected: int, records: int) -> Iterator[Caveat]:
    if 2 * rejected > records:
        message = f"most records were rejected: {rejected:,} of {records:,}"
        yield Caveat(code="mostly_rejected", message=message)


def one_class(model: Model, unlabelled: int) -> Iterator[Caveat]:
    if model.size.classes == 1:
        name = quote(as_text(model.classes_[0]))
        message = f"only one class was learnt, {name}, so the scores mean nothing"
        if unlabelled > 0:
            message += (
                f"; if the {unlabelled:,} events with no label are another, give --default-label"
            )
        yield Caveat(code="one_class", message=message)


def unlearnt(labels: int, model: Model) -> Iterator[Caveat]:
    if labels:
        limit = model.schema.limits.classes
        message = f"{labels:,} labels weren't learnt: no room at the limit classes={limit}"
        yield Caveat(code="unlearnt_labels", message=message)


def clashing_labels(model: Model) -> Iterator[Caveat]:
    alike = defaultdict(list)
    for name in map(as_text, model.classes_):
        key = without_point_zero(normalized(name))
        key = key.casefold() if len(key) > 1 else key  # letters may well be classes
        alike[{"true": "1", "false": "0"}.get(key, key)].append(name)
    clashes = [" and ".join(map(quote, names[:4])) for names in alike.values() if len(names) > 1]
    if clashes:
        listed = ", ".join(clashes[:_MOST_NAMED])
        message = f"labels that look like one class in two spellings are learnt apart: {listed}"
        yield Caveat(code="clashing_labels", message=message)


def likely_leaks(leaks: dict[str, float]) -> Iterator[Caveat]:
    for field, share in islice(leaks.items(), _MOST_NAMED):
        message = (
            f"field {quote(field)} is a likely leak: alone, it gives the label away {share:.1%} "
            "of the time. If it isn't known when the prediction is made, --ignore it"
        )
        yield Caveat(code="likely_leak", message=message)
