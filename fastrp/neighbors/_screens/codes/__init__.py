"""The screen of integer codes.

tree       the screen itself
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
    "encoding",
    "forecast",
    "gaps",
    "planning",
    "reuse",
    "rotation",
    "sampling",
    "self_join",
    "tree",
]
