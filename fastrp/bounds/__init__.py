"""Proven limits on what a random projection costs. `docs/theory.md` maps them to the papers."""

from fastrp.bounds._bound import Bound
from fastrp.bounds._certificates import halfspace, holdout, sample_compression, split_compression

__all__ = ["Bound", "halfspace", "holdout", "sample_compression", "split_compression"]
