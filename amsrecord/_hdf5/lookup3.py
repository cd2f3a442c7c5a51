"""Bob Jenkins's lookup3, the checksum of HDF5's newer metadata."""

import struct

_MASK = 2**32 - 1


def lookup3(data: bytes) -> int:
    a = b = c = 0xDEADBEEF + len(data) & _MASK
    rounds = [*struct.iter_unpack("<3I", data + bytes(-len(data) % 12))]
    for left, (x, y, z) in enumerate(rounds, 1 - len(rounds)):
        a, b, c = a + x & _MASK, b + y & _MASK, c + z & _MASK
        for bits in (4, 6, 8, 16, 19, 4) if left else ():
            a, b, c = b, c + b & _MASK, (a - c ^ _rotated(c, bits)) & _MASK
    if not rounds:
        return c
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, (c ^ b) - _rotated(b, bits) & _MASK, a
    return b


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> 32 - bits) & _MASK
