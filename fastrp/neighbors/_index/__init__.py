"""What a `NeighborIndex` holds, and how it is searched and stored.

pickling      the state in a pickle
index_file    `save` and `load`
retuning      `tune`, and what keeps a tuning true through changes
at_recall     queries at a recall
single_query  one query at a time, from Python or Numba
radius        all the rows within a distance
query         the nearest rows, segment after segment
rows          the rows as they were given
segments      the contents of an index, and how they change
"""

__all__ = [
    "at_recall",
    "index_file",
    "pickling",
    "query",
    "radius",
    "retuning",
    "rows",
    "segments",
    "single_query",
]
