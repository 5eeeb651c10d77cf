"""River's classifiers at their defaults, and the test-then-train loop that scores any model."""

import math
import time
from collections import Counter
from typing import Any

import numpy as np
from river import (
    compose,
    feature_extraction,
    forest,
    linear_model,
    naive_bayes,
    preprocessing,
    tree,
)

from benchmarks.drifting import Stream

DELAY = 100
CALIBRATION_BINS = 15
Scores = dict[str, float]


class CategoricalNB(naive_bayes.CategoricalNB):
    """River's, with running totals: it sums over all categories for each prediction."""

    def __init__(self) -> None:
        super().__init__()
        self.totals: Counter[Any] = Counter()

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        super().learn_one(x, y)
        self.totals.update((f, y) for f in x)

    def p_feature_given_class(self, f: Any, v: Any, c: Any) -> float:
        values = self.feature_counts[f]
        count = values[v][c] if v in values else 0
        return (count + self.alpha) / (self.totals[f, c] + self.alpha * max(1, len(values)))


class MixedNB:
    """River's CategoricalNB and GaussianNB as one model, with the prior counted once."""

    def __init__(self) -> None:
        self.words, self.numbers = CategoricalNB(), naive_bayes.GaussianNB()

    def learn_one(self, x: dict[str, Any], y: int) -> None:
        self.words.learn_one({f: v for f, v in x.items() if type(v) is str}, y)
        self.numbers.learn_one({f: v for f, v in x.items() if type(v) is not str}, y)

    def predict_proba_one(self, x: dict[str, Any]) -> dict[Any, float]:
        words = self.words.joint_log_likelihood({f: v for f, v in x.items() if type(v) is str})
        logs = self.numbers.joint_log_likelihood({f: v for f, v in x.items() if type(v) is not str})
        logs = {c: log + words[c] - math.log(self.numbers.p_class(c)) for c, log in logs.items()}
        highest = max(logs.values(), default=0)
        odds = {c: math.exp(log - highest) for c, log in logs.items()}
        total = sum(odds.values())
        return {c: share / total for c, share in odds.items()}


def rivals(kinds: dict[str, str]) -> dict[str, Any]:
    """New models, by name, that suit features of these kinds."""
    words, numbers, texts = (
        [name for name in kinds if kinds[name] == kind]
        for kind in ("categorical", "numeric", "text")
    )
    if texts:
        return {
            "multinomial": feature_extraction.BagOfWords(texts[0]) | naive_bayes.MultinomialNB()
        }
    encoders = [compose.Select(*numbers) | preprocessing.StandardScaler()] if numbers else []
    if words:
        encoders.append(compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True))
    return {
        "NB": MixedNB(),
        "tree": tree.HoeffdingTreeClassifier(nominal_attributes=words),
        "adaptive tree": tree.HoeffdingAdaptiveTreeClassifier(nominal_attributes=words, seed=0),
        "softmax": compose.TransformerUnion(*encoders) | linear_model.SoftmaxRegression(),
        "ARF": forest.ARFClassifier(nominal_attributes=words, seed=0),
    }


def evaluate(model: Any, stream: Stream) -> dict[str, Scores]:
    """Scores at both delays from one pass: the same model predicts this event and a later one."""
    events, labels, _ = stream
    prompt, late = np.zeros((2, len(labels), max(labels) + 1))
    for index, (x, y) in enumerate(zip(events, labels, strict=True)):
        for table, at in ((prompt, index), (late, index + DELAY)):
            if index and at < len(events):
                for label, probability in model.predict_proba_one(events[at]).items():
                    table[at, label] = probability
        model.learn_one(x, y)
    return {"0": scores(prompt, labels), str(DELAY): scores(late, labels)}


def scores(probabilities: Any, labels: Any) -> Scores:
    """An event with no prediction counts as wrong, and probabilities are clipped at 1e-15."""
    labels = np.asarray(labels)
    given, confidence = probabilities[np.arange(len(labels)), labels], probabilities.max(axis=1)
    right = (probabilities.argmax(axis=1) == labels) & (given > 0)
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return {
        "accuracy": 100 * float(right.mean()),
        "log_loss": float(-np.log(np.clip(given, 1e-15, 1)).mean()),
        "calibration": float(np.abs(np.bincount(bins, confidence - right)).sum() / len(labels)),
        "average_precision": average_precision(probabilities[:, 1], labels == 1),
    }


def average_precision(score: Any, positive: Any) -> float:
    """Precision at each positive's score, with ties counted together."""
    lowest = score[positive]
    flagged = len(score) - np.searchsorted(np.sort(score), lowest)
    return float(np.mean((len(lowest) - np.searchsorted(np.sort(lowest), lowest)) / flagged))


def microseconds(model: Any, stream: Stream) -> float:
    """CPU time an event, to predict it and then learn it."""
    start = time.process_time()
    for x, y in zip(stream.events, stream.labels, strict=True):
        model.predict_proba_one(x)
        model.learn_one(x, y)
    return (time.process_time() - start) * 1e6 / len(stream.labels)
