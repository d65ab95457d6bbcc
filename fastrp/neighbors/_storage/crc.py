"""ZIP's CRC-32 of some bytes, on all threads."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from fastrp._core.runtime.team import Team

BLOCK = 1 << 20  # bytes that are read and summed together, while they are in the cache
# A CRC is a polynomial over GF(2) modulo this one. Bit 31 holds the constant term, and bit 0 x³¹.
_MODULUS, _ONE = 0xEDB88320, 1 << 31


def crc32(read: Callable[[int, int], Any], start: int, stop: int, crc: int, team: Team) -> int:
    """Continue a `crc` over the bytes from `start` to `stop`, of which `read` gives any range."""
    blocks = [(at, min(at + BLOCK, stop)) for at in range(start, stop, BLOCK)]
    of_blocks = team.map(lambda block: zlib.crc32(read(*block)), blocks)
    for (first, end), of_block in zip(blocks, of_blocks, strict=True):
        # Appending n bits multiplies the CRC so far by xⁿ, and adds their own CRC.
        crc = _product(crc, _power_of_x(8 * (end - first))) ^ of_block
    return crc


def _product(a: int, b: int) -> int:
    product = 0
    for bit in reversed(range(32)):
        if a >> bit & 1:
            product ^= b
        b = b >> 1 ^ (_MODULUS if b & 1 else 0)  # which multiplies it by x
    return product


@lru_cache(maxsize=256)
def _power_of_x(exponent: int) -> int:
    if exponent < 32:
        return _ONE >> exponent
    return _product(_power_of_x(exponent // 2), _power_of_x(exponent - exponent // 2))
