"""The order in which queries meet rows. `nodes.pxd` numbers the nodes of a k-d tree.

scan         a pass of the float tiles
brute_force  every row, or given candidates
descent      a tile of queries going down a k-d tree
"""

__all__ = ["brute_force", "descent", "scan"]
