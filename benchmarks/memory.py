"""Whether memory and speed stay flat over a long stream with an identifier in it."""

import os
import re
import subprocess
from pathlib import Path

import psutil

from benchmarks.timing import STREAMNB, Row

MILLIONS = 10


def rows(folder):
    command = [*STREAMNB, "replay", "-"]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    watched, seconds, peaks = psutil.Process(process.pid), [0.0], []
    for _ in range(MILLIONS):
        peak = 0
        for _ in range(100):
            digits = os.urandom(18 * 10_000).hex()  # as long as a UUID
            lines = (
                f'{{"trace":"{digits[36 * i : 36 * i + 36]}","shop":"s{i % 50}",'
                f'"amount":{i % 97},"label":{i % 2}}}\n'
                for i in range(10_000)
            )
            process.stdin.write("".join(lines).encode())
            peak = max(peak, watched.memory_info().rss)
        seconds.append(sum(watched.cpu_times()[:2]))
        peaks.append(peak)
    # The kernel's own high-water mark. The one that wait4 gives starts from this process's size.
    highest = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    process.stdin.close()
    assert process.wait() == 0
    path = "ten million events with a UUID field"
    yield Row(path, "peak memory", highest * 1024 / 1e6, target=500, unit="MB")
    yield Row(
        path,
        "memory in the last 3 million",
        max(peaks[7:]) / 1e6,
        "in millions 3 to 5",
        max(peaks[2:5]) / 1e6,
        unit="MB",
    )
    yield Row(
        path,
        "CPU in the last 3 million",
        (seconds[10] - seconds[7]) / 3,
        "in millions 3 to 5",
        (seconds[5] - seconds[2]) / 3,
    )
