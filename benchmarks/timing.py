"""How a row of the table is measured."""

import gc
import os
import subprocess
import sys
import time
from typing import NamedTuple

STREAMNB = [sys.executable, "-m", "streamnb_consumers"]
SHORTEST_RUN = 0.05


class Row(NamedTuple):
    path: str
    shape: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    """The least ratio to the peer or, with no peer, the most that ours may be."""
    unit: str = "µs"

    @property
    def ratio(self):
        return self.theirs and self.theirs / self.ours

    @property
    def is_met(self):
        return self.target and (
            self.ratio >= self.target if self.theirs else self.ours < self.target
        )


def cpu_seconds(call, repeats=3):
    """The least CPU time a call of a few runs. A run repeats a short call, as a stream would."""
    times = []
    for _ in range(repeats):
        gc.collect()
        start, calls = time.process_time(), 0
        while (spent := time.process_time() - start) < SHORTEST_RUN:
            call()
            calls += 1
        times.append(spent / calls)
    return min(times)


class Cost(NamedTuple):
    cpu: float
    elapsed: float


def run(command, **options):
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options
    )
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, errors.decode()
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start)


def best(command, repeats=2):
    return Cost(*map(min, zip(*(run(command) for _ in range(repeats)), strict=True)))


def per_event(full, empty, size):
    """Microseconds an event, less what the same command takes to start and stop."""
    return Cost(*((a - b) / size * 1e6 for a, b in zip(full, empty, strict=True)))
