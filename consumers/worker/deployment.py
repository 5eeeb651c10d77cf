"""Which topics a worker reads and writes, and how it starts and stops."""

import os
from dataclasses import MISSING, dataclass
from typing import Literal

from ..declarations import duration, option
from ..errors import UsageError


@dataclass(frozen=True)
class Deployment:
    topic: str = option(MISSING, None, "The topic of events.", shared="group")
    group: str = option(MISSING, None, "The consumer group, which also names the model.")
    predictions_topic: str = option("", "TOPIC", "[default: GROUP.predictions]")
    rejects_topic: str = option("", "TOPIC", "[default: GROUP.rejects]")
    learn: bool = option(True, None, "Only predict, from --load or --follow.", shared="group")
    follow: str | None = option(None, "GROUP", "Predict from another group's live model.")
    from_group: str | None = option(None, "GROUP", "Start a new group where a stopped one ended.")
    start: Literal["earliest", "latest"] = option("earliest", None, "Where a new group begins.")
    skip_gaps: bool = option(False, None, "Go on when unread records have aged out of the topic.")
    exit_at_end: bool = option(
        False, None, "Exit once the records that were there at the start are done."
    )
    checkpoint_every: float = option(
        "60s", "TIME", "The longest wait for a checkpoint.", parse=duration
    )
    checkpoint_dir: str | os.PathLike[str] | None = option(
        None, "DIR", "Also keep the last three checkpoints here."
    )
    state_dir: str | os.PathLike[str] | None = option(
        None, "DIR", "Where waiting events go once they outgrow memory.  [default: temporary]"
    )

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


def repartition_of(group: str) -> str:
    return f"{group}.repartition"
