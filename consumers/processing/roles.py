"""The fields of an event that are not features: its id, its label and its weight."""

from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streamnb.records import Fault, Labels, Refuse, as_text, quote

from ..options import LONGEST_ID, LONGEST_LABEL, is_label
from .labels import ClassNames, without_point_zero

NO_LABEL = 0
_NO_CLASSES = ClassNames()


def check_ids(ids: list[Any], field: str, refuse: Refuse) -> None:
    """Refuse each id that a prediction couldn't carry, and put None in its place."""
    if set(map(type, ids)) <= {type(None), int}:
        return
    for index, name in enumerate(ids):
        if name is None or (type(name) is str and name.isascii() and len(name) <= LONGEST_ID):
            continue
        try:
            fits = len(msgspec.json.encode(name)) <= LONGEST_ID
        except (TypeError, ValueError, RecursionError):
            fits = False
        if not fits:
            refuse(index, Fault("bad_id", f"an id is JSON of at most {LONGEST_ID} bytes", field))
            ids[index] = None


def weights_of(given: list[Any], field: str, most: float, refuse: Refuse) -> list[float]:
    weights = [1.0] * len(given)
    for index, weight in enumerate(given):
        if isinstance(weight, str):
            with suppress(ValueError):
                weight = float(weight)
        if type(weight) in (int, float) and 0 <= weight <= most:
            weights[index] = float(weight)
        elif weight is not None:
            rule = f"a weight is from 0 to {most:g}"
            refuse(index, Fault("bad_weight", f"{rule}, got {quote(weight)}", field))
    return weights


def labels_of(
    given: list[Any],
    field: str,
    refuse: Refuse,
    classes: ClassNames = _NO_CLASSES,
    default: str | None = None,
) -> Labels:
    """Labels as text, with `default` for a missing one. The code NO_LABEL is always among them."""
    labels, texts, refused = _told_apart(given), [], set()
    for code, label in enumerate(labels.names):
        is_scalar = isinstance(label, str | int | float)
        text = (classes.of(as_text(label)) or None) if is_scalar and label == label else None
        if not (is_label(text) and (is_scalar or label is None)):
            refused.add(code)
        texts.append(None if code in refused else text or default)
    rule = f"a label is a number, a boolean or text of at most {LONGEST_LABEL} characters"
    for index, code in enumerate(labels.codes.tolist() if refused else ()):
        if code in refused:
            refuse(index, Fault("bad_label", f"{rule}, got {quote(given[index])}", field))
    return labels.renamed(texts, first=[None])


def _told_apart(given: list[Any]) -> Labels:
    """Python takes True for 1, and can't hash a list, so mixed types are judged row by row."""
    kinds = set(map(type, given)) - {str, type(None)}
    if kinds <= {int, float} or kinds == {bool}:
        return Labels.of(given)
    return Labels(np.arange(len(given)), given)


def join_key(name: object) -> str | None:
    """An id as text, so that 7, 7.0, "7" and "7.0" are one event."""
    if type(name) is str:
        return without_point_zero(name) if name.endswith(".0") else name
    if type(name) is int:
        return str(name)
    if name is None:
        return None
    return as_text(name) if isinstance(name, int | float) else msgspec.json.encode(name).decode()
