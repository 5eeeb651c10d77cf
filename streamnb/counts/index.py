"""An open-addressing hash index from keys to the rows of a table that has a `key` column."""

import numpy as np

from streamnb.inputs.batch import Array
from streamnb.inputs.hashing import U, signed
from streamnb.jit.compiling import Kernel, inlined

ABSENT = -1


@inlined
def slot_of(index: Array, table: Array, key: U) -> U:
    """The slot that holds `key`'s row, or the empty one that would."""
    mask = U(len(index) - 1)
    slot = (key >> U(8)) & mask
    while index[slot] != ABSENT and table[U(index[slot])]["key"] != key:
        slot = (slot + U(1)) & mask
    return slot


@inlined
def find(index: Array, table: Array, key: U) -> int:
    return signed(index[slot_of(index, table, key)])


@Kernel
def _enter(index: Array, table: Array, size: int) -> bool:
    """Each row of `table` starts with its key, so that one kernel serves any kind of record."""
    for row in range(size):
        key = table[row, 0]
        slot = (key >> U(8)) & U(len(index) - 1)
        while index[slot] != ABSENT:
            if table[index[slot], 0] == key:
                return False
            slot = (slot + U(1)) & U(len(index) - 1)
        index[slot] = row
    return True


def build_index(table: Array, size: int) -> Array:
    """An index of the first `size` rows, at most half full when the table is."""
    index = np.full(1 << (2 * len(table) - 1).bit_length(), ABSENT, np.int32)
    if size and not _enter.call(index, table.view(U).reshape(len(table), -1), int(size)):
        raise ValueError("a key is repeated")
    return index
