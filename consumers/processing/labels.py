"""Labels that are written in different ways but mean one class."""

import unicodedata
from collections.abc import Collection, Iterable

from streamnb.records import as_text


def normalized(label: str) -> str:
    """In one Unicode form, with no spaces round it."""
    return unicodedata.normalize("NFC", label).strip()


class ClassNames:
    """Gives each label its class. A model may hold classes that were never normalized."""

    def __init__(self, classes: Iterable[object] = ()) -> None:
        names = sorted(filter(normalized, map(as_text, classes)))
        self._classes = {normalized(name): name for name in names} | {name: name for name in names}

    def of(self, label: str) -> str:
        name = normalized(label)
        return self._classes.get(label) or self._classes.get(name, name)


def class_named(name: str | None, classes: Collection[str | None]) -> str | None:
    """The class that an option means. A table's `True` is read as the class `true`."""
    if name is None or name in classes:
        return name
    return next((one for one in classes if one and _loosely(one) == _loosely(name)), name)


def _loosely(label: str) -> str:
    label = normalized(label)
    return label.lower() if label.lower() in ("true", "false") else without_point_zero(label)


def without_point_zero(text: str) -> str:
    """pandas writes 7 as "7.0" in a column that has gaps."""
    return text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdigit() else text
