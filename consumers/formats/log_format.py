"""The options that tell a reader what a log can't say of itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..declarations import names, option
from ..errors import UsageError


@dataclass(frozen=True, kw_only=True)
class LogFormat:
    encoding: str = option("utf-8", "NAME", "The logs' encoding.")
    columns: Sequence[str] | None = option(
        None, "A,B,...", "Name the columns of a table that has no header.", parse=names
    )
    separator: str | None = option(None, "CHARACTER", "A table's separator, if in doubt.")
    decimal: Literal[".", ","] | None = option(None, None, "A table's decimal mark, if in doubt.")
    time: Sequence[str] = option(
        (),
        "FIELD",
        "The field of times, to join late labels in logs that have no timestamps. "
        "Give it twice if the labels have another.",
    )

    def __post_init__(self) -> None:
        times = (self.time,) if isinstance(self.time, str) else tuple(self.time or ())
        object.__setattr__(self, "time", times)
        if len(times) > 2:
            raise UsageError("--time takes the events' field, and then at most the labels'")
        if self.separator is not None and len(self.separator) != 1:
            raise UsageError("--separator takes one character")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise UsageError(f"--encoding: unknown encoding {self.encoding!r}") from None
