"""Record types, whose fields kernels read as attributes."""

from typing import Any

import numba
import numpy as np


class _InterpretedRecord(np.void):  # type: ignore[misc]
    """Gives fields as attributes when NUMBA_DISABLE_JIT leaves kernels to the interpreter."""

    def __getattribute__(self, name: str) -> Any:
        if name in super().__getattribute__("dtype").names:
            return self[name]
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def record(**fields: Any) -> np.dtype[Any]:
    """A structured dtype with these fields, in order. Each is a dtype, or one and a length."""
    dtype = np.dtype(list(fields.items()), align=True)
    return np.dtype((_InterpretedRecord, dtype)) if numba.config.DISABLE_JIT else dtype  # type: ignore[attr-defined]
