"""What each part of AdaptiveNB is worth: `python -m benchmarks.ablation --data FOLDER`.

A part is removed by changing constants before the kernels compile, so each row runs in a process
of its own, with a cache of its own.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np
import pandas as pd

from benchmarks import drifting, rivals
from benchmarks.drifting import Stream
from benchmarks.samples import samples
from streamnb import AdaptiveNB
from streamnb.models.adaptive import tuning

DRAWS = 3
LATE = ("elec2", "bank", "airlines", "covertype")
"""The samples in which order matters most."""
REMOVALS: dict[str, dict[str, object]] = {
    "nothing": {},
    "crosses": {"PROMOTE_ABOVE": math.inf},
    "crosses over two": {"TRIAL_SIZES": (2,)},
    "finer pairs": {"FINER": 1.0},
    "several promotions a round": {"ALSO_ABOVE": math.inf},
    "slow counts": {"SLOW_RATE": 0.0},
    "fast counts": {"FAST_RATE": 0.0},
    "recent priors and gain": {"FINAL_MIX_RATE": 0.0},
    "corrections": {"CORRECTION_RATE": 0.0},
    "the linear term's slopes": {"SLOPE_RATE": 0.0},
    "the linear term's doubt of outliers": {"LABEL_NOISE": 0.0},
    "the drift alarm": {"DRIFT_ALARM": 0.0},
    "the learnt mix": {"STEADY_MIX_RATE": 0.0},
    "freshness": {"DOUBT": 1e9},
    "trust": {"TRUST_POWER": 0},
    "new bins": {"WIDENED": math.inf, "NARROWED": math.inf, "MOVED": math.inf},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real streams")
    parser.add_argument("--row", choices=REMOVALS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.row:
        print(_row(arguments.row, arguments.data))
        return
    print("| Removed | Tabular | Text | Labels late | Generated | Rare class |")
    print("|---" * 6 + "|", flush=True)
    for removed in REMOVALS:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--row", removed]
            subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)


def _row(removed: str, folder: Path) -> str:
    for name, value in REMOVALS[removed].items():
        setattr(tuning, name, value)
    real = {name: read() for name, read in samples(folder).items()}
    texts = [stream for stream in real.values() if "text" in stream.kinds.values()]
    tabular = [stream for stream in real.values() if "text" not in stream.kinds.values()]
    cells = [
        _summary([scores for stream in tabular for scores in _prompt(stream)]),
        _summary([scores for stream in texts for scores in _prompt(stream)]),
        _summary([_late(real[name]) for name in LATE if name in real]),
        _summary([scores for make in drifting.DESIGN.values() for scores in _prompt(make(0))]),
        f"{fmean(s['average_precision'] for s in _prompt(drifting.rare_class(0))):.3f}",
    ]
    return f"| {removed} | {' | '.join(cells)} |"


def _prompt(stream: Stream, draws: int = DRAWS) -> list[rivals.Scores]:
    """Names decide which crosses are tried, so renaming the features gives another draw."""
    table, labels, found = pd.DataFrame(stream.events), np.array(stream.labels), []
    for draw in range(draws):
        model = AdaptiveNB({name + "'" * draw: kind for name, kind in stream.kinds.items()})
        probabilities = model.predict_learn_many(table.add_suffix("'" * draw), labels)
        found.append(rivals.scores(probabilities.to_numpy(), labels))
    return found


def _late(stream: Stream) -> rivals.Scores:
    return rivals.evaluate(AdaptiveNB(stream.kinds), stream)[str(rivals.DELAY)]


def _summary(found: list[rivals.Scores]) -> str:
    accuracy = fmean(scores["accuracy"] for scores in found)
    return f"{accuracy:.2f} / {geometric_mean(scores['log_loss'] for scores in found):.4f}"


if __name__ == "__main__":
    main()
