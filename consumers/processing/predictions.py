"""The predictions that users see."""

from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from typing import Any

import msgspec
import numpy as np

from streamnb.records import PredictionBatch

from ..records import Records


class Prediction(msgspec.Struct, gc=False, omit_defaults=True):
    id: Any
    prediction: str | None
    proba: dict[str, float]
    n_learnt: int
    unseen: Sequence[str]
    topic: str | None
    partition: int | None
    offset: int
    explanation: dict[str, float | None] | None = None


def predictions_of(
    batch: PredictionBatch, ids: Sequence[Any], records: Records
) -> Iterator[Prediction]:
    decisions = np.array([*batch.classes, None], object)[batch.decisions].tolist()
    said = (decisions, _dictionaries(batch), batch.n_learnt.tolist(), batch.unseen)
    place = (records.topics, records.partitions, records.offsets)
    return map(Prediction, ids, *said, *place, batch.explanations)


def _dictionaries(batch: PredictionBatch) -> Iterator[dict[str, float]]:
    classes, proba = batch.classes, batch.proba
    if len(classes) == 2 and batch.is_known.all():  # usual, and three times as fast
        (first, second), pairs = classes, zip(*proba.T.tolist(), strict=True)
        return ({first: p, second: q} for p, q in pairs)
    rows = map(zip, repeat(classes), map(np.ndarray.tolist, proba))
    if batch.is_known.all():
        return map(dict, rows)
    return map(dict, map(compress, rows, map(np.ndarray.tolist, batch.is_known)))
