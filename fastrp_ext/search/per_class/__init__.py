"""Each query's distance to many small classes, in one pass.

dense   by products in int16
sparse  by one inverted index
"""

__all__ = ["dense", "sparse"]
