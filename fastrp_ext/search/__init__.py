"""The drivers of the searches. Each folder imports only those below it.

single/      one query at a time, with no Python on the way
approximate/ lists and links, for a search at a recall
per_class/   the nearest row of each of many classes
codes/       the screen of integer codes
bits/        the screen for packed bits
float_tree/  the screen for few columns
postings/    the screen for sparse rows
walk/        what all walks share, and those that need no index
collect/     what a search keeps
metrics/     the compiled half of each metric

docs/exact-search.md defines key, limit, screen, score and floor. Besides those, a thread searches
for a tile of queries at once, and a query's slot is its position in the tile. A row's place is its
position in a screen's own order, or in one leaf. To offer a row is to pass it to the collector.
"""

__all__ = [
    "approximate",
    "bits",
    "codes",
    "collect",
    "float_tree",
    "metrics",
    "per_class",
    "postings",
    "single",
    "walk",
]
