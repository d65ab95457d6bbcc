"""The bars that depend on the CPU or on another row."""

from __future__ import annotations

import fastrp

_BYTE_PRODUCT_ISAS = ("avxvnni", "avx512vnni", "neondot")
_SHARE_WITHOUT = 0.6  # of a bar, on a CPU with no instruction for dot products of bytes


def with_vnni(bar: float, least: float = 1) -> float:
    """Return a bar that is set for CPUs with VNNI or NEON's dot product, or less on the others."""
    if fastrp.info()["isa"] in _BYTE_PRODUCT_ISAS:
        return bar
    return max(_SHARE_WITHOUT * bar, least)


def for_count(count: int, bar: float) -> float:
    """Return the bar for `count` neighbours, given that for one."""
    return bar if count == 1 else max(bar / 2, 1.5)
