"""Chooses an encoding from a sample. No choice can change a result, only what a search saves."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.products import times_transpose
from fastrp._core.runtime.cached_property import cached_property
from fastrp._core.runtime.team import Team
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Rows, Workload
from fastrp.neighbors._screens.codes import rotation
from fastrp.neighbors._screens.codes.encoding import Encoding
from fastrp.neighbors._screens.codes.forecast import (
    Forecast,
    Neighborhoods,
    Sample,
    Stages,
    unpruned_cost,
)
from fastrp.neighbors._screens.codes.sampling import Sampler, sample_size
from fastrp_ext.core.geometry import BOX
from fastrp_ext.search.codes.quantizer import ERROR, MAX_COORDINATES, Quantizer, least_steps

_AXES_ROWS, _FAINT_AXES_ROWS = 2048, 8192  # enough to fit the leading axes, and faint ones too
_LEAST_SAMPLE_TO_FORECAST = 64  # rows: a few times those that a probe's radius is judged from
_LEAST_SAMPLE_FOR_AXES = 512  # rows: no fewer than the axes that are drawn from them
# The coordinates at which a stage may stop. They thin out, since later stages prune less.
_STOPS = (8, 16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768, 896)
_LEADING_AXES = 256  # so many are found first, since on much data the rest are not needed
_ALL_AXES = 512  # up to this dimension, finding them all at once costs little more
_INT16_STAGE, _BYTE_STAGE = 128, 256  # coordinates that keep a stage in the first-level cache
_WIDE_STAGES = 8  # about as many as are worth forecasting, for the widest rows
_BOXES_PRUNE = 24  # up to this dimension boxes prune, even on isotropic data
_SORT_QUERIES = 64  # sorting a row into the tree costs about as much as this many comparisons
_PAYBACK = 2  # turning a row onto an axis costs about as much as this many queries can save
_WORTHWHILE = 0.9  # bytes must leave under this share of the work: forecasts are rough
_MOST_GAIN = 1.005  # of the axes' spectral norm; with more, the codes could overflow
_UNCLIPPED = 0.98  # a stage's step fits this share of the rows; a coarser one would blur them all
_LEAST_STEP = 1  # a query's step is a whole number over this, so it must not be small
_MOST_UNRESOLVED = 0.03  # of the pairs: measuring these one by one takes as long as a scan of all
_MOST_SCREENED_PLAINLY = 0.25  # likewise, where they can be measured a leaf at a time
_WIDE = 4096  # columns, beyond which no leaf gets the difference screen
# A search of fewer multiply-adds than these cannot repay a forecast, or finding axes as well.
_WORK_TO_FORECAST, _WORK_TO_ROTATE = 5e8, 1.5e9


class Survey:
    """What a sample of the distinct rows says about codes. It is drawn only if it is needed."""

    def __init__(self, rows: Rows, workload: Workload) -> None:
        self._rows, self._workload = rows, workload
        self._n, self._d = len(rows.copies.distinct), rows.points.d

    @cached_property
    def _sampler(self) -> Sampler:
        rows = self._rows
        return Sampler(rows.points, rows.metric, rows.copies.distinct, rows.team)

    @cached_property
    def planner(self) -> Planner:
        """The planner that forecasts encodings from the sample."""
        return Planner(self._sampler, self._workload, self._rows.team)

    @cached_property
    def share_unresolved(self) -> float:
        """The share of the pairs that even codes in int16 would let through in vain."""
        if not _survey_pays(self._n, self._d, self._workload.n_queries):
            return 0
        error = math.sqrt(self._d)  # of a row and a query together
        return self.planner.neighborhoods.share_unresolved(error) + self._sampler.share_outside

    def floats_resolve_more(self) -> bool:
        """Say whether floats would tell many rows apart that codes cannot.

        That is so if the rows are very wide, or their norms are of all sizes.
        """
        most = _MOST_UNRESOLVED if self._d > _WIDE else _MOST_SCREENED_PLAINLY
        if self.share_unresolved <= most:
            return False
        return self.share_unresolved - self.planner.neighborhoods.share_tied() > most

    def best_encoding(self) -> Encoding:
        """Fit a centre and a scale, and then axes and bytes where they pay."""
        return self._cheapest_encoding._replace(resolves=self.share_unresolved <= _MOST_UNRESOLVED)

    @cached_property
    def _cheapest_encoding(self) -> Encoding:
        sampler, d, n_queries = self._sampler, self._d, self._workload.n_queries
        width = min(d, MAX_COORDINATES)
        plain = sampler.ball._replace(
            stops=even_stops(width, _INT16_STAGE),
            ordered=d <= _BOXES_PRUNE and n_queries >= _SORT_QUERIES,
            pair_cost=width,
        )
        if not _forecast_pays(sampler, n_queries):
            return plain._replace(visited=0 if plain.ordered else 1)
        planner = self.planner
        if not _rotation_may_pay(sampler, n_queries) or planner.neighborhoods.is_isotropic():
            return planner.unturned(plain.ordered)
        turned = planner.turned()
        if turned and (plain.ordered or turned.pair_cost < unpruned_cost(d)):
            return turned
        unturned = planner.unturned(plain.ordered)
        return turned if turned and turned.pair_cost < unturned.pair_cost else unturned


def _survey_pays(n: int, d: int, n_queries: int) -> bool:
    """Say whether to look for unresolved pairs. A small search is soon over even if all are."""
    large = n * n_queries * (costs.UNRESOLVED_PAIR + d) >= _WORK_TO_FORECAST
    return large and min(n // 2, sample_size(n, d)) >= _LEAST_SAMPLE_TO_FORECAST


def _forecast_pays(sampler: Sampler, n_queries: int) -> bool:
    """Say whether the search is long enough, and the sample large enough, for a forecast."""
    large = sampler.n >= _AXES_ROWS and sampler.n * n_queries * sampler.d >= _WORK_TO_FORECAST
    return large and sampler.size >= _LEAST_SAMPLE_TO_FORECAST


def _rotation_may_pay(sampler: Sampler, n_queries: int) -> bool:
    """Say whether to look for axes. A plane needs none, and a small sample cannot show them."""
    least_queries = _PAYBACK * min(sampler.d, _LEADING_AXES) + _SORT_QUERIES
    large = n_queries >= least_queries and sampler.n * n_queries * sampler.d >= _WORK_TO_ROTATE
    return large and sampler.d > 2 and sampler.size >= _LEAST_SAMPLE_FOR_AXES


def even_stops(width: int, longest: int) -> list[int]:
    """Return the stops of stages that have `longest` coordinates each, but for the last."""
    return [*range(longest, width - BOX, longest), width]


def _stops_up_to(width: int) -> list[int]:
    if width > rotation.LARGEST_COVARIANCE:
        return even_stops(width, _BYTE_STAGE * max(1, width // (_WIDE_STAGES * _BYTE_STAGE)))
    return [stop for stop in _STOPS if stop < width] + [width]


class Planner:
    """Forecasts the cost of the encodings that a sample suggests, with their builds."""

    def __init__(self, sampler: Sampler, workload: Workload, team: Team) -> None:
        self._sampler, self._n_queries, self._team = sampler, workload.n_queries, team
        self._encoded_a_pair = 1 / self._n_queries + 1 / sampler.n  # rows and queries alike
        self._sample, self._d = sampler.to_test_on(), sampler.d
        self.neighborhoods = Neighborhoods(
            self._sample, sampler.penalties(), sampler.n, workload.n_neighbors
        )

    def unturned(self, ordered: bool, in_bytes: bool | None = None) -> Encoding:
        """Return the cheapest encoding of the coordinates as they are, in int16 or in bytes."""
        return self._cheapest(self._forecast(self._sample), {self._d: 0}, None, ordered, in_bytes)

    def turned(self, in_bytes: bool | None = None) -> Encoding | None:
        """Return the cheapest encoding on principal axes, unless those came out too far askew."""
        d, sampler, team = self._d, self._sampler, self._team
        axes = None
        if d > _ALL_AXES:
            axes = rotation.principal_axes(sampler.to_fit_axes(_AXES_ROWS), _LEADING_AXES, team)
            forecast = self._forecast(self._onto(axes))
        if axes is None or self._needs_every_axis(forecast):
            size = _FAINT_AXES_ROWS if d > _LEADING_AXES else _AXES_ROWS
            axes = rotation.principal_axes(sampler.to_fit_axes(size), d, team, axes)
            forecast = self._forecast(self._onto(axes))
        encoding = self._cheapest(forecast, self._ends(len(axes)), axes, True, in_bytes)
        assert encoding.axes is not None
        coded, boxed = np.split(encoding.axes, encoding.stops[-1:])
        most = max(rotation.gain(each, team) for each in (coded, boxed) if len(each))
        return encoding._replace(gain=most) if most < _MOST_GAIN else None

    def _onto(self, axes: Array) -> Sample:
        return Sample(*(times_transpose(each, axes, self._team) for each in self._sample))

    def _forecast(self, sample: Sample) -> Forecast:
        return Forecast(sample, self.neighborhoods, _stops_up_to(sample.rows.shape[1]))

    def _ends(self, n_axes: int) -> dict[int, float]:
        """Return the numbers of axes that may be kept, each with its share of the turning.

        The leading ones all stay even if the rows hardly use them, since queries may.
        """
        ends = [end for end in _stops_up_to(n_axes) if end >= min(n_axes, _LEADING_AXES)]
        return {end: end * self._d * self._encoded_a_pair for end in ends}

    def _needs_every_axis(self, forecast: Forecast) -> bool:
        """Say whether the leading axes prune, yet leave too many rows to be measured as given."""
        d = self._d
        if d > rotation.LARGEST_COVARIANCE:
            return False
        finding = costs.FIND_AXES * d**3 / (self._sampler.n * self._n_queries)
        ends = self._ends(_LEADING_AXES) | {d: self._ends(d)[d] + finding}
        stops = forecast.best_stages(ends, in_bytes=True, ordered=True, longest=d).stops
        return stops[-1] == d and len(stops) > 1

    def _cheapest(
        self,
        forecast: Forecast,
        ends: dict[int, float],
        axes: Array | None,
        ordered: bool,
        in_bytes: bool | None,
    ) -> Encoding:
        """Choose between int16 and bytes, unless `in_bytes` says which."""
        stages = forecast.best_stages(ends, in_bytes=False, ordered=ordered, longest=_INT16_STAGE)
        kept = None if axes is None else axes[: stages.stops[-1]].copy()
        in_int16 = self._encoding(stages, kept, ordered)
        to_beat = {None: _WORTHWHILE * in_int16.pair_cost, True: math.inf, False: 0}[in_bytes]
        stages = forecast.best_stages(ends, in_bytes=True, ordered=ordered, longest=_BYTE_STAGE)
        cost = stages.cost + costs.ENCODE_BYTE_STAGE * len(stages.stops) * self._encoded_a_pair
        cost += costs.BYTE_QUERY / self._sampler.n
        if cost >= to_beat:
            return in_int16
        sample = self._sample
        if axes is not None:
            axes = np.vstack([rotation.evened(axes, stages.stops, self._team), axes[:BOX]])
            sample = self._onto(axes)
        steps = byte_steps(sample.rows, stages.stops)
        encoding = self._encoding(stages, axes, ordered)._replace(steps=steps)
        cost += self.neighborhoods.rounding_cost(*_errors(sample, encoding))
        return in_int16 if cost >= to_beat else encoding._replace(pair_cost=cost)

    def _encoding(self, stages: Stages, axes: Array | None, ordered: bool) -> Encoding:
        return self._sampler.ball._replace(
            stops=stages.stops,
            axes=axes,
            ordered=ordered,
            pair_cost=stages.cost,
            visited=stages.visited,
        )


def byte_steps(coordinates: Array, stops: list[int]) -> Array:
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
