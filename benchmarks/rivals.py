"""The models to beat, and the test-then-train scoring that they share with ours."""

import lightgbm
import numpy as np
import pandas as pd
from river import forest

from benchmarks.drifting import Stream
from streamnb import MultinomialNB

DELAYS = (0, 100)
UNSCORED, LEAST_PROBABILITY = 200, 1e-6
CALIBRATION_BINS = 15
Scores = dict[str, float]
ByDelay = dict[str, Scores]

MOA = {
    "elec2": (90.02, 0.292),
    "bank": (90.16, 0.239),
    "adult": (85.35, 0.346),
    "airlines": (65.34, 0.668),
    "covertype": (79.62, 0.606),
    "mushroom": (99.86, 0.006),
    "nursery": (94.65, 0.281),
    "letter": (81.40, 0.841),
    "kr_vs_kp": (96.56, 0.119),
    "hypothyroid": (98.74, 0.070),
    "pendigits": (94.32, 0.252),
}
"""Accuracy and log loss with labels at once, recorded from MOA 2024.07 and not run here. Each is
the better of Streaming Random Patches and the Adaptive Random Forest, with 30 trees."""

_BOOSTING = {"learning_rate": 0.07, "lambda_l2": 1, "num_threads": 1, "verbose": -1}
_BOOSTED_TREES, _FIRST_FIT, _REFIT_AT = 100, 100, 1.1


def refitted_lightgbm(stream: Stream) -> ByDelay:
    """Fitted on all history, each time that has grown by a tenth."""
    words = [name for name, kind in stream.kinds.items() if kind == "categorical"]
    frame = pd.DataFrame(stream.events).astype(dict.fromkeys(words, "category"))
    frame.columns = range(frame.shape[1])  # LightGBM refuses some characters in names
    labels, n_classes, known = np.array(stream.labels), max(stream.labels) + 1, _FIRST_FIT
    many = {"objective": "multiclass", "num_class": n_classes}
    parameters = _BOOSTING | (many if n_classes > 2 else {"objective": "binary"})
    tables = {delay: np.zeros((len(labels), n_classes)) for delay in DELAYS}
    while known < len(labels):
        history = lightgbm.Dataset(frame[:known], labels[:known])
        model, until = lightgbm.train(parameters, history, _BOOSTED_TREES), int(known * _REFIT_AT)
        for delay, table in tables.items():
            if len(rows := frame[known + delay : until + delay]):
                p = model.predict(rows, num_threads=1)
                table[known + delay : until + delay] = p if p.ndim > 1 else np.c_[1 - p, p]
        known = until
    return {str(delay): scores(table, labels) for delay, table in tables.items()}


def random_forest(stream: Stream) -> ByDelay:
    """River's adaptive random forest, at its defaults."""
    words = [name for name, kind in stream.kinds.items() if kind == "categorical"]
    return evaluate(forest.ARFClassifier(nominal_attributes=words, seed=0), stream)


def multinomial(stream: Stream) -> ByDelay:
    return evaluate(MultinomialNB(features=stream.kinds), stream)


def evaluate(model, stream: Stream) -> ByDelay:
    """One pass serves every delay: the same model predicts this event and later ones."""
    events, labels, _ = stream
    tables = {delay: np.zeros((len(labels), max(labels) + 1)) for delay in DELAYS}
    for index, (x, y) in enumerate(zip(events, labels, strict=True)):
        for delay, table in tables.items():
            if index and index + delay < len(events):
                for label, probability in model.predict_proba_one(events[index + delay]).items():
                    table[index + delay, label] = probability
        model.learn_one(x, y)
    return {str(delay): scores(table, np.array(labels)) for delay, table in tables.items()}


def scores(probabilities: np.ndarray, labels: np.ndarray) -> Scores:
    probabilities, labels = probabilities[UNSCORED:], labels[UNSCORED:]
    given, confidence = probabilities[np.arange(len(labels)), labels], probabilities.max(axis=1)
    right = (probabilities.argmax(axis=1) == labels) & (given > 0)
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return {
        "accuracy": 100 * float(right.mean()),
        "log_loss": float(-np.log(np.clip(given, LEAST_PROBABILITY, 1)).mean()),
        "calibration": float(np.abs(np.bincount(bins, confidence - right)).sum() / len(labels)),
        "average_precision": average_precision(probabilities[:, 1], labels == 1),
    }


def average_precision(score: np.ndarray, positive: np.ndarray) -> float:
    """Precision at each positive's score, with ties counted together."""
    lowest = score[positive]
    flagged = len(score) - np.searchsorted(np.sort(score), lowest)
    return float(np.mean((len(lowest) - np.searchsorted(np.sort(lowest), lowest)) / flagged))
