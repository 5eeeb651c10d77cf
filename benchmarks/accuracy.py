"""AdaptiveNB beside its strongest rivals: `make accuracy DATA=FOLDER`.

Every stream is run test-then-train. The rivals are told each field's kind, and AdaptiveNB isn't.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks import drifting, rivals
from benchmarks.drifting import Stream
from benchmarks.rivals import DELAYS, ByDelay, Scores, evaluate
from benchmarks.samples import samples
from streamnb import AdaptiveNB, NaiveBayes

PROMPT, LATE = map(str, DELAYS)
MOA = "MOA, not run here"
LIVE = {
    "LightGBM": rivals.refitted_lightgbm,
    "River's ARF": rivals.random_forest,
    "MultinomialNB": rivals.multinomial,
}


class Rivals:
    """Runs them, or recalls their scores from a file, since they take minutes."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.known = json.loads(path.read_text()) if path and path.exists() else {}

    def scores(self, rival: str, name: str, stream: Stream) -> ByDelay:
        if rival == MOA:
            recorded = dict(zip(("accuracy", "log_loss"), rivals.MOA.get(name, ()), strict=False))
            return {PROMPT: recorded} if recorded else {}
        if (key := f"{name}/{len(stream.labels)}/{rival}") not in self.known:
            self.known[key] = LIVE[rival](stream)
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.write_text(json.dumps(self.known))
        return self.known[key]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of NAME.csv.gz and streams.json")
    parser.add_argument("--cache", type=Path, help="a file in which to keep the rivals' scores")
    arguments = parser.parse_args()
    others, online = Rivals(arguments.cache), ["LightGBM", "River's ARF"]
    if arguments.data:
        compare("Real tables", samples(arguments.data, text=False), ["LightGBM", MOA], others)
        compare("Real texts", samples(arguments.data, text=True), ["MultinomialNB"], others)
    compare("River's data sets", drifting.BUNDLED, online, others)
    compare("River's generators", drifting.generators(drifting.HELD_OUT_SEED), online, others)
    rare_class(others)


def compare(
    title: str, streams: dict[str, Callable[[], Stream]], against: list[str], others: Rivals
) -> None:
    rows, ratios = [], []
    for name, make in streams.items():
        stream = make()
        ours = evaluate(AdaptiveNB(), stream)
        theirs = [others.scores(rival, name, stream) for rival in against]
        prompt, late = ([found[delay] for found in theirs if delay in found] for delay in ours)
        if len(prompt) == len(against):
            ratios.append(ours[PROMPT]["log_loss"] / _best(prompt)["log_loss"])
        rows.append(
            [
                name,
                *(_cell(found.get(PROMPT)) for found in theirs),
                _cell(evaluate(NaiveBayes(), stream)[PROMPT]),
                _cell(ours[PROMPT], _best(prompt)),
                f"{ours[PROMPT]['calibration']:.3f}",
                _cell(_best(late)),
                _cell(ours[LATE], _best(late)),
            ]
        )
    header = ["Stream", *against, "NaiveBayes", "AdaptiveNB", "Calibration error"]
    _print(title, [*header, "Late: best rival run", "Late: AdaptiveNB"], rows)
    if ratios:
        mean = geometric_mean(ratios)
        print(f"Over {len(ratios)} streams, log loss is {mean:.3f} of the best rival's.\n")


def rare_class(others: Rivals) -> None:
    """LightGBM is spared the two id fields."""
    stream = drifting.rare_class(drifting.HELD_OUT_SEED)
    without_ids = drifting.rare_class(drifting.HELD_OUT_SEED, identifiers=False)
    results = {
        "LightGBM": others.scores("LightGBM", "rare class", without_ids),
        "NaiveBayes": evaluate(NaiveBayes(), stream),
        "AdaptiveNB": evaluate(AdaptiveNB(), stream),
        "AdaptiveNB, kinds declared": evaluate(AdaptiveNB(stream.kinds), stream),
    }
    precisions = [f"{found[LATE]['average_precision']:.3f}" for found in results.values()]
    _print("Average precision on 0.2% positives, with late labels", list(results), [precisions])


def _best(found: list[Scores]) -> Scores:
    return {
        "accuracy": max(scores["accuracy"] for scores in found),
        "log_loss": min(scores["log_loss"] for scores in found),
    }


def _cell(scores: Scores | None, rival: Scores | None = None) -> str:
    """A figure that is behind the rival's is bold."""
    if scores is None:
        return ""
    accuracy, loss = f"{scores['accuracy']:.2f}", f"{scores['log_loss']:.3f}"
    if rival and scores["accuracy"] < rival["accuracy"]:
        accuracy = f"**{accuracy}**"
    if rival and scores["log_loss"] > rival["log_loss"]:
        loss = f"**{loss}**"
    return f"{accuracy} / {loss}"


def _print(title: str, header: Sequence[str], rows: list[list[str]]) -> None:
    print(f"## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


if __name__ == "__main__":
    main()
