"""The screen of integer codes.

self_join  a search for the tree's own rows
walk       a search of the tree
build      fills the tree's arrays
tree       reads them
quantizer  rounds points to codes, and turns distances into thresholds on scores
forecast   counts the pairs of a sample that a stage would leave
gaps       cuts empty stretches out of columns
rotation   orthonormal axes
"""

__all__ = ["build", "forecast", "gaps", "quantizer", "rotation", "self_join", "tree", "walk"]
