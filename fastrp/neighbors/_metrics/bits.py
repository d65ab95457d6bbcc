"""The metrics on bits. Inside a search a row is its packed bytes, and the metric knows its bits."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

import numpy as np

from fastrp._core.bits import Bits
from fastrp._core.inputs.arrays import Matrix
from fastrp._core.inputs.bit_rows import as_bits
from fastrp.neighbors._metrics.base import Metric
from fastrp_ext.search.metrics.bit_comparers import BitComparer, HammingComparer, JaccardComparer


class BitMetric(Metric):
    """The key is the distance. `n_bits` is 0 until it has read some rows."""

    counts_bits = True
    bit_comparer: ClassVar[type[BitComparer]]

    def __init__(self, n_bits: int = 0) -> None:
        self.n_bits, self.comparer = n_bits, partial(self.bit_comparer, n_bits=n_bits)

    def read(self, X: Any, name: str) -> tuple[Metric, Matrix]:
        bits = as_bits(X, name)
        return self.for_columns(bits.shape[-1], name)[0], bits.packed

    def for_columns(self, n_columns: int, name: str) -> tuple[Metric, int]:
        if self.n_bits not in (0, n_columns):
            raise ValueError(
                f"{name} has {n_columns} bits a row, but the rows that are searched have "
                f"{self.n_bits}; make both in the same way, and give Bits the same n_bits."
            )
        return self if self.n_bits else type(self)(n_columns), -(-n_columns // 8)

    def n_columns(self, d: int) -> int:
        return self.n_bits

    def as_given(self, X: Matrix) -> Bits:
        return Bits(X.astype(np.uint8, copy=False), self.n_bits)

    def screens_pay(self, n: int, d: int) -> bool:
        return False

    def query_type(self, Q: Matrix) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    def prepared_bytes(self, X: Matrix) -> float:
        return X.shape[1]


class Hamming(BitMetric):
    """The share of the bits that differ."""

    name = "hamming"
    bit_comparer = HammingComparer


class Jaccard(BitMetric):
    """The share that differ of the bits that are set in either row."""

    name = "jaccard"
    bit_comparer = JaccardComparer
