"""What a `NeighborIndex` holds, and how it is searched and stored.

index_file    `save` and `load`
pickling      the state in a pickle
single_query  one query at a time, from Python or Numba
radius        all the rows within a distance
query         the nearest rows, segment after segment
segments      the contents of an index, and how they change
"""

__all__ = ["index_file", "pickling", "query", "radius", "segments", "single_query"]
