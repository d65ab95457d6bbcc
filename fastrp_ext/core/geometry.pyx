"""The sizes of the register tiles, for the planners in Python. tiles.h defines them.

The constants are the same on every instruction set. What the functions return is not, so it may
only cut work in ways that leave a result's bits alone.
"""

from fastrp_ext.core cimport isa

import numpy as np

BOX = isa.BOX
CHUNK = isa.CHUNK
DEPTH = isa.DEPTH
DRAW_BATCH = isa.DRAW_BATCH
LEAF = isa.LEAF
LINE = isa.LINE
MOST_DOTS = isa.MOST_DOTS
SHEET_HEAD = isa.SHEET_HEAD
TRIAL_BATCH = isa.TRIAL_BATCH

# The columns in one pass of the lookup tile, for each base.
LOOKUP_SPAN = {base: isa.TABLES(base) * isa.DIGITS(base) for base in (2, 3)}


def tile_height(dtype):
    """Return the rows of X that the product tile takes at once."""
    return isa.real_tiles(np.dtype(dtype).itemsize).height


def strip_width(dtype):
    """Return the outputs in a whole strip of the product tile."""
    return isa.real_tiles(np.dtype(dtype).itemsize).width
