"""Keeps each prediction with its waiting event, so that a late label is scored against it."""

import zlib
from collections.abc import Sequence
from operator import eq

import numpy as np

from streamnb.records import NO_CLASS, Array, Labels, PredictionBatch

from .entries import Entry, Plan
from .scored import Scored


def remember(plan: Plan, batch: PredictionBatch, last_label: str | None) -> str | None:
    """`last_label` is the last one known before the plan. Returns the last one after it."""
    hashes, names = _hashes(batch.classes), [*batch.classes, None]
    emitted, size, all_hashes = batch.proba.tobytes(), 8 * len(hashes), hashes.tobytes()
    has_all = np.all(batch.is_known, axis=1).ravel().tolist()
    rows = zip(plan.entries, plan.labels, batch.decisions.tolist(), has_all, strict=True)
    for row, (entry, label, decision, is_whole) in enumerate(rows):
        if label is not None:
            last_label = label
            continue
        entry.prediction, entry.baseline = names[decision], last_label
        if is_whole:
            entry.proba, entry.classes = emitted[row * size : (row + 1) * size], all_hashes
        else:
            known = batch.is_known[row]
            entry.proba, entry.classes = batch.proba[row, known].tobytes(), hashes[known].tobytes()
    return last_label


def scored_when_emitted(entries: list[Entry], labels: Labels, classes: list[str]) -> Scored:
    """`classes` are the model's now. Some that it had for a prediction may have been evicted."""
    predicted = [_prediction(entry, classes) for entry in entries]
    named = dict.fromkeys([*classes, *predicted, *labels.names])
    classes = [name for name in named if name is not None]
    hashes = _hashes(classes)
    size, now = 8 * len(classes), hashes.tobytes()
    emitted = [
        (entry.proba if now.startswith(entry.classes) else _moved(entry, hashes)).ljust(size, b"\0")
        for entry in entries
    ]
    proba = np.frombuffer(b"".join([one[:size] for one in emitted])).reshape(
        len(entries), len(classes)
    )
    chosen = Labels.of(predicted, first=[None, *classes]).codes + NO_CLASS
    repeats = np.fromiter(map(eq, labels.each(), [entry.baseline for entry in entries]), np.bool_)
    return Scored.of(classes, proba, chosen, labels, repeats)


def _prediction(entry: Entry, classes: list[str]) -> str | None:
    return classes[entry.column] if 0 <= entry.column < len(classes) else entry.prediction


def _moved(entry: Entry, hashes: Array) -> bytes:
    """An entry's probabilities, in the order of other classes."""
    then, proba = np.frombuffer(entry.classes, hashes.dtype), np.frombuffer(entry.proba)
    _, places, earlier = np.intersect1d(hashes, then, return_indices=True)
    moved = np.zeros(len(hashes))
    moved[places] = proba[earlier]
    return moved.tobytes()


def _hashes(classes: Sequence[str]) -> Array:
    return np.array([zlib.crc32(name.encode(errors="replace")) for name in classes], "<u4")
