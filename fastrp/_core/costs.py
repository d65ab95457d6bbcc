"""Rough times on one core, from which the planners choose methods and cut work into tiles.

They are constants and never measured at run time: a method decides a result's last bits, which
must not depend on the machine's load.
"""

MULTIPLY_SECONDS = 2e-11  # one float32 multiply-add of the product tile; the unit of other costs
DRAW_SECONDS = 1e-9  # one random variate
