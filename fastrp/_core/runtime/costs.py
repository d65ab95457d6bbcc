"""Rough times on one core, from which the planners choose methods and cut work into tiles.

They are constants and never measured at run time: a method decides a result's last bits, which
must not depend on the machine's load.
"""

MULTIPLY_SECONDS = 2e-11  # one float32 multiply-add of the product tile; the unit of other costs
DRAW_SECONDS = 1e-9  # one random variate
SPARSE_TERM_COST = 5  # a multiply-add for a CSR row, which loads each operand to use it once


def multiply_seconds(cost: float, itemsize: int) -> float:
    """Return the time of `cost` multiply-adds. A vector holds half as many float64 as float32."""
    return cost * MULTIPLY_SECONDS * itemsize / 4
