"""Seeded damage to whatever kernels read. `make fuzz` runs it with every index checked."""

import numba
import pytest


@pytest.fixture(scope="session", autouse=True)
def bounds_are_checked():
    if not numba.config.BOUNDSCHECK:
        pytest.skip("run with NUMBA_BOUNDSCHECK=1, as `make fuzz` does")
