"""Cuts UTF-8 text into tokens.

A word is a run of letters, marks and digits, without case or accents. A currency sign or emoji
is a token by itself. Scripts written without spaces give each character and each adjacent pair.
"""

import unicodedata
from functools import cache

import numpy as np

from streamnb.inputs.batch import Array
from streamnb.inputs.hashing import U
from streamnb.jit.compiling import inlined

# A fold is a character's class, shifted above the code point that stands for it.
BREAK, DROPPED, LETTER, SYMBOL, UNSPACED = range(5)
_SHIFT = 24
_TABLED = 0x20000  # above this lie the rarer Chinese characters, then nothing that is written
_UNSPACED_RANGES = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x30FF),  # kana
    (0x3400, 0x9FFF),  # Chinese characters
)
# Accents, soft hyphens, joiners and variation selectors don't change a word.
_DROPPED_RANGES = ((0xAD, 0xAD), (0x0300, 0x036F), (0x200C, 0x200D), (0xFE00, 0xFE0F))


@cache
def fold_table() -> Array:
    points = np.arange(_TABLED, dtype=np.uint32)
    characters = list(map(chr, range(_TABLED)))
    for point, character in enumerate(characters):
        if unicodedata.decomposition(character):
            base, *rest = list(unicodedata.normalize("NFKD", character))
            if all("\u0300" <= accent <= "\u036f" for accent in rest):
                characters[point] = base
    categories = np.array(list(map(unicodedata.category, characters)))
    # A letter whose capital is two letters, such as ß, stays itself.
    capitals = (upper if len(upper := c.upper()) == 1 else c for c in characters)
    points[:] = [ord(capital.lower()[0]) for capital in capitals]
    classes = np.full(_TABLED, BREAK, np.uint32)
    classes[np.isin(categories.astype("U1"), ["L", "M", "N"])] = LETTER
    classes[np.isin(categories, ["Sc", "So"])] = SYMBOL
    for low, high in _UNSPACED_RANGES:
        classes[(classes == LETTER) & (low <= points) & (points <= high)] = UNSPACED
    for low, high in _DROPPED_RANGES:
        classes[low : high + 1] = DROPPED
    return classes << _SHIFT | points


@inlined
def read_character(folds: Array, text: Array, at: int) -> tuple[int, int, int]:
    """The class and folded code point of the character at `at`, and where the next one starts."""
    point, size = np.int64(text[U(at)]), 1
    if point >= 0x80:
        size = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
        point &= 0x7F >> size
        for byte in range(1, size):
            point = point << 6 | text[at + byte] & 0x3F
    if point >= len(folds):
        return UNSPACED if point < 0x40000 else BREAK, int(point), at + size
    fold = np.int64(folds[U(point)])
    return int(fold >> _SHIFT), int(fold & (1 << _SHIFT) - 1), at + size


@inlined
def write_character(point: int, text: Array, at: int) -> int:
    if point < 0x80:
        text[U(at)] = point
        return at + 1
    size = 2 if point < 0x800 else 3 if point < 0x10000 else 4
    for byte in range(size - 1, 0, -1):
        text[at + byte] = 0x80 | point & 0x3F
        point >>= 6
    text[at] = (0xF00 >> size) & 0xFF | point
    return at + size
