"""AdaptiveNB and NaiveBayes beside River: `python -m benchmarks.accuracy --data FOLDER`.

Every stream is run test-then-train, with labels at once and 100 events late.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import drifting
from benchmarks.drifting import Stream
from benchmarks.rivals import DELAY, Scores, evaluate, microseconds, rivals
from benchmarks.samples import samples
from streamnb import AdaptiveNB, NaiveBayes

OURS = {"NaiveBayes": NaiveBayes, "AdaptiveNB": AdaptiveNB}
RARE_SEED = 1
"""The model was designed on seed 0."""
TIMINGS = 3
Streams = dict[str, Callable[[], Stream]]
Results = dict[str, dict[str, Scores]]
"""[model][delay]"""


class Cache:
    """River's results, which take minutes. Delete the file to measure them again."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.known = json.loads(path.read_text()) if path and path.exists() else {}

    def get(self, key: str, measure: Callable[[], Any]) -> Any:
        if key not in self.known:
            self.known[key] = measure()
            if self.path:
                self.path.write_text(json.dumps(self.known))
        return self.known[key]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of NAME.csv.gz and streams.json")
    parser.add_argument("--cache", type=Path, help="a file in which to keep River's results")
    arguments = parser.parse_args()
    cache, real = Cache(arguments.cache), samples(arguments.data) if arguments.data else {}
    design: Streams = {name: partial(make, 0) for name, make in drifting.DESIGN.items()}
    if real:
        compare("Real streams", real, cache)
    compare("Generated streams used in design", design, cache)
    compare("River's streams, seen once in design", drifting.SEEN_ONCE, cache)
    compare("River's generators, held out", drifting.HELD_OUT, cache)
    rare_class(cache)
    speed(real or design, cache)


def compare(title: str, streams: Streams, cache: Cache) -> None:
    rows: dict[int, list[list[str]]] = {0: [], DELAY: []}
    ratios = []
    for name, make in streams.items():
        stream = make()
        ours, theirs = _ours(stream), _theirs(name, stream, cache)
        for delay, table in rows.items():
            table.append([name, *_cells(stream, ours, theirs, delay)])
        if "text" not in stream.kinds.values():
            lowest = min(scores["0"]["log_loss"] for scores in theirs.values())
            ratios.append(ours["AdaptiveNB"]["0"]["log_loss"] / lowest)
    header = ["Stream", "Repeat last", "River's best accuracy", "River's best log loss", *OURS]
    for delay, table in rows.items():
        late = f"labels {delay} late" if delay else "labels at once"
        _print(f"{title}, {late}", [*header, "Calibration error", "Behind in"], table)
    if ratios:
        print(f"Tabular log loss at once is {geometric_mean(ratios):.3f} of River's best.\n")


def _ours(stream: Stream) -> Results:
    return {name: evaluate(kind(features=stream.kinds), stream) for name, kind in OURS.items()}


def _theirs(name: str, stream: Stream, cache: Cache) -> Results:
    return {
        rival: cache.get(f"{name}/{rival}", partial(evaluate, model, stream))
        for rival, model in rivals(stream.kinds).items()
    }


def _cells(stream: Stream, ours: Results, theirs: Results, delay: int) -> list[str]:
    labels, key = np.array(stream.labels), str(delay)
    repeated = 100 * np.sum(labels[delay + 1 :] == labels[: -delay - 1]) / len(labels)
    accuracy, most_accurate = max((found[key]["accuracy"], name) for name, found in theirs.items())
    loss, least_loss = min((found[key]["log_loss"], name) for name, found in theirs.items())
    adaptive = ours["AdaptiveNB"][key]
    behind = {"accuracy": adaptive["accuracy"] < accuracy, "log loss": adaptive["log_loss"] > loss}
    return [
        f"{repeated:.1f}",
        f"{accuracy:.2f} {most_accurate}",
        f"{loss:.3f} {least_loss}",
        *(
            f"{found[key]['accuracy']:.2f} / {found[key]['log_loss']:.3f}"
            for found in ours.values()
        ),
        f"{adaptive['calibration']:.3f}",
        ", ".join(measure for measure in behind if behind[measure]),
    ]


def rare_class(cache: Cache) -> None:
    """River is spared the two id fields, of which it would keep every value."""
    results = _theirs("rare class", drifting.rare_class(RARE_SEED, identifiers=False), cache)
    results |= _ours(drifting.rare_class(RARE_SEED))
    precisions = [f"{found[str(DELAY)]['average_precision']:.3f}" for found in results.values()]
    _print(f"Average precision on 0.2% positives, labels {DELAY} late", results, [precisions])


def speed(streams: Streams, cache: Cache) -> None:
    times = {}
    for name, make in streams.items():
        stream = make()
        if (forest := rivals(stream.kinds).get("ARF")) is not None:
            times[name] = (
                cache.get(f"{name}/ARF/microseconds", partial(microseconds, forest, stream)),
                min(microseconds(AdaptiveNB(stream.kinds), stream) for _ in range(TIMINGS)),
                min(_batch_microseconds(stream) for _ in range(TIMINGS)),
            )
    times["geometric mean"] = tuple(map(geometric_mean, zip(*times.values(), strict=True)))
    rows = [
        [name, f"{forest:.0f}", *(f"{own:.2f} ({forest / own:.0f}x)" for own in adaptive)]
        for name, (forest, *adaptive) in times.items()
    ]
    header = ["Stream", "ARF", "AdaptiveNB, one event a call", "AdaptiveNB, `predict_learn_many`"]
    _print("CPU microseconds to predict and learn an event", header, rows)


def _batch_microseconds(stream: Stream) -> float:
    table, labels = pd.DataFrame(stream.events), np.array(stream.labels)
    start = time.process_time()
    AdaptiveNB(stream.kinds).predict_learn_many(table, labels)
    return (time.process_time() - start) * 1e6 / len(labels)


def _print(title: str, header: Iterable[str], rows: list[list[str]]) -> None:
    header = list(header)
    print(f"### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


if __name__ == "__main__":
    main()
