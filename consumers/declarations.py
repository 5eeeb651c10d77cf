"""Declares an option once, as a field of a dataclass.

The field's name and type give the flag, the STREAMNB_* variable and the TOML key (see
`cli/flags.py`), and `shared` makes it a setting that a group stores. `--help` imports every
module that declares options, so none of them may import `streamnb` at its top.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

Shared = Literal["group", "followers"]
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "": 1}


class Declaration(NamedTuple):
    default: Any
    metavar: str | None
    help: str
    parse: Callable[[str], Any] | None
    shared: Shared | None


def option(
    default: Any,
    metavar: str | None,
    help: str,
    *,
    parse: Callable[[str], Any] | None = None,
    shared: Shared | None = None,
) -> Any:
    """A dataclass field that is also an option. `dataclasses.MISSING` makes it required.

    `parse` turns the flag's text into the field's value, where the field's type doesn't say how.
    The default is then text too. With `shared="group"`, a group stores the value and refuses a
    worker that has another. With "followers", the groups that follow it take the value on too.
    """
    value = parse(default) if parse and isinstance(default, str) else default
    declaration = Declaration(default, metavar, help, parse, shared)
    return dataclasses.field(default=value, metadata={Declaration: declaration})


def declared(kind: Any) -> Iterator[tuple[dataclasses.Field[Any], Declaration]]:
    """The options of a dataclass, or of one of its instances."""
    return ((field, field.metadata[Declaration]) for field in dataclasses.fields(kind))


def duration(text: str) -> float:
    """In seconds."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*(ms|s|m|h|d|)", text)
    if match is None:
        raise ValueError(f"{text!r} is not a duration such as 90s, 15m, 12h or 7d")
    return float(match[1]) * _SECONDS[match[2]]


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
