"""Samples of an index's rows, and the ball that is fitted to them."""

import math

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.row_blocks import evenly_spread
from fastrp._core.runtime.costs import NUMPY_PASSES, in_seconds
from fastrp._core.runtime.team import Team
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens.codes.encoding import Encoding, placed
from fastrp.neighbors._screens.codes.forecast import Sample
from fastrp.neighbors._screens.codes.gaps import find_gaps
from fastrp_ext.core.points import Points
from fastrp_ext.search.codes.quantizer import RADIUS, Quantizer

_SAMPLE_ROWS = 1024  # enough to fit the ball, and to test encodings on
_SAMPLE_VALUES = 1 << 22  # so that wide rows give a smaller sample, and not a slower one
_LEAST_SAMPLE = 8  # rows, however wide: fewer show no extent
_SAMPLED_AT_ONCE = 256  # rows, which stay in the cache
_PROBES = 32  # rows that stand in for queries; each costs a product with the whole sample
_CENTRE_ROWS = 63  # their median is the centre, which need only lie among the rows
_OUTLYING = 8  # a row is an outlier beyond this many times the ninth decile of the norms
_OUTLYING_FOR_MOST = 200  # or times their median, lest half the rows share too few codes
_HEADROOM = 1.5  # the ball's radius over the sample's extent, for rows that the sample missed
_LEAST_RADIUS = 1e-100  # keeps the square of the scale finite


class Sampler:
    """Draws samples of some rows, and fits the gaps and the ball to the first."""

    def __init__(self, points: Points, metric: Metric, rows: Array, team: Team) -> None:
        self._points, self._metric, self._rows, self._team = points, metric, rows, team
        self.n, self.d = len(rows), points.d
        self.size = sample_size(self.n, self.d)
        self._first = points.take(self._drawn(0, self.size))
        self._placement = metric.place(self._first)
        probes = points.take(self._drawn(self.size, _PROBES))
        self._probes = placed(probes.matrix, metric.place_queries(probes, points).factors)
        self._sample = placed(self._first.matrix, self._placement.factors)
        gaps, drift = find_gaps(self._sample), self._placement.drift
        if gaps:
            self._sample, self._probes = gaps.close(self._sample), gaps.close(self._probes)
            drift += gaps.drift()
        few = self._sample[:: max(1, self.size // _CENTRE_ROWS)].astype(np.float64)
        centre = np.partition(few, len(few) // 2, axis=0)[len(few) // 2].copy()
        norms = np.sort(_confined(self._sample, centre, RADIUS, 0)[1])
        self.ball = Encoding(centre, self._scale(centre, norms), [self.d], gaps, drift)
        self.share_outside = np.count_nonzero(norms * self.ball.scale > RADIUS) / self.size

    def _drawn(self, first: int, count: int) -> Array:
        return self._rows if count >= self.n else self._rows[evenly_spread(self.n, count, first)]

    def _scale(self, centre: Array, norms: Array) -> float:
        """Return the ball's scale. Outliers stay outside, or the others would lose resolution."""
        median, ninth_decile = norms[len(norms) // 2], norms[len(norms) * 9 // 10]
        is_inside = norms <= min(_OUTLYING * ninth_decile, _OUTLYING_FOR_MOST * median)
        extent = norms.max(initial=0, where=is_inside) or norms[-1]
        if not self._metric.places_alike:
            extent = max(extent, _confined(self._probes, centre, RADIUS, 0)[1].max())
        # A code can hold only penalties of the ball's size.
        if self._placement.penalties is not None:
            extent = max(extent, math.sqrt(max(np.median(self._placement.penalties), 0)))
        return RADIUS / max(_HEADROOM * extent, _LEAST_RADIUS) if extent else 1.0

    def _in_ball(self, X: Array) -> Array:
        return _confined(X, self.ball.centre, self.ball.scale, self.d)[0]

    def to_test_on(self) -> Sample:
        """Return the first sample, with the probes."""
        return Sample(self._in_ball(self._sample), self._in_ball(self._probes))

    def penalties(self) -> Array:
        """Return the first sample's penalties, in the ball's units."""
        if self._placement.penalties is None:
            return np.zeros(self.size, np.float32)
        squared_scale = self.ball.scale**2
        penalties = self._placement.penalties.clip(0, (2 * RADIUS) ** 2 / squared_scale)
        return (penalties * squared_scale).astype(np.float32)

    def to_fit_axes(self, wanted: int) -> Array:
        """Return other rows, centred: on its own sample, even noise seems to have leading axes."""
        size = sample_size(self.n, self.d, wanted)
        rows, gaps = self._drawn(self.size + _PROBES, size), self.ball.gaps
        sample = np.empty((len(rows), self.d), np.float32)

        def fill(part: slice) -> None:
            some = self._points.take(rows[part])
            X = placed(some.matrix, self._metric.place(some).factors)
            np.divide(self._in_ball(gaps.close(X) if gaps else X), RADIUS, out=sample[part])

        seconds = in_seconds(sample.size * NUMPY_PASSES)
        self._team.split(fill, len(rows), seconds, most=_SAMPLED_AT_ONCE)
        sample -= sample[:_SAMPLE_ROWS].mean(axis=0)
        return sample


def sample_size(n: int, d: int, wanted: int = _SAMPLE_ROWS) -> int:
    """Return the rows in a sample of n rows of d columns."""
    return min(n, wanted, max(_LEAST_SAMPLE, _SAMPLE_VALUES // d))


def _confined(X: Array, centre: Array, scale: float, width: int) -> tuple[Array, Array]:
    """Return the leading coordinates of some rows in the ball, and their relative norms."""
    confined, norms = np.empty((len(X), width), np.float32), np.empty(len(X))
    Quantizer(centre=centre, scale=scale, stops=[1]).confine(X, None, confined, norms)
    return confined, norms
