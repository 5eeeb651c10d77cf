import struct

_BYTES = [0, 1, 0x7F, 0x80, 0x8F, 0x9F, 0xBF, 0xE4, 0xF4, 0xFF, *range(0xC0, 0xE0)]
_FLOATS = [-1.0, 0.0, 0.5, 7.0, 35.0, 40.0, 1e9, 1e300, float("inf"), float("nan")]
_WORDS = [struct.pack("<d", number) for number in _FLOATS]
_WORDS += [struct.pack("<q", number) for number in (-1, -4, 1, 3, 1000, 2**31, 2**62)]


def damaged(data, rng):
    """`data` with a few bytes changed, added or taken out. MessagePack's headers are favoured."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, byte = (
            rng.randrange(len(data) + 1),
            rng.choice([rng.randrange(256), rng.choice(_BYTES)]),
        )
        start, stop, new = rng.choice(
            [(at, at + 1, [byte])] * 5 + [(at, at, [byte]), (at, at + 3, []), (at, len(data), [])]
        )
        data[start:stop] = new
    return bytes(data)


def overwritten(data, rng):
    """An array's bytes with a few items set to awkward numbers, and its size unchanged."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 3, 30]) if len(data) >= 8 else 0):
        word = rng.choice(_WORDS)[: rng.choice([2, 4, 8, 8, 8])]
        at = rng.randrange(len(data) // len(word)) * len(word)
        data[at : at + len(word)] = word
    return bytes(data)
