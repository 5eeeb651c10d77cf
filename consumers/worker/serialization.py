"""Predictions and rejects as messages. Each goes to the partition that its event came from."""

from itertools import repeat
from typing import Any

import msgspec

from ..kafka.interface import LARGEST_MESSAGE, Message
from ..processing.outcome import Outcome
from ..processing.predictions import Prediction
from ..records import Reject

_ENCODER = msgspec.json.Encoder()
_CONTEXT = "__connect.errors."
_CODE, _TRUNCATED = "streamnb.code", "streamnb.truncated"
_LONGEST_KEY = 100_000
_LONGEST_VALUE = LARGEST_MESSAGE - _LONGEST_KEY
_CLASSES_WHEN_CUT = 100


def prediction_messages(outcome: Outcome, topic: str, size: int) -> list[tuple[Any, ...]]:
    records = outcome.records
    keys, partitions = records.keys, records.partitions
    if max(map(len, filter(None, keys)), default=0) > _LONGEST_KEY:
        keys = [key and key[:_LONGEST_KEY] for key in keys]
    if max(partitions, default=0) >= size:
        partitions = [partition % size for partition in partitions]
    values = _ENCODER.encode_lines(outcome.predictions()).split(b"\n")[:-1]
    if max(map(len, values), default=0) > _LONGEST_VALUE:
        values = [
            value if len(value) <= _LONGEST_VALUE else _cut(p)
            for value, p in zip(values, outcome.predictions(), strict=True)
        ]
    return list(zip(repeat(topic), values, keys, repeat(None), partitions, records.timestamps))


def _cut(prediction: Prediction) -> bytes:
    likeliest = sorted(prediction.proba.items(), key=lambda item: -item[1])[:_CLASSES_WHEN_CUT]
    brief = {"proba": dict(likeliest), "unseen": prediction.unseen[:10], "explanation": None}
    return _ENCODER.encode(msgspec.structs.replace(prediction, **brief))


def reject_message(reject: Reject, topic: str, size: int) -> Message:
    record, fault, is_undecodable = reject
    stage = "VALUE_CONVERTER" if is_undecodable else "TASK_PUT"  # in Kafka Connect's words
    context = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
    context |= {"stage": stage, "exception.message": str(fault)}
    ours = [
        (_CONTEXT + name, str(value).encode(errors="replace")) for name, value in context.items()
    ]
    ours.append((_CODE, fault.code.encode()))
    # A reject that was retried, and failed again, tells only of the last failure.
    headers = [header for header in record.headers if not header[0].startswith((_CONTEXT, _CODE))]
    key, value = record.key, record.value
    framing = sum(len(name.encode()) + len(content or b"") + 10 for name, content in headers + ours)
    extra = framing + len(key or b"")
    if extra + len(value) > LARGEST_MESSAGE:
        ours.append((_TRUNCATED, str(len(value)).encode()))
        if extra > _LONGEST_KEY:
            key, headers = key and key[: _LONGEST_KEY // 2], []
        value = value[: LARGEST_MESSAGE - 2 * _LONGEST_KEY]
    return Message(
        topic, value, key, headers + ours, (record.partition or 0) % size, record.timestamp
    )
