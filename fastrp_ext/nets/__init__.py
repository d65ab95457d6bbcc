"""The loops of the nets and of condensing. They build on `search`.

Two rows conflict if their key is under a bound and, in condensing, their classes differ.

matching       matchings in the graph of conflicts
shortlists     which rows may conflict with each query
deletable      indexes from which a search deletes the rows that it finds
farthest_tree  farthest-first traversal in a few dimensions
greedy         the sequential cores of the two nets
collectors     whether any row is near, and which earlier ones are
"""

__all__ = ["collectors", "deletable", "farthest_tree", "greedy", "matching", "shortlists"]
