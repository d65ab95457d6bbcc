"""Turns dense points into integer codes, whose distances bound the true ones from below."""

from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.costs import in_seconds
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import as_count, as_real
from fastrp.neighbors._metrics import Place
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.codes.gaps import Gaps, saved_gaps
from fastrp.neighbors._storage.fields import Fields, array_in, require, size_in
from fastrp_ext.core.geometry import BOX
from fastrp_ext.core.points import Points
from fastrp_ext.core.products import Strips
from fastrp_ext.search.codes.quantizer import MAX_COORDINATES, Quantizer

_BLOCK = 1 << 17  # values that go through all the steps together, in the second-level cache


class Encoding(NamedTuple):
    """The steps from a point to its code, in plain numbers that mean the same on every CPU."""

    centre: Array  # float64 (d,): subtracted once the gaps are closed
    scale: float  # what is left is multiplied by this, and pulled into the ball
    stops: list[int]  # the coordinates after which a leaf may be given up; the last is their number
    gaps: Gaps | None = None
    drift: float = 0  # how far rounding may move a point as it is placed and its gaps are closed
    # Orthonormal float32 rows that points are rotated onto. With bytes, the boxes' axes follow.
    axes: Array | None = None
    gain: float | None = None  # at least the axes' spectral norm
    steps: Array | None = None  # float32: what a byte is worth in each stage; None for int16
    ordered: bool = False  # whether the leaves are worth sorting into a k-d tree
    pair_cost: float = 0  # what screening one pair should take, in multiply-adds
    visited: float = 1  # the share of the leaves whose boxes a query should reach
    resolves: bool = True  # whether the codes are fine enough to rule out most non-neighbours

    def fields(self) -> Fields:
        """Return it as a saved index holds it."""
        return self._asdict() | {"gaps": self.gaps and self.gaps._asdict()}


class Encoder:
    """Applies an `Encoding`."""

    def __init__(self, encoding: Encoding, *, queries_share_steps: bool = False) -> None:
        self.encoding = encoding
        self.quantizer = Quantizer(
            centre=encoding.centre,
            scale=encoding.scale,
            stops=encoding.stops,
            steps=encoding.steps,
            gain=encoding.gain,
            drift=encoding.drift,
            queries_share_steps=queries_share_steps,
        )
        self._axes, self._width = None, encoding.stops[-1]
        if encoding.axes is not None:
            self._width, d = encoding.axes.shape
            self._axes = Strips(self._width, d, np.float32).put(encoding.axes)

    def encode(
        self, points: Points, place: Place, team: Team, *, as_queries: bool
    ) -> tuple[Array, Array]:
        """Return each row's record, and its norm relative to the radius of the ball."""
        n, d, axes, quantizer = points.n, points.d, self._axes, self.quantizer
        stride = quantizer.stride if as_queries else quantizer.row_stride
        records, relative_norms = np.empty((n, stride), np.int32), np.empty(n)
        height = axes.height if axes else 1
        step = height * max(1, _BLOCK // (d * height))

        def tile(rows: slice) -> None:
            size = min(step, rows.stop - rows.start)
            confined = np.empty((size, d if axes else self._width), np.float32)
            rotated = np.empty((size, self._width), np.float32) if axes else confined
            for start in range(rows.start, rows.stop, step):
                block_rows = slice(start, min(start + step, rows.stop))
                some = points.take(block_rows)
                size, block, (factors, penalties, _) = some.n, some.matrix, place(some)
                if self.encoding.gaps:
                    block, factors = self.encoding.gaps.close(placed(block, factors)), None
                quantizer.confine(block, factors, confined[:size], relative_norms[block_rows])
                if axes:
                    axes.apply(confined[:size], rotated[:size])
                quantizer.round(
                    rotated[:size], records[block_rows], as_queries=as_queries, penalties=penalties
                )

        cost = costs.ENCODE_ROW + d * (costs.ENCODE_COORDINATE + (self._width if axes else 0))
        team.split(tile, n, in_seconds(n * cost))
        return records, relative_norms


def placed(X: Array, factors: Array | None) -> Array:
    """Return rows times their factors, if they have any."""
    return X if factors is None else X * factors[:, None]


def saved_encoding(fields: Fields, d: int) -> Encoding:
    """Undo `Encoding.fields` for rows of d columns, and check the result."""
    stops = [as_count(stop, "stops", 1, min(d, MAX_COORDINATES)) for stop in fields["stops"]]
    require(stops and stops == sorted(set(stops)), "stops")
    steps = axes = gain = None
    if fields["steps"] is not None:
        steps = array_in(fields, "steps", np.float32, len(stops))
        require((steps > 0).all(), "steps")
    if fields["axes"] is not None:
        n_axes = stops[-1] + (0 if steps is None else min(stops[-1], BOX))
        axes, gain = array_in(fields, "axes", np.float32, n_axes, d), size_in(fields, "gain")
    return Encoding(
        centre=array_in(fields, "centre", np.float64, d),
        scale=as_real(fields["scale"], "scale", 0),
        stops=stops,
        gaps=None if fields["gaps"] is None else saved_gaps(fields["gaps"], d),
        drift=size_in(fields, "drift"),
        axes=axes,
        gain=gain,
        steps=steps,
        ordered=bool(fields["ordered"]),
        pair_cost=size_in(fields, "pair_cost"),
        visited=size_in(fields, "visited"),
        resolves=bool(fields["resolves"]),
    )
