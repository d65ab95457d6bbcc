"""Compiled kernels for random projection, and the theory of what learning loses by it."""

from fastrp._estimate import Estimate

__all__ = ["Estimate"]
