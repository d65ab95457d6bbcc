"""Odd forms of an array: layouts, dtypes, extreme values and broken sparse structures."""

import numpy as np
import pandas as pd
from scipy import sparse

INTEGER_DTYPES = "bBhHiIlL"
DTYPES = f"?{INTEGER_DTYPES}efdg"
FORMATS = ["csr", "csc", "coo", "bsr"]
FAULTS = ["high", "negative", "falling", "long", "short data", "short indptr"]


def read_only(X):
    X.flags.writeable = False
    return X


def unsorted(X):
    S = sparse.csr_matrix(X[:, ::-1])
    return sparse.csr_matrix((S.data, X.shape[1] - 1 - S.indices, S.indptr), X.shape)


LAYOUTS = [
    np.asfortranarray,
    read_only,
    pd.DataFrame,
    lambda X: X.repeat(2, axis=1)[:, ::2],
    lambda X: X.repeat(2, axis=0)[::2],
    lambda X: X[::-1].copy()[::-1],
    lambda X: X[:, ::-1].copy()[:, ::-1],
    lambda X: X.astype(X.dtype.newbyteorder()),
    lambda X: np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
]
SPARSE_LAYOUTS = [sparse.csc_matrix, sparse.coo_array, sparse.lil_array, unsorted]


def filled(rng, shape, dtype, extreme):
    """Small whole numbers, many of them 0, and perhaps three at the ends of the allowed range."""
    dtype = np.dtype(dtype)
    X = (rng.integers(0, 5, shape) * (rng.random(shape) < 0.6)).astype(dtype)
    if dtype.kind != "b" and extreme:
        if dtype.kind in "iu":  # float64 holds only the leading 53 bits, and more are refused
            limits, lost_bits = np.iinfo(dtype), max(0, 8 * dtype.itemsize - 53)
            extremes = [limits.min, limits.max >> lost_bits << lost_bits]
        else:
            limits = np.finfo(dtype if dtype.itemsize <= 8 else float)
            extremes = [limits.smallest_subnormal, -limits.tiny]
            extremes += [1e150, -1e150] if dtype.itemsize > 4 else [limits.max, limits.min]
        X.flat[rng.integers(X.size, size=3)] = rng.choice(np.array(extremes, dtype), 3)
    return X


def working_type(X):
    return np.float32 if np.can_cast(X.dtype, np.float32) else np.float64


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def broken(X, form, fault, at):
    X = sparse.csr_array(X)
    X = X.tobsr((1, 1)) if form == "bsr" else X.asformat(form)
    if fault == "short data":
        X.data = X.data[:-at]
    elif fault in ("high", "negative") or form == "coo":
        (X.col if form == "coo" else X.indices)[at] = (
            -1 if fault == "negative" else max(X.shape) ** (2 * at - 1)
        )
    elif fault == "short indptr":
        X.indptr = X.indptr[:-at]
    elif fault == "falling":
        X.indptr[at] = X.indptr[at + 1] + 1
    else:
        X.indptr[-1] += at
    return X


class OnlyDLPack:
    """A tensor of some library that NumPy can read in no other way."""

    def __init__(self, array):
        self._array, self.shape = array, array.shape

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def sparse_frame(X):
    return pd.DataFrame(X).astype(pd.SparseDtype(X.dtype, 0))


def containers():
    """Return the ways that other libraries hold a float32 matrix of small whole numbers."""
    import ml_dtypes  # only now, since most test files need none of these
    import polars as pl
    import pyarrow as pa

    def fixed_size(X):
        return pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])

    return {
        "pandas column": lambda X: pd.Series(list(X)),
        "pandas frame of one column": lambda X: pd.DataFrame({"vector": list(X)}),
        "pandas Arrow column": lambda X: fixed_size(X).to_pandas(types_mapper=pd.ArrowDtype),
        "pandas sparse frame": sparse_frame,
        "Arrow FixedSizeList": fixed_size,
        "Arrow chunks": lambda X: pa.chunked_array([fixed_size(X[:2]), fixed_size(X[2:])]),
        "Arrow table": lambda X: pa.table({"vector": fixed_size(X)}),
        "Arrow tensors": pa.FixedShapeTensorArray.from_numpy_ndarray,
        "polars Array": pl.Series,
        "polars List": lambda X: pl.Series(X.tolist(), dtype=pl.List(pl.Float32)),
        "polars frame of one column": lambda X: pl.DataFrame({"vector": X}),
        "bfloat16": lambda X: X.astype(ml_dtypes.bfloat16),
        "bfloat16 column": lambda X: pd.Series(list(X.astype(ml_dtypes.bfloat16))),
        "DLPack": OnlyDLPack,
        "rows with empty masks": lambda X: list(np.ma.masked_invalid(X)),
    }
