"""The errors that streamnb raises on purpose."""

import reprlib

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 60


class InputError(ValueError):
    """An event, label or weight was refused. The model is unchanged."""


class ModelFileError(ValueError):
    """A model file can't be read or written."""


class MergeError(ValueError):
    """Two models don't add up. Both are unchanged."""


def quote(value: object) -> str:
    """A user's value as it appears in a message: short, and with control characters escaped."""
    return _brief.repr(value)
