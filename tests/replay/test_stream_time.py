import random

import numpy as np
import pytest

from streamnb_consumers.processing.merging import Merger
from streamnb_consumers.processing.stream_time import (
    NO_TIME,
    RECENT,
    WITNESSES,
    StreamTime,
    Units,
    judged,
)
from tests.support.streams import as_records

NOW = 1_800_000_000_000


def disordered(seed, size=400):
    rng = random.Random(seed)
    strays = [0] * 20 + [10**6, -(10**6)]
    return np.array([NOW + 10 * at + rng.randrange(30) + rng.choice(strays) for at in range(size)])


@pytest.mark.parametrize("seed", range(10))
def test_stream_time_is_what_enough_recent_records_reached_however_they_are_cut(seed):
    times, time = disordered(seed), StreamTime()
    padded = [NO_TIME] * (RECENT - 1) + times.tolist()
    reached = [sorted(padded[at : at + RECENT])[-WITNESSES] for at in range(len(times))]
    found = np.concatenate([time.follow(some) for some in np.array_split(times, 1 + 9 * seed)])
    assert found.tolist() == np.maximum.accumulate(reached).tolist()


def test_stream_time_waits_only_for_sources_with_records_to_come():
    time, fast, slow, unheard = StreamTime(), ("events", 0), ("labels", 0), ("labels", 1)
    time.note({fast: 10}, 900)
    time.note({slow: 10}, 100)
    for ends, now in [({slow: 11, unheard: 1}, NO_TIME), ({slow: 11}, 100), ({slow: 10}, 900)]:
        time.catch_up({fast: 10, unheard: 0} | ends)
        assert time.now == now


def test_a_stray_has_no_turn_and_the_next_records_window():
    evidence, opens = judged(np.array([1, 500, 501, *range(2, 20)]))
    assert (evidence[:4].tolist(), opens[:4].tolist()) == ([1, NO_TIME, NO_TIME, 2], [1, 2, 2, 2])


def test_one_old_record_does_not_open_its_neighbours_window_early():
    assert judged(np.array([500, 501, 1])).opens.tolist() == [500, 501, 1]


@pytest.mark.parametrize("seed", range(10))
def test_a_backlog_is_merged_alike_however_it_is_fetched(seed):
    times = {name: disordered(f"{seed}{name}") for name in ("events", "labels")}
    logs = {name: as_records([b""] * 400, [name] * 400) for name in times}

    def merged(sizes):
        merger, read, order = Merger(list(logs)), dict.fromkeys(logs, 0), []
        while len(order) < 800:
            name = random.choice(list(logs))
            start, read[name] = read[name], min(read[name] + random.choice(sizes), 400)
            part = logs[name].between(start, read[name])
            merger.add(name, part, times[name][start : read[name]])
            taken = merger.take(random.choice(sizes), {n: 400 - at for n, at in read.items()})
            order += zip(taken.topics, taken.offsets, strict=True)
        return order

    random.seed(seed)
    assert merged([1, 7, 60]) == merged([800])


def test_other_units_are_converted_and_named_once(caplog):
    units, stamps = Units(), [NOW, NOW // 1000, NOW * 1000, NOW * 10**6, None]
    for _ in range(2):
        times = units.times_of(as_records([b""] * 5, times=stamps))
        assert times.tolist() == [NOW] * 4 + [NO_TIME]
    assert len(caplog.messages) == 3
    assert "events partition 0, offset 1: timestamp 1800000000 is in seconds" in caplog.text


def test_times_that_count_from_zero_are_not_taken_for_seconds():
    units, days = Units(), [86_400_000 * day for day in range(60)]
    for some in (days[:20], days[20:]):
        assert units.times_of(as_records([b""] * len(some), times=some)).tolist() == some
