"""The search by lists and links, which may miss a neighbour.

measuring   exact keys for each query's best candidates
links       links between near rows, and the search that follows them
lists       a list of rows meets all the queries that visit it
candidates  each query's best rows so far, by their codes
"""

__all__ = ["candidates", "links", "lists", "measuring"]
