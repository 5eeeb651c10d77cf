"""Makes a fork wait for calls in other threads, so that the child gets whole, unlocked models."""

import os
import threading
from typing import Any
from weakref import WeakValueDictionary

from numba.core.compiler_lock import global_compiler_lock

_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_forking = threading.local()


def new_lock() -> threading.RLock:
    lock = threading.RLock()
    _locks[id(lock)] = lock
    return lock


def _acquire_all() -> None:
    _forking.held = []
    # One order for all, so that two forking threads can't deadlock. Kernels compile under a
    # model's lock, so Numba's comes last.
    living = sorted(filter(None, (reference() for reference in _locks.valuerefs())), key=id)
    for lock in (*living, global_compiler_lock._lock):
        lock.acquire()
        _forking.held.append(lock)


def _release_all() -> None:
    while _forking.held:
        _forking.held.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )
