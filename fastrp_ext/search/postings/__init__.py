"""The screen for sparse rows.

walk        a search of the inverted index
block_sums  a query's inner products with a block of rows
terms       a query in the form that a walk needs
build       fills the index's arrays
index       reads them
"""

__all__ = ["block_sums", "build", "index", "terms", "walk"]
