"""Bob Jenkins's lookup3, the checksum of HDF5's newer metadata."""

import struct

_MASK = 2**32 - 1
_MIXING, _ENDING = (4, 6, 8, 16, 19, 4), (14, 11, 25, 16, 4, 14, 24)  # rotations


def lookup3(data: bytes) -> int:
    a = b = c = (0xDEADBEEF + len(data)) & _MASK
    rounds = [*struct.iter_unpack("<3I", data + bytes(-len(data) % 12))]
    if not rounds:
        return c
    for number, (x, y, z) in enumerate(rounds, 1):
        a, b, c = (a + x) & _MASK, (b + y) & _MASK, (c + z) & _MASK
        for bits in _MIXING if number < len(rounds) else ():  # the words take turns in each role
            a, b, c = b, (c + b) & _MASK, ((a - c) ^ _rotated(c, bits)) & _MASK
    for bits in _ENDING:
        a, b, c = b, ((c ^ b) - _rotated(b, bits)) & _MASK, a
    return b


def _rotated(word: int, bits: int) -> int:
    return ((word << bits) | (word >> (32 - bits))) & _MASK
