"""Rows of packed bits."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastrp._core.scalars import as_count
from fastrp_ext.numba_hook import numba_type

MOST_BITS = 1 << 28  # of a row, so that a count of them fits an int32 with room to spare


class Bits:
    """Points that are strings of bits, packed as `numpy.packbits` packs them. Nothing is copied.

    The metrics "hamming" and "jaccard" take them wherever they take rows. `bits[rows]` picks some,
    and `numpy.asarray(bits)` unpacks them into booleans.

    Parameters
    ----------
    packed : array of unsigned integers of any width, one point a row
        It may be a memory map or a Dask array. One axis of bytes is a single point. One axis of
        wider integers, such as 64-bit hashes, has a point in each.
    n_bits : int, optional
        The bits of a point, if the last ones only pad it. Those must be 0.

    Attributes
    ----------
    packed : array of shape (n, n_words), or of shape (n_words,) for a single point
    shape : (n, n_bits), or (n_bits,) for a single point

    Examples
    --------
    >>> bits = Bits(np.packbits([[1, 0, 1], [1, 1, 1]], axis=1), n_bits=3)
    >>> bits.shape, bits[0].packed
    ((2, 3), array([160], dtype=uint8))
    """

    _numba_type_ = property(numba_type)

    def __init__(self, packed: Any, n_bits: int | None = None) -> None:
        words = packed if hasattr(packed, "__dask_graph__") else _as_words(packed)
        _check_type(words)
        if words.ndim == 1 and words.dtype.itemsize > 1:
            words = words[:, None]
        if words.ndim not in (1, 2) or not words.shape[-1] > 0:
            raise ValueError(f"packed must have one point a row, but has shape {words.shape}.")
        most = 8 * words.dtype.itemsize * words.shape[-1]
        self.packed = words
        self._n_bits = as_count(
            most if n_bits is None else n_bits, "n_bits", 1, min(most, MOST_BITS)
        )
        if isinstance(words, np.ndarray) and self._n_bits < most:
            as_bytes(words, self._n_bits, "packed")

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of points, unless it is a single one, and of the bits in each."""
        return *self.packed.shape[:-1], self._n_bits

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Bits:
        if isinstance(rows, tuple) and len(rows) == 2 and (rows[1] is ... or _is_all(rows[1])):
            rows = rows[0]  # as scikit-learn asks
        if isinstance(rows, tuple) or self.packed.ndim == 1:
            raise IndexError("Bits picks whole points only; numpy.asarray(bits) has each bit.")
        some = self.packed[rows]
        return Bits(
            some if some.ndim != 1 else as_bytes(some, self._n_bits, "packed"), self._n_bits
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        packed = as_bytes(self.packed, self._n_bits, "packed")
        return np.unpackbits(packed, axis=-1, count=self._n_bits).view(bool).astype(dtype or bool)

    def __repr__(self) -> str:
        return f"<Bits of shape {self.shape}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Bits, (self.packed, self._n_bits)


def _is_all(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


def _as_words(packed: Any) -> NDArray[Any]:
    """Return an array of what may also be `bytes`, or a list or a column of those or of arrays."""
    if np.ma.is_masked(packed):
        raise ValueError("packed has masked values; drop those rows.")
    if isinstance(packed, bytes):
        return np.frombuffer(packed, np.uint8)
    cells = packed if isinstance(packed, list | tuple) else np.asarray(packed)
    is_listed = isinstance(cells, list | tuple) or (cells.dtype == object and cells.ndim == 1)
    if is_listed and len(cells) and isinstance(cells[0], bytes | np.ndarray):
        if len({len(cell) for cell in cells}) > 1:
            raise ValueError("packed is not rectangular; give every row the same length.")
        return np.array([_as_words(cell) for cell in cells])
    return np.asarray(cells)


def _check_type(words: Any) -> None:
    if words.dtype.kind == "u":
        return
    if words.dtype == np.int8:
        way_out = (
            "for packed bytes less 128, as Sentence Transformers' precision='binary' gives, pass "
            "packed.view(numpy.uint8) ^ 128, and for the bytes themselves packed.view(numpy.uint8)"
        )
    elif words.dtype == bool:
        way_out = "pass booleans as they are, or numpy.packbits(X, axis=1)"
    else:
        way_out = (
            "convert them to the width that they were packed in: numpy.uint8 for bytes, after "
            "adding 128 if they are 'binary' embeddings, or numpy.uint64 for 64-bit hashes"
        )
    raise TypeError(f"packed must hold unsigned integers, not {words.dtype}; {way_out}.")


def as_bytes(words: Any, n_bits: int, name: str) -> NDArray[np.uint8]:
    """Return the bytes that hold the first `n_bits` of some words, if all later bits are 0.

    A wider word counts by its value, with its lowest byte first.
    """
    words = np.asarray(words)
    if words.dtype.itemsize > 1:
        words = np.ascontiguousarray(words, words.dtype.newbyteorder("<")).view(np.uint8)
    if n_bits == 8 * words.shape[-1]:
        return words
    whole, rest = divmod(n_bits, 8)
    tail = words[..., whole:]
    if (tail[..., 0] & (255 >> rest)).any() or tail[..., 1:].any():
        raise ValueError(
            f"{name} has set bits beyond its first {n_bits}, in the order of numpy.packbits; leave "
            "n_bits out, or pass rows of booleans."
        )
    return words if tail.shape[-1] == bool(rest) else words[..., : whole + bool(rest)]


def stored_rows(X: Any) -> Any:
    """Return a matrix, or the array of `Bits`, in which equal points are equal rows."""
    return X.packed if isinstance(X, Bits) else X
