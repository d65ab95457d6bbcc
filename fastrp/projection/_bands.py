"""Bands of R's rows. Where k is huge, a band at a time keeps memory small and Ctrl-C prompt.

No output depends on another, so the cut changes no bit of a result.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.team import checkpoint
from fastrp_ext.core.draws import Variates

BAND_ROWS = 1 << 17  # the sums for so many outputs take 8 MiB, at a cache line each


def row_bands(k: int) -> Iterator[range]:
    """Yield the bands of k rows, with a chance to stop before each."""
    for first in range(0, k, BAND_ROWS):
        checkpoint()
        yield range(first, min(first + BAND_ROWS, k))


def listed_bands(
    variates: Variates, columns: Array, k: int
) -> Iterator[tuple[range, Array, Array]]:
    """Yield each band, with the indptr and codes that `Variates.entries` would give it alone.

    A column's entries can only be drawn all together, so they are drawn once and then divided. An
    entry's code is twice its row, plus 1 if it is negative.
    """
    indptr, codes = variates.entries(columns, checkpoint)
    if k <= BAND_ROWS:
        yield range(k), indptr, codes
        return
    for band in row_bands(k):
        inside = np.flatnonzero((codes >= 2 * band.start) & (codes < 2 * band.stop))
        yield band, inside.searchsorted(indptr), codes[inside] - 2 * band.start


def dense_bands(
    variates: Variates, columns: Array, k: int, dtype: np.dtype[Any]
) -> Iterator[tuple[range, Array]]:
    """Yield each band, with its variates in some columns."""
    if not variates.listed:
        for band in row_bands(k):
            drawn = np.empty((len(band), len(columns)), dtype)
            variates.fill(columns, band.start, drawn)
            yield band, drawn
        return
    for band, indptr, codes in listed_bands(variates, columns, k):
        drawn = np.zeros((len(band), len(columns)), dtype)
        places = np.repeat(np.arange(len(columns)), np.diff(indptr))
        drawn[codes >> 1, places] = np.array([1, -1], dtype)[codes & 1]
        yield band, drawn
