"""The searches by lists and links, which may miss a neighbour.

link_walk   serves a tuned index's queries, from the nodes that each walk meets
best_first  that walk along the links
pruning     chooses those links
measuring   exact keys for each query's best candidates, in a graph or a batch
links       links between near rows of a graph, and the search that follows them
lists       a list of rows meets all the queries that visit it
candidates  each query's best rows so far, by their codes
"""

__all__ = ["best_first", "candidates", "link_walk", "links", "lists", "measuring", "pruning"]
