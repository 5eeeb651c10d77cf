"""The model file: a header, then compressed MessagePack. It holds data and nothing that runs."""

import hashlib
import struct
from collections.abc import Hashable
from itertools import filterfalse
from typing import Any

import msgspec
import zstandard

from streamnb.errors import ModelFileError, quote
from streamnb.inputs.batch import frozen
from streamnb.inputs.packing import PACKING_ERRORS, pack

VERSION = 2
_MAGIC = b"STREAMNB"
_HEADER = struct.Struct("<8sIQ32s")


def seal(recipe: dict[str, Any], learnt: dict[str, Any]) -> bytes:
    for label in filterfalse(_survives, learnt["classes"]):
        raise ModelFileError(
            f"can't save the label {quote(label)}: a model file holds labels that are strings, "
            "bytes, 64-bit numbers, booleans or tuples of these"
        )
    body = zstandard.compress(pack({"recipe": recipe, "learnt": learnt}), level=1)
    return _HEADER.pack(_MAGIC, VERSION, len(body), hashlib.sha256(body).digest()) + body


def unseal(data: bytes) -> tuple[int, Any]:
    """The file's format version, and what it holds."""
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise ModelFileError("not a streamnb model file")
    if len(data) < _HEADER.size:
        raise ModelFileError(f"the file is truncated: cut short at {len(data)} bytes")
    _, version, size, digest = _HEADER.unpack_from(data)
    if version > VERSION:
        raise ModelFileError(
            f"format version {version} is newer than this streamnb reads ({VERSION}): upgrade it"
        )
    body = memoryview(data)[_HEADER.size :]
    intact = hashlib.sha256(body).digest() == digest
    if len(body) < size and not intact:
        expected = _HEADER.size + size
        raise ModelFileError(f"the file is truncated: cut short at {len(data)} of {expected} bytes")
    if not intact or len(body) != size or version < 1:
        raise ModelFileError("the file is corrupt: it was altered, and fails its checksum")
    try:
        return version, msgspec.msgpack.decode(zstandard.decompress(body))
    except (zstandard.ZstdError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise ModelFileError(f"the file is corrupt: {error}") from None


def _survives(label: Hashable) -> bool:
    try:
        restored = frozen(msgspec.msgpack.decode(msgspec.msgpack.encode(label)))
    except PACKING_ERRORS:
        return False
    return type(restored) is type(label) and restored == label
