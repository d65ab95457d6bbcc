"""The projection of one row by a single native call, for Python and for compiled code."""

import numpy as np

from fastrp._core.inputs.arrays import SAFE_SQUARES, Array, working_type
from fastrp._core.runtime.team import INLINE_SECONDS, Team
from fastrp._core.seeds import MatrixSpec
from fastrp.projection._plan import plan_for
from fastrp_ext.projection.rows import tile_type

# The working type of each dtype that the tiles read without a conversion.
_WORKING_TYPES = {
    np.dtype(code): working_type(np.empty(0, code))
    for code in np.typecodes["AllInteger"] + np.typecodes["Float"]
    if tile_type(code) >= 0
}


def project_quickly(spec: MatrixSpec, x: Array, team: Team) -> Array | None:
    """Return R @ x, or None if x is not one plain row or is long enough to need threads."""
    row = x.view()  # of our own, so that no other thread can change its shape or type
    shape, flags, dtype = row.shape, row.flags, _WORKING_TYPES.get(row.dtype)
    is_one_row = shape == (spec.d,) or shape == (1, spec.d)
    if dtype is None or not (is_one_row and flags.c_contiguous and flags.aligned):
        return None
    plan = plan_for(spec, dtype)
    product = plan.row_product(team) if plan.seconds(1) < INLINE_SECONDS else None
    if product is None:
        return None
    y = np.empty(spec.k if len(shape) == 1 else (1, spec.k), dtype)
    return y if product.apply(row, y) < SAFE_SQUARES else None
