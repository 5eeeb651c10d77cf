"""The model file: a header, then compressed MessagePack. It holds data and nothing that runs.

| bytes | content                           |
|-------|-----------------------------------|
| 8     | `STREAMNB`                        |
| 4     | format version                    |
| 8     | size of the body                  |
| 32    | SHA-256 of the body               |
| rest  | the body: MessagePack in zstd     |
"""

import hashlib
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import zstandard

from streamnb.errors import ModelFileError

VERSION = 1
_MAGIC = b"STREAMNB"
_HEADER = struct.Struct("<8sIQ32s")


def seal(content: object) -> bytes:
    body = zstandard.compress(msgspec.msgpack.encode(content), level=1)
    return _HEADER.pack(_MAGIC, VERSION, len(body), hashlib.sha256(body).digest()) + body


def unseal(data: bytes) -> Any:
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
        return msgspec.msgpack.decode(zstandard.decompress(body))
    except (zstandard.ZstdError, msgspec.DecodeError) as error:
        raise ModelFileError(f"the file is corrupt: {error}") from None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write a file that, whatever crashes, is left with either its old content or all the new."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or pipe can't be replaced
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # the rename is durable only once the folder is
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
