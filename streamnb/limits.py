"""What a model refuses, so that no input can exhaust time or memory."""

from dataclasses import dataclass

from streamnb.errors import Fault

LONGEST_NAME = 1000
# Squares of numbers this large still sum to a finite variance.
LARGEST_MAGNITUDE = 1e100
# An integer that kernels can still add to, and multiply by ten.
LARGEST_COUNT = 2**59


@dataclass(frozen=True)
class Limits:
    """Limits on events and on the model that learns them.

    >>> Limits(classes=5000).classes
    5000
    """

    event_bytes: int = 1 << 20
    """Size of one record in a log or topic."""
    depth: int = 16
    """Levels of nesting in an event."""
    fields: int = 10_000
    """Values in an event, after flattening."""
    features: int = 100_000
    """Feature names in the model."""
    classes: int = 1000
    """Classes in the model."""
    values: int | None = None
    """Categories and tokens kept before the rarest are evicted. None sizes it by the classes."""
    magnitude: float = LARGEST_MAGNITUDE
    """Largest learnt number, count or weight."""

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            kind, highest = (int, 2**31 - 1)
            if name == "magnitude":
                kind, highest = (int, float), LARGEST_MAGNITUDE  # type: ignore[assignment]
            if limit is None and name == "values":
                continue
            if not (isinstance(limit, kind) and 1 <= limit <= highest):
                raise ValueError(f"the limit {name} must be from 1 to {highest}, got {limit!r}")


def over_limit(limits: Limits, name: str, what: str) -> str:
    return f"{what}, over the limit {name}={getattr(limits, name)}"


def limit_fault(limits: Limits, name: str, what: str) -> Fault:
    return Fault(f"over_limit_{name}", over_limit(limits, name, what))
