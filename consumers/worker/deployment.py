"""Which topics a worker reads and writes, and how it starts and stops."""

from dataclasses import dataclass
from typing import Literal

from ..errors import UsageError
from ..files import Path


@dataclass(frozen=True)
class Deployment:
    topic: str
    group: str
    predictions_topic: str = ""
    """By default GROUP.predictions."""
    rejects_topic: str = ""
    """By default GROUP.rejects."""
    learn: bool = True
    """When false, the worker scores from the model it was given or from the group it follows."""
    follow: str | None = None
    from_group: str | None = None
    """A stopped group whose model, positions and waiting events a new group starts from."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where a new group begins."""
    skip_gaps: bool = False
    """Go on when the next records have aged out of their topic."""
    exit_at_end: bool = False
    checkpoint_every: float = 60.0
    """Seconds. A busy group writes them more often, to keep its restore short."""
    checkpoint_dir: Path | None = None

    def __post_init__(self) -> None:
        for name in ("predictions", "rejects"):
            if not getattr(self, f"{name}_topic"):
                object.__setattr__(self, f"{name}_topic", f"{self.group}.{name}")
        if self.follow is not None:
            object.__setattr__(self, "learn", False)
        if self.start not in ("earliest", "latest"):
            raise UsageError(f"--start must be earliest or latest, got {self.start!r}")
        if self.group in (self.follow, self.from_group):
            raise UsageError("--follow and --from-group name another group than --group")
        if self.topic in (self.predictions_topic, self.rejects_topic):
            raise UsageError(f"the worker would read its own output from topic {self.topic!r}")


def model_log_of(group: str) -> str:
    return f"{group}.model-log"


def changelog_of(group: str) -> str:
    return f"{group}.waiting"
