"""Turns dense points into integer codes, whose distances bound the true ones from below."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastrp._core.arrays import Array
from fastrp._core.costs import MULTIPLY_SECONDS
from fastrp._core.parallel import Team
from fastrp.neighbors._gaps import Gaps
from fastrp_ext.core.points import Points
from fastrp_ext.core.products import Strips
from fastrp_ext.search.codes import Quantizer

_BLOCK = 1 << 16  # values that go through all the steps together, in the second-level cache
_ROW_COST, _COORDINATE_COST = 1500, 40  # in multiply-adds, apart from turning


class Encoding(NamedTuple):
    """The steps from a point to its code, in plain numbers that mean the same on every CPU."""

    centre: Array  # float64 (d,): subtracted once the gaps are closed
    scale: float  # what is left is multiplied by this, and pulled into the ball
    stops: list[int]  # the coordinates after which a leaf may be given up; the last is their number
    gaps: Gaps | None = None
    axes: Array | None = (
        None  # float32 (stops[-1], d), orthonormal: the points are turned onto them
    )
    gain: float | None = None  # at least the axes' spectral norm
    ordered: bool = False  # whether the leaves are worth sorting into a k-d tree
    pair_cost: float = 0  # what screening one pair should take, in multiply-adds


class Encoder:
    """Applies an `Encoding`."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self.quantizer = Quantizer(
            centre=encoding.centre,
            scale=encoding.scale,
            stops=encoding.stops,
            gain=encoding.gain,
            drift=encoding.gaps.drift() if encoding.gaps else 0,
        )
        axes = encoding.axes
        self._axes = (
            None if axes is None else Strips(len(axes), axes.shape[1], np.float32).put(axes)
        )

    def encode(self, points: Points, team: Team) -> tuple[Array, Array]:
        """Return each row's record, and its norm relative to the radius of the ball."""
        n, d, axes, gaps = points.n, points.d, self._axes, self.encoding.gaps
        width = self.encoding.stops[-1]
        records, relative_norms = np.empty((n, self.quantizer.stride), np.int32), np.empty(n)
        height = axes.height if axes else 1
        step = height * max(1, _BLOCK // (d * height))

        def tile(rows: slice) -> None:
            size = min(step, rows.stop - rows.start)
            confined = np.empty((size, d if axes else width), np.float32)
            turned = np.empty((size, width), np.float32) if axes else confined
            for start in range(rows.start, rows.stop, step):
                part = slice(start, min(start + step, rows.stop))
                size, block = part.stop - start, points.matrix[part]
                block = gaps.close(block) if gaps else block
                self.quantizer.confine(block, confined[:size], relative_norms[part])
                if axes:
                    axes.apply(confined[:size], turned[:size])
                self.quantizer.round(turned[:size], records[part])

        cost = _ROW_COST + d * (_COORDINATE_COST + (width if axes else 0))
        team.split(tile, n, n * cost * MULTIPLY_SECONDS)
        return records, relative_norms
