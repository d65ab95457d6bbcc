"""Exact search: metrics, codes, indexes, walks, collectors, and the cores of the nets."""
