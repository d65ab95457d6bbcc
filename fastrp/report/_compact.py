"""The methods that keep fewer bytes of each row, and not fewer columns.

As in `_reductions`, each function stands beside the source that mirrors it.
"""

import numpy as np

from fastrp._core.bits import Bits
from fastrp._core.inputs.arrays import Array, Matrix
from fastrp.projection import Projection

COMPACT_METHODS = ("sign_bits", "int8", "float16")
LARGEST_HALF = float(np.finfo(np.float16).max)
_BLOCK_VALUES = 1 << 24  # that the advised code centres at a time: 128 MiB in float64
_BITS = (32, 64, 128, 256, 512, 1024, 2048)
_MOST_BITS_A_COLUMN = 4  # with more, int8 is nearly as small and needs no reranking
# Reranking reads up to so many rows for each query, but at most one in so many. With under twice
# the neighbours that are wanted, it would gain little.
_MOST_CANDIDATES, _ROWS_A_CANDIDATE, _LEAST_CANDIDATES = 100, 50, 20


def n_candidates(n: int) -> int:
    """Return how many of n rows a search of their sign bits passes on to be reranked."""
    return min(_MOST_CANDIDATES, n // _ROWS_A_CANDIDATE)


def bit_counts(n: int, d: int) -> list[int]:
    """Return the numbers of sign bits that are worth a try."""
    has_enough_rows = n_candidates(n) >= _LEAST_CANDIDATES
    return [bits for bits in _BITS if has_enough_rows and bits <= _MOST_BITS_A_COLUMN * d]


def sign_bits(rows: Matrix, R: Projection, mean: Array | None, workers: int) -> Bits:
    """Signs know only angles, so where the metric allows it, those are taken about the mean."""
    return R.signs(rows if mean is None else rows - mean, workers=workers)


def sign_bits_source(
    array: str, sample: str | None, R: Projection, n: int, metric: str
) -> list[str]:
    """`array` is an expression in X. The rows are centred if there is one for a `sample` too."""
    (k, d), mean, sketch = R.shape, [], ["    return R.signs(X)"]
    if sample:
        mean = [f"mean = {sample}.astype(np.float64).mean(axis=0)"]
        sketch = [
            f"    rows, step = {array}, {_BLOCK_VALUES // d + 1}",
            "    blocks = (rows[at : at + step] - mean for at in range(0, rows.shape[0], step))",
            "    return fastrp.Bits(np.vstack([R.signs(block).packed for block in blocks]))",
        ]
    return [
        *mean,
        f"R = fastrp.Projection({d}, {k}, rng={R.seed})",
        "",
        "def sketch(X):",
        *sketch,
        "",
        "def search(Q, n_neighbors=10):  # X may be a memory map, of which this reads few rows",
        f'    found = fastrp.nearest(Z, sketch(Q), {n_candidates(n)}, metric="hamming")',
        f'    return fastrp.rerank(X, Q, found.indices, n_neighbors, metric="{metric}")',
        "",
        "Z = sketch(X)",
    ]


def byte_scale(sample: Array, is_centred: bool) -> tuple[Array | float, float]:
    """Return what is subtracted from the rows, and what one unit of a byte is then worth."""
    middle = (sample.min(axis=0) + sample.max(axis=0)) / 2 if is_centred else 0
    return middle, np.abs(sample - middle).max() / 127


def as_int8(rows: Array, middle: Array | float, step: float) -> Array:
    """All the columns share one step, so distances keep their order up to rounding."""
    return np.rint((rows - middle) / step).clip(-127, 127).astype(np.int8)


def int8_source(rows: str, is_centred: bool) -> list[str]:
    """`rows` is an expression in X, and `sample` is defined."""
    middle = "(sample.min(axis=0) + sample.max(axis=0)) / 2" if is_centred else "0"
    return [
        f"middle = {middle}",
        "step = np.abs(sample - middle).max() / 127",
        "",
        "def encode(X):  # for queries too; it calls prepare",
        f"    return np.rint(({rows} - middle) / step).clip(-127, 127).astype(np.int8)",
        "",
        "Z = encode(X)",
    ]
