"""Arithmetic on rows that several parts share.

trial_products  rows times the vectors of many trials
products        matrix products whose bits depend on no thread count
splits          hold-out splits that keep equal rows and groups together
underflow       refuses rows whose squares underflow
duplicates      finds equal rows
centring        moves rows that lie far from the origin
norms           norms, and rows scaled to norm 1
used_columns    the columns that a sparse matrix uses
row_blocks      rows a block at a time, and evenly spread samples
"""

__all__ = [
    "centring",
    "duplicates",
    "norms",
    "products",
    "row_blocks",
    "splits",
    "trial_products",
    "underflow",
    "used_columns",
]
