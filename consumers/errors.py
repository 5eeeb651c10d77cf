"""The errors that end a run. Each message is one line that names the cause."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """The call was wrong: exit code 2."""


class StreamError(Exception):
    """The call was right, but a log, topic or broker stopped it: exit code 1."""


def nearest(name: str, names: Iterable[str]) -> str:
    """A hint to end a message with, if one of `names` is close to `name`."""
    by_fold = {other.casefold(): other for other in names}
    close = difflib.get_close_matches(name.casefold(), by_fold, n=1, cutoff=0.5)
    return f"; did you mean {by_fold[close[0]]!r}?" if close else ""
