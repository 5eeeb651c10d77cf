"""Generated events."""

import json
import random

from streamnb_consumers.records import Record, Records


def events(size, seed=0, first=0):
    rng = random.Random(seed)
    for index in range(first, first + size):
        label = rng.choice(["ok", "ok", "ok", "fraud", "review"])
        lean = ["ok", "fraud", "review"].index(label)
        yield {
            "id": f"e{index}",
            "amount": round(rng.gauss(50 + 20 * lean, 15), 2),
            "visits": rng.randint(0, 5 + lean),
            "country": rng.choice(["DE", "FR", "US", "BR", "NG"][lean : lean + 3]),
            "device": f"d{int(rng.expovariate(0.05))}",
            "label": label,
        }


def as_records(values, topics=None, times=None):
    return Records.of(
        Record(
            topics[at] if topics else "events",
            0,
            at,
            times[at] if times else at,
            None,
            json.dumps(value).encode() if isinstance(value, dict) else value,
        )
        for at, value in enumerate(values)
    )
