"""Exact searches of a fixed set of rows.

per_class  the distance to each class
chunked    `nearest`, which indexes X a piece at a time
masking    whether a filter's rows are masked or copied
rerank     the best of given candidates
searcher   sends queries through one screen, on all threads
"""

__all__ = ["chunked", "masking", "per_class", "rerank", "searcher"]
