"""The reductions of the Monte Carlo estimates.

flips    counts of flipped signs
chances  the exact chance of a flip
widths   the extremes that Gaussian widths need
loops    Numba loops around a user's loss, activation or support function
"""

__all__ = ["chances", "flips", "loops", "widths"]
