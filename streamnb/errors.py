"""The errors that streamnb raises on purpose."""

import reprlib
from collections.abc import Callable, Hashable
from typing import NamedTuple

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60


class InputError(ValueError):
    """An event, label or weight was refused. The model is unchanged."""


class ModelFileError(ValueError):
    """A model file can't be read or written."""


class MergeError(ValueError):
    """Two models don't add up. Both are unchanged."""


class Fault(NamedTuple):
    """Why an event was refused."""

    code: str
    """The kind of fault, for programs: a few words that never change, such as "not_a_number"."""
    cause: str
    field: Hashable = None

    def __str__(self) -> str:
        return self.cause if self.field is None else f"field {quote(self.field)}: {self.cause}"


Refuse = Callable[[int, Fault], None]
"""Is told each refused row of a batch, and why."""


def quote(value: object) -> str:
    """A user's value as it appears in a message: short, and with control characters escaped."""
    return _brief.repr(value)
