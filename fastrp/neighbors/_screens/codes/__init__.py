"""The screens of integer codes.

tree       the usual screen, whose codes lie in the leaves of a k-d tree
records    the screen of a tuned index, whose codes lie row by row
base       what those two share
self_join  a tree's own rows as its queries, with each product serving two of them
reuse      whether an older segment's encoding suits new rows
planning   chooses an encoding
sampling   the samples that it is chosen from
forecast   what an encoding would cost
encoding   from points to codes
rotation   principal axes
gaps       empty stretches of a column, which the codes leave out
"""

__all__ = [
    "base",
    "encoding",
    "forecast",
    "gaps",
    "planning",
    "records",
    "reuse",
    "rotation",
    "sampling",
    "self_join",
    "tree",
]
