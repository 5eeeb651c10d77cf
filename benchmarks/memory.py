"""Whether memory and speed stay flat over a long stream with an identifier in it."""

import os
import subprocess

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
    process.stdin.close()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    path = "ten million events with a UUID field"
    yield Row(path, "peak memory", usage.ru_maxrss / 1000, target=500, unit="MB")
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
