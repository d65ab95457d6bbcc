"""What the steps of an approximate search cost for rows of d columns, from the table of costs."""

from __future__ import annotations

from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.codes.forecast import unpruned_cost

ROWS_A_CANDIDATE = 12  # that its links lead to, and that the query has not yet met


def pair(d: int) -> float:
    """Return the cost of one product of a row's code and a query's."""
    return unpruned_cost(d)


def row(d: int) -> float:
    """Return the cost of encoding a row, of its share of k-means, and of finding its list."""
    return costs.LIST_ROW + costs.LIST_COORDINATE * d


def query(d: int, n_neighbors: int) -> float:
    """Return the cost of routing a query, which is about a row's, and of measuring its rows."""
    return row(d) / 2 + n_neighbors * (costs.RECHECK_ROW + costs.NEIGHBOR_COORDINATE * d / 2)


def linked_row(d: int) -> float:
    """Return the cost of meeting a row by a link, or of otherwise fetching its code."""
    return costs.LINKED_ROW + costs.LINKED_COORDINATE * d


def followed_links(d: int, breadth: int) -> float:
    """Return the cost of following the links of so many of a query's candidates."""
    return breadth * ROWS_A_CANDIDATE * linked_row(d)
