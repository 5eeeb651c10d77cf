"""Keeps compiled kernels on disk. A cache that is damaged or unwritable costs only a compile."""

import hashlib
import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import zstandard
from numba.core import serialize
from numba.core.caching import FunctionCache, InTreeCacheLocator


class KernelCache(FunctionCache):
    """Numba's cache with a checksum on each file, since damaged machine code would crash.

    It finds the folder as Numba does. The function's name must change whenever its code does.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            data = zstandard.decompress(self._path(signature, context.codegen()).read_bytes())
        except (OSError, zstandard.ZstdError, MemoryError):
            return None
        return self._impl.rebuild(context, pickle.loads(data))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        data = serialize.dumps(self._impl.reduce(compiled))
        path = self._path(signature, compiled.codegen)
        draft = path.with_suffix(f".{os.urandom(4).hex()}.tmp")
        with suppress(OSError):
            try:
                draft.write_bytes(zstandard.ZstdCompressor(1, write_checksum=True).compress(data))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        build = numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple(), signature  # type: ignore[attr-defined]
        digest = hashlib.sha256(repr(build).encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest}.nbc")


class ReadOnlyCache(InTreeCacheLocator):
    """For NUMBA_CACHE_LOCATOR_CLASSES in an image: Numba reads only caches that it could write."""

    def ensure_cache_path(self) -> None:
        pass
