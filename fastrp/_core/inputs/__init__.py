"""Checks and conversions of what users pass.

dask_arrays    Dask arrays, in chunks of whole rows
bit_rows       points for a metric on bits
labels         labels and groups
column_names   refuses columns and rows whose names do not match
sparse_copies  sparse matrices whose indices no other thread can edit
mostly_zeros   dense rows that are better taken as sparse
arrays         matrices and vectors, and their values
containers     takes values out of other libraries' containers
tables         the columns of pandas, polars and Arrow
exactness      the values that float64 would round
"""

__all__ = [
    "arrays",
    "bit_rows",
    "column_names",
    "containers",
    "dask_arrays",
    "exactness",
    "labels",
    "mostly_zeros",
    "sparse_copies",
    "tables",
]
