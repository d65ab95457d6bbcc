"""Chooses an encoding from a sample. No choice can change a result, only what the search saves."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastrp._core.arrays import Array
from fastrp._core.parallel import Team
from fastrp._core.products import times_transpose
from fastrp.neighbors._axes import LARGEST_COVARIANCE, evened, gain, principal_axes
from fastrp.neighbors._encoding import Encoding, placed
from fastrp.neighbors._forecast import Forecast, Reach, Sample, Stages, unpruned_cost
from fastrp.neighbors._gaps import find_gaps
from fastrp.neighbors._metrics import Metric
from fastrp_ext.core.geometry import BOX
from fastrp_ext.core.points import Points
from fastrp_ext.search.codes import ERROR, MAX_COORDINATES, RADIUS, Quantizer, least_steps

_SAMPLE_ROWS = 1024  # to fit the ball, and to test encodings on
_AXES_ROWS, _FAINT_AXES_ROWS = 2048, 8192  # to fit the leading axes, and all of many
_SAMPLE_VALUES = 1 << 22  # so that wide rows give a smaller sample, and not a slower one
_LEAST_SAMPLE, _LEAST_SAMPLE_TO_FORECAST, _LEAST_SAMPLE_FOR_AXES = 8, 64, 512
_SAMPLED_AT_ONCE, _SAMPLING_SECONDS = 256, 2e-9  # rows that stay in the cache; for each value
_PROBES = 32  # rows that stand in for queries
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_CENTRE_ROWS = 63  # whose median is the centre; it need only lie among the rows
_OUTLYING = 8  # times the norm that nine rows in ten stay under
_HEADROOM = 1.5  # the ball's radius over the sample's extent, for rows that the sample missed
_LEAST_RADIUS = 1e-100  # keeps the square of the scale finite
_STOPS = (8, 16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 896)
_LEADING_AXES = 256  # are found first; on much data the rest are not needed
_ALL_AXES = 512  # up to this dimension, finding them all at once costs little more
_INT16_STAGE, _BYTE_STAGE = 128, 256  # coordinates that keep a stage in the first-level cache
_BOXES_PRUNE = 24  # up to this dimension, even on isotropic data
_SORT_QUERIES = 64  # sorting a row into the tree costs about as much as this many comparisons
_PAYBACK = 2  # turning a row onto an axis costs about as much as this many queries can save
_AXES_COST = 30  # to find all d axes, in multiply-adds for each of d³
_BYTE_STAGE_COST = 4000  # to round one stage of a row to bytes, beyond what int16 takes
_WORTHWHILE = 0.8  # bytes must leave under this share of the work: forecasts are rough
_MOST_GAIN = 1.005  # else the codes could overflow
_UNCLIPPED = 0.98  # the share of the rows that a stage's step is large enough for
_LEAST_STEP = 1  # a query's step is a whole number over this, so it must not be small
# Multiply-adds. A plain search that takes fewer cannot repay a forecast, or finding axes as well.
_FORECAST_COST, _ROTATION_COST = 5e8, 1.5e9


class Workload(NamedTuple):
    """What an index will be asked. The defaults stand for an index whose use is not known."""

    n_queries: int = 10_000
    n_neighbors: int = 10


def choose_encoding(
    points: Points, metric: Metric, rows: Array, workload: Workload, team: Team
) -> Encoding:
    """Fit a centre and a scale to the distinct `rows`, and then axes and bytes where they pay."""
    d, n_queries = points.d, workload.n_queries
    sampler = _Sampler(points, metric, rows, team)
    width = min(d, MAX_COORDINATES)
    plain = sampler.ball._replace(
        stops=_even_stops(width, _INT16_STAGE),
        ordered=d <= _BOXES_PRUNE and n_queries >= _SORT_QUERIES,
        pair_cost=width,
    )
    if not _forecast_pays(sampler, n_queries):
        return plain._replace(visited=0 if plain.ordered else 1)
    planner = _Planner(sampler, workload, team)
    if not _rotation_may_pay(sampler, n_queries) or planner.reach.is_isotropic():
        return planner.unturned(plain.ordered)
    turned = planner.turned()
    if turned and (plain.ordered or turned.pair_cost < unpruned_cost(d)):
        return turned
    unturned = planner.unturned(plain.ordered)
    return turned if turned and turned.pair_cost < unturned.pair_cost else unturned


def _forecast_pays(sampler: _Sampler, n_queries: int) -> bool:
    """Small searches end sooner without one, and the widest rows leave too small a sample."""
    large = sampler.n >= _AXES_ROWS and sampler.n * n_queries * sampler.d >= _FORECAST_COST
    return large and sampler.size >= _LEAST_SAMPLE_TO_FORECAST


def _rotation_may_pay(sampler: _Sampler, n_queries: int) -> bool:
    """In a plane the boxes need no axes, and a small sample cannot show them."""
    least_queries = _PAYBACK * min(sampler.d, _LEADING_AXES) + _SORT_QUERIES
    large = n_queries >= least_queries and sampler.n * n_queries * sampler.d >= _ROTATION_COST
    return large and sampler.d > 2 and sampler.size >= _LEAST_SAMPLE_FOR_AXES


def _even_stops(width: int, longest: int) -> list[int]:
    return [*range(longest, width - BOX, longest), width]


def _stops_up_to(width: int) -> list[int]:
    if width > LARGEST_COVARIANCE:
        return _even_stops(width, max(_BYTE_STAGE, width // 8 // _BYTE_STAGE * _BYTE_STAGE))
    return [stop for stop in _STOPS if stop < width] + [width]


class _Sampler:
    """Draws samples of some rows, and fits the gaps and the ball to the first."""

    def __init__(self, points: Points, metric: Metric, rows: Array, team: Team) -> None:
        self._points, self._metric, self._rows, self._team = points, metric, rows, team
        self.n, self.d = len(rows), points.d
        self.size = self._size(_SAMPLE_ROWS)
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
        self.ball = Encoding(centre, self._scale(centre), [self.d], gaps, drift)

    def _size(self, wanted: int) -> int:
        return min(self.n, wanted, max(_LEAST_SAMPLE, _SAMPLE_VALUES // self.d))

    def _drawn(self, first: int, count: int) -> Array:
        """Steps of the golden ratio spread a sample evenly without locking onto a period."""
        if count >= self.n:
            return self._rows
        places = np.arange(first, first + count) * _GOLDEN_RATIO % 1 * self.n
        return self._rows[places.astype(np.int64)]

    def _scale(self, centre: Array) -> float:
        """Outliers stay outside the ball, lest they cost the other rows their resolution."""
        norms = np.sort(_confined(self._sample, centre, RADIUS, 0)[1])
        extent = min(norms[-1], _OUTLYING * norms[len(norms) * 9 // 10]) or norms[-1]
        if not self._metric.places_alike:
            extent = max(extent, _confined(self._probes, centre, RADIUS, 0)[1].max())
        return RADIUS / max(_HEADROOM * extent, _LEAST_RADIUS) if extent else 1.0

    def _in_ball(self, X: Array) -> Array:
        return _confined(X, self.ball.centre, self.ball.scale, self.d)[0]

    def to_test_on(self) -> Sample:
        """Return the first sample, with the probes."""
        return Sample(self._in_ball(self._sample), self._in_ball(self._probes))

    def penalties(self) -> Array:
        """Return those of the first sample, in the ball's units."""
        if self._placement.penalties is None:
            return np.zeros(self.size, np.float32)
        scaled = self._placement.penalties * self.ball.scale**2
        return scaled.clip(0, (2 * RADIUS) ** 2).astype(np.float32)

    def to_fit_axes(self, wanted: int) -> Array:
        """Return other rows, centred: on its own sample, even noise seems to have leading axes."""
        rows, gaps = self._drawn(self.size + _PROBES, self._size(wanted)), self.ball.gaps
        sample = np.empty((len(rows), self.d), np.float32)

        def fill(part: slice) -> None:
            some = self._points.take(rows[part])
            X = placed(some.matrix, self._metric.place(some).factors)
            np.divide(self._in_ball(gaps.close(X) if gaps else X), RADIUS, out=sample[part])

        self._team.split(fill, len(rows), sample.size * _SAMPLING_SECONDS, most=_SAMPLED_AT_ONCE)
        sample -= sample[:_SAMPLE_ROWS].mean(axis=0)
        return sample


def _confined(X: Array, centre: Array, scale: float, width: int) -> tuple[Array, Array]:
    """Return the leading coordinates of some rows in the ball, and their relative norms."""
    confined, norms = np.empty((len(X), width), np.float32), np.empty(len(X))
    Quantizer(centre=centre, scale=scale, stops=[1]).confine(X, None, confined, norms)
    return confined, norms


class _Planner:
    """Forecasts the cost of the encodings that a sample suggests, with their builds."""

    def __init__(self, sampler: _Sampler, workload: Workload, team: Team) -> None:
        self._sampler, self._n_queries, self._team = sampler, workload.n_queries, team
        self._encoded_a_pair = 1 / self._n_queries + 1 / sampler.n  # rows and queries alike
        self._sample, self._d = sampler.to_test_on(), sampler.d
        self.reach = Reach(self._sample, sampler.penalties(), sampler.n, workload.n_neighbors)

    def unturned(self, ordered: bool) -> Encoding:
        """Return the cheapest encoding of the coordinates as they are."""
        return self._cheapest(self._forecast(self._sample), {self._d: 0}, None, ordered)

    def turned(self) -> Encoding | None:
        """Return the cheapest encoding on principal axes."""
        d, sampler, team = self._d, self._sampler, self._team
        axes = None
        if d > _ALL_AXES:
            axes = principal_axes(sampler.to_fit_axes(_AXES_ROWS), _LEADING_AXES, team)
            forecast = self._forecast(self._onto(axes))
        if axes is None or self._needs_every_axis(forecast):
            size = _FAINT_AXES_ROWS if d > _LEADING_AXES else _AXES_ROWS
            axes = principal_axes(sampler.to_fit_axes(size), d, team, axes)
            forecast = self._forecast(self._onto(axes))
        encoding = self._cheapest(forecast, self._ends(len(axes)), axes, ordered=True)
        assert encoding.axes is not None
        coded, boxed = np.split(encoding.axes, encoding.stops[-1:])
        most = max(gain(each, team) for each in (coded, boxed) if len(each))
        return encoding._replace(gain=most) if most < _MOST_GAIN else None

    def _onto(self, axes: Array) -> Sample:
        return Sample(*(times_transpose(each, axes, self._team) for each in self._sample))

    def _forecast(self, sample: Sample) -> Forecast:
        return Forecast(sample, self.reach, _stops_up_to(sample.rows.shape[1]))

    def _ends(self, n_axes: int) -> dict[int, float]:
        """Return the numbers of axes that may be kept, each with its share of the turning."""
        ends = [end for end in _stops_up_to(n_axes) if end >= min(n_axes, BOX)]
        return {end: end * self._d * self._encoded_a_pair for end in ends}

    def _needs_every_axis(self, forecast: Forecast) -> bool:
        """Say whether the leading axes prune, yet leave too many rows to be measured as given."""
        d = self._d
        if d > LARGEST_COVARIANCE:
            return False
        finding = _AXES_COST * d**3 / (self._sampler.n * self._n_queries)
        ends = self._ends(_LEADING_AXES) | {d: self._ends(d)[d] + finding}
        stops = forecast.best_stages(ends, in_bytes=True, ordered=True, longest=d).stops
        return stops[-1] == d and len(stops) > 1

    def _cheapest(
        self, forecast: Forecast, ends: dict[int, float], axes: Array | None, ordered: bool
    ) -> Encoding:
        """Choose between int16 and bytes."""
        stages = forecast.best_stages(ends, in_bytes=False, ordered=ordered, longest=_INT16_STAGE)
        kept = None if axes is None else axes[: stages.stops[-1]].copy()
        in_int16 = self._encoding(stages, kept, ordered)
        stages = forecast.best_stages(ends, in_bytes=True, ordered=ordered, longest=_BYTE_STAGE)
        cost = stages.cost + _BYTE_STAGE_COST * len(stages.stops) * self._encoded_a_pair
        if cost >= _WORTHWHILE * in_int16.pair_cost:
            return in_int16
        sample = self._sample
        if axes is not None:
            axes = np.vstack([evened(axes, stages.stops, self._team), axes[:BOX]])
            sample = self._onto(axes)
        steps = _steps(sample.rows, stages.stops)
        in_bytes = self._encoding(stages, axes, ordered)._replace(steps=steps)
        cost += self.reach.rounding_cost(*_errors(sample, in_bytes))
        return (
            in_bytes._replace(pair_cost=cost)
            if cost < _WORTHWHILE * in_int16.pair_cost
            else in_int16
        )

    def _encoding(self, stages: Stages, axes: Array | None, ordered: bool) -> Encoding:
        return self._sampler.ball._replace(
            stops=stages.stops,
            axes=axes,
            ordered=ordered,
            pair_cost=stages.cost,
            visited=stages.visited,
        )


def _steps(coordinates: Array, stops: list[int]) -> Array:
    """Return what a byte is worth in each stage."""
    needed = [least_steps(coordinates, start, stop) for start, stop in pairwise([0, *stops])]
    rank = int(_UNCLIPPED * len(coordinates))
    return np.maximum(np.partition(needed, rank, axis=1)[:, rank], _LEAST_STEP, dtype=np.float32)


def _errors(sample: Sample, encoding: Encoding) -> tuple[Array, Array]:
    """Return how far rounding to bytes moves each row and each probe."""
    quantizer = Quantizer(
        centre=encoding.centre, scale=encoding.scale, stops=encoding.stops, steps=encoding.steps
    )

    def errors(coordinates: Array, as_queries: bool) -> Array:
        records = np.empty((len(coordinates), quantizer.stride), np.int32)
        quantizer.round(coordinates, records, as_queries=as_queries)
        return records[:, ERROR]

    return errors(sample.rows, as_queries=False), errors(sample.probes, as_queries=True)
