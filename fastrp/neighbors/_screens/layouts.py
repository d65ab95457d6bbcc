"""A screen as the fields of a saved index, and back again once those are checked."""

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix, are_under
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens.base import Screen
from fastrp.neighbors._screens.bits import BitScreen
from fastrp.neighbors._screens.brute_force import BruteForce
from fastrp.neighbors._screens.codes.records import RecordScreen
from fastrp.neighbors._screens.codes.tree import CodeTreeScreen
from fastrp.neighbors._screens.float_tree import FloatTreeScreen
from fastrp.neighbors._screens.postings import PostingsScreen
from fastrp.neighbors._screens.scan import ScanScreen
from fastrp.neighbors._storage.fields import Fields, array_in, require, size_in
from fastrp_ext.core.points import Points

SCREENS: list[type[Screen]] = [
    BruteForce,
    ScanScreen,
    FloatTreeScreen,
    CodeTreeScreen,
    RecordScreen,
    PostingsScreen,
    BitScreen,
]


def screen_fields(screen: Screen) -> Fields:
    """Return all that a screen holds besides its rows and their norms."""
    shared = {"next_copy": screen.next_copy, "norm_ceiling": screen.points.norm_ceiling}
    return {"layout": screen.layout} | shared | screen.fields()


def saved_screen(fields: Fields, X: Matrix, norms: Array | None, metric: Metric) -> Screen | None:
    """Return the screen of some checked rows, or None if its layout is another release's."""
    kind = next((each for each in SCREENS if each.layout == fields["layout"]), None)
    if kind is None:
        return None
    points, next_copy = Points(X, norms, size_in(fields, "norm_ceiling")), None
    require(points.sparse == kind.takes_sparse_rows, "layout")
    require(metric.counts_bits == kind.takes_bits, "layout")
    if fields["next_copy"] is not None:
        next_copy = array_in(fields, "next_copy", np.int32, points.n)
        linked = np.flatnonzero(next_copy != -1)
        later_copies = next_copy[linked]
        # Links that lead only forwards form no cycle.
        require(are_under(later_copies, points.n) and (later_copies > linked).all(), "next_copy")
    return kind.from_fields(fields, points, metric, next_copy)
