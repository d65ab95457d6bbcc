"""Exact searches of a fixed set of rows.

per_class  the distance to each class
chunked    `nearest`, which indexes X a piece at a time
masking    whether a filter's rows are masked or copied
rerank     the best of given candidates
searcher   sends queries through one screen, on all threads

A *piece* is the rows of X that are indexed at a time, a *batch* the queries that are prepared at a
time, and a *tile* the work that one thread takes at a time.
"""

__all__ = ["chunked", "masking", "per_class", "rerank", "searcher"]
