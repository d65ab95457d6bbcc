"""Forecasts what a screen would cost for each pair, from the distances within a sample.

Costs are in multiply-adds. They are the same on every CPU, and so is the choice that they lead to.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp.neighbors._screens import costs
from fastrp_ext.core.products import Strips
from fastrp_ext.search.codes.forecast import count_within

_RANKS = 16  # nearest sample rows, whose distances show how fast neighbours grow in number
_ANCHOR = 4  # the rank from which a distance is extrapolated: the first few are too noisy
_MOST_GROWTH = 1000  # ties would make the estimate infinite
_TIGHTENING = 6  # a limit starts loose, so this many times the rows within the last one are met
# A leaf survives a stage if any of its rows does. Sorted rows are alike, so count as fewer.
_SORTED_LEAF, _UNSORTED_LEAF = 24, 64
_BOX_SLACK = 2  # a box is larger than its rows, so it is reached this many times as often
_USUAL_BYTE_ERROR = 0.012  # of a code's norm, where bytes suit the data
_TIE = 1e-5  # the share by which rounding may part two equal distances in the sample
_ISOTROPIC = 0.8  # variance that is spread over this share of the dimensions repays no rotation


class Sample(NamedTuple):
    """Rows and probes in the ball, in float32. The probes stand in for queries."""

    rows: Array
    probes: Array


class Stages(NamedTuple):
    """The coordinates at which a screen's stages stop, and their forecast cost."""

    stops: list[int]
    cost: float  # for each pair, with the rows that outlive the screen
    visited: float  # the share of the leaves whose boxes are reached


class Neighborhoods:
    """How far the probes of a sample must look for their neighbours, among all the n rows.

    `penalties` are added to the rows' squared distances.
    """

    def __init__(self, sample: Sample, penalties: Array, n: int, n_neighbors: int) -> None:
        self._share_wanted = n_neighbors / n
        self.n, self.d, self.penalties = n, sample.rows.shape[1], penalties
        self._row_squares, self._probe_squares = _squares(sample.rows), _squares(sample.probes)
        self._products = _products(sample, 0, self.d)
        squared = (self._row_squares + penalties - 2 * self._products.T).copy(order="C")
        squared += self._probe_squares[:, None]
        self._squared = squared
        # The nearest is left out: where there are few rows, it may be the probe itself.
        nearest = np.sort(np.partition(squared, _RANKS, axis=1)[:, : _RANKS + 1], axis=1)[:, 1:]
        nearest = np.sqrt(nearest.clip(1), dtype=np.float64)  # codes tell nothing under a unit
        # Levina and Bickel's (2004) estimate: the rows within a distance grow as this power of it.
        self._growth = 1 / max(np.log(nearest[:, -1:] / nearest[:, :-1]).mean(), 1 / _MOST_GROWTH)
        rank = self._share_wanted * len(sample.rows)
        self.radii = nearest[:, _ANCHOR - 2] * (rank / _ANCHOR) ** (1 / self._growth)
        self.byte_error = 2 * _USUAL_BYTE_ERROR * float(np.sqrt(np.median(self._row_squares)))

    def is_isotropic(self) -> bool:
        """Say whether no axes stand out. The mean squared product is the trace of covariance²."""
        products = self._products - self._products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
        variance = float(self._squared.mean() - self.penalties.mean()) / 2
        return variance**2 >= _ISOTROPIC * self.d * float(np.square(products).mean())

    def share_within(self, radii: Array, row_errors: Array | None = None) -> float:
        """Return the share of the pairs within each probe's radius plus each row's error."""
        limits = radii.astype(np.float32)[:, None]
        limits = limits if row_errors is None else limits + row_errors.astype(np.float32)
        return np.count_nonzero(self._squared <= limits * limits) / self._squared.size

    def share_unresolved(self, error: float) -> float:
        """Return the share of the pairs that are no neighbours, but within `error` of being so."""
        return max(self.share_within(self.radii + error) - self._share_wanted, 0)

    def share_tied(self) -> float:
        """Return the share of the pairs that tie with each probe's last neighbour."""
        size = self._squared.shape[1]
        rank = min(int(self._share_wanted * size) + 1, size - 1)
        last = np.partition(self._squared, rank, axis=1)[:, rank, None]
        return float(np.mean(np.abs(self._squared - last) <= _TIE * last))

    def rounding_cost(self, row_errors: Array, probe_errors: Array) -> float:
        """Return the cost of the pairs that outlive the screen only by these errors of rounding."""
        # The sample shows the rows that are clipped, but is too small to hold many near neighbours.
        seen = self.share_within(self.radii + probe_errors, row_errors)
        seen -= self.share_within(self.radii)
        widening = self._growth * np.log1p((probe_errors + np.median(row_errors)) / self.radii)
        expected = self._share_wanted * np.expm1(np.minimum(widening, np.log(self.n))).mean()
        return _recheck_cost(self.d) * max(seen, float(expected))


class Forecast:
    """The share of the pairs that would outlive each of some `stops`, on a sample's coordinates.

    Those may be fewer than the points have. A last stop at d then stands for keeping them all.
    """

    def __init__(self, sample: Sample, neighborhoods: Neighborhoods, stops: list[int]) -> None:
        self._d, n_rows = neighborhoods.d, len(sample.rows)
        # One set of radii for int16, and one for bytes.
        radii = [neighborhoods.radii, neighborhoods.radii + neighborhoods.byte_error]
        row_tails, probe_tails = _tails(sample.rows, stops), _tails(sample.probes, stops)
        limits = (np.square(radii) - np.square(probe_tails[0])).astype(np.float32)
        row_squares = np.square(row_tails[0]) + neighborhoods.penalties
        self._alive: dict[int, Array] = {}  # for each stop, kind of code and probe
        products = np.zeros((n_rows, len(sample.probes)), np.float32)
        for at, (start, stop) in enumerate(pairwise([0, *stops]), 1):
            products += _products(sample, start, stop)
            tails = {"row_tails": row_tails[at], "probe_tails": probe_tails[at]}
            counts = count_within(products, limits, row_squares=row_squares, **tails)
            self._alive[stop] = counts / n_rows
            if start == 0:
                self._in_boxes = _within_on_their_own(sample, stop, products, radii[0]) / n_rows
        self._truly_within = [neighborhoods.share_within(each) for each in radii]

    def best_stages(
        self, ends: dict[int, float], *, in_bytes: bool, ordered: bool, longest: int
    ) -> Stages:
        """Return the cheapest stages that stop at one of the `ends`, which have their own costs."""
        leaf = _SORTED_LEAF if ordered else _UNSORTED_LEAF
        unit = costs.BYTE_COORDINATE if in_bytes else costs.INT16_COORDINATE
        visited = _any_of(_BOX_SLACK * leaf, self._in_boxes) if ordered else 1.0
        surviving, choices = {0: visited}, []
        cheapest = {0: Stages([], ordered * costs.CODE_BOXES * visited, visited)}
        for stop in sorted({*self._alive, *ends}):
            starts = [start for start in cheapest if stop - start <= longest] or [max(cheapest)]
            cost, start = min(
                (cheapest[at].cost + surviving[at] * (costs.CODE_STAGE + unit * (stop - at)), at)
                for at in starts
            )
            cheapest[stop] = Stages([*cheapest[start].stops, stop], cost, visited)
            alive = self._alive[stop][int(in_bytes)] if stop in self._alive else np.zeros(1)
            surviving[stop] = min(visited, _any_of(leaf, alive))
            if stop in ends:  # what rounding lets through is not counted here
                missed = max(0, float(alive.mean()) - self._truly_within[in_bytes])
                cost += ends[stop] + _TIGHTENING * _recheck_cost(self._d) * missed
                choices.append(cheapest[stop]._replace(cost=cost))
        return min(choices, key=lambda stages: stages.cost)


def unpruned_cost(d: int) -> float:
    """Return the least cost of a pair if no stage can end early."""
    return costs.CODE_STAGE + costs.BYTE_COORDINATE * d


def _recheck_cost(d: int) -> float:
    return costs.RECHECK_ROW + costs.RECHECK_COORDINATE * d


def _squares(X: Array) -> Array:
    return np.einsum("ij,ij->i", X, X)


def _products(sample: Sample, start: int, stop: int) -> Array:
    """Return the inner product of each row with each probe, over some coordinates."""
    rows, probes = sample.rows[:, start:stop], sample.probes[:, start:stop]
    products = np.empty((len(rows), len(probes)), np.float32)
    Strips(len(probes), stop - start, np.float32).put(probes).apply(rows, products)
    return products


def _tails(coordinates: Array, stops: list[int]) -> Array:
    """Return the rows' norms from the start on, and then from each stop on."""
    squares = [_squares(coordinates[:, start:stop]) for start, stop in pairwise([0, *stops])]
    backwards = np.cumsum([np.zeros(len(coordinates), np.float32), *reversed(squares)], axis=0)
    return np.sqrt(backwards[::-1])


def _within_on_their_own(sample: Sample, stop: int, products: Array, radii: Array) -> Array:
    """Count the rows within each probe's radius on the leading coordinates, as a box sees them."""
    rows, probes = _squares(sample.rows[:, :stop]), _squares(sample.probes[:, :stop])
    limits = (np.square(radii) - probes).astype(np.float32)[None]
    no_tails = {"row_tails": np.zeros_like(rows), "probe_tails": np.zeros_like(probes)}
    return count_within(products, limits, row_squares=rows, **no_tails)[0]


def _any_of(count: int, shares: Array) -> float:
    """Return the mean chance, over the probes, that any of `count` rows is among these shares."""
    return 1 - float(((1 - shares) ** count).sum()) / len(shares)
