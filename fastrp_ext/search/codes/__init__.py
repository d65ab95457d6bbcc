"""The screen of integer codes.

self_join  a search for the tree's own rows
walk       a search of the tree
build      fills the tree's arrays
records    codes that lie row by row, in place of a tree
tree       reads the tree's arrays
quantizer  rounds points to codes, and turns distances into thresholds on scores
forecast   counts the pairs of a sample that a stage would leave
gaps       cuts empty stretches out of columns
rotation   orthonormal axes
"""

__all__ = [
    "build",
    "forecast",
    "gaps",
    "quantizer",
    "records",
    "rotation",
    "self_join",
    "tree",
    "walk",
]
