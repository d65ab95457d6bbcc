"""Searches at a promised recall. docs/recall.md states the promise and proves it.

within   searches for the rows within a bound, which the nets need
search   `nearest_at_recall`, which weighs an approximate search against the exact one
ladder   the efforts that are tried, and the choice among them
audit    a sample's true neighbours, and the recall that an effort gives it
queries  the queries of one call
finder   the structures of one call, and what a query does at a given effort
sifting  the further lists that a query meets
lists    rows in lists around k-means centres, and the routing of queries to them
mapped   the order in which a large memory map is measured
codes    the byte codes that all of these share
work     what each step costs
"""

from fastrp.neighbors._approximate.search import may_be_approximate, nearest_at_recall

__all__ = ["may_be_approximate", "nearest_at_recall"]
