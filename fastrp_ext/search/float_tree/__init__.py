"""The screen for rows of few columns.

walk  a search of the tree
tree  the tree, and its builder
"""

__all__ = ["tree", "walk"]
