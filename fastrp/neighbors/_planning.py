"""Chooses an encoding from a sample. No choice can change a result, only what the search saves."""

from __future__ import annotations

import math
from itertools import accumulate, pairwise

import numpy as np

from fastrp._core.arrays import Array
from fastrp._core.parallel import Team
from fastrp._core.products import times_transpose
from fastrp.neighbors._encoding import Encoding
from fastrp.neighbors._gaps import find_gaps
from fastrp_ext.core.points import Points
from fastrp_ext.core.products import Strips
from fastrp_ext.search.axes import orthonormalise
from fastrp_ext.search.codes import MAX_COORDINATES, RADIUS, Quantizer

_SAMPLE_ROWS = 2048
_SAMPLE_VALUES = 1 << 22  # so that wide rows give a smaller sample, and not a slower one
_LEAST_SAMPLE, _LEAST_SAMPLE_FOR_AXES = 8, 512
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_CENTRE_ROWS = 63  # whose median is the centre; it need only lie among the rows
_OUTLYING = 8  # times the norm that nine rows in ten stay under
_HEADROOM = 1.5  # the ball's radius over the sample's extent, for rows that the sample missed
_LEAST_RADIUS = 1e-100  # keeps the square of the scale finite
_PROBES = 32  # sample rows that stand in for queries
_STAGES = (16, 32, 64, 128, 192, 256)  # on principal axes
_PLAIN_STAGE = 128  # as many coordinates as keep a leaf's stage in the first-level cache
_LEAST_STAGE, _LEAST_PLAIN_STAGE = 4, 16  # coordinates that are not worth a stage of their own
_BOXES_PRUNE = 24  # up to this dimension, even on isotropic data
_SORT_QUERIES = 64  # sorting a row into the tree costs about as much as this many comparisons
_PAYBACK = 4  # turning a row onto an axis costs about as much as this many queries save
_LEAF_SHARE = 8  # a leaf goes on while any of its rows does: about this many times a row's share
_RECHECK_COST = 6  # measuring a coordinate as given, over multiplying it in the screen
_WORTHWHILE = 0.6  # axes must leave less than this share of the plain screen's work
_MOST_GAIN = 1.005  # else the codes could overflow
_LARGEST_COVARIANCE = 1024  # columns, beyond which products with the sample itself are cheaper
_RARE = 400  # a first stage pays if no more than one row in this many outlives it


def choose_encoding(points: Points, rows: Array, n_queries: float, team: Team) -> Encoding:
    """Fit a centre, a scale and perhaps principal axes to the distinct `rows` of the points."""
    n, d = len(rows), points.d
    sample = points.matrix[_sampled(rows, d)]
    gaps = find_gaps(sample)
    sample = gaps.close(sample) if gaps else sample
    centre, scale = _ball(sample)
    width = min(d, MAX_COORDINATES)
    plain = Encoding(
        centre=centre,
        scale=scale,
        stops=[*range(_PLAIN_STAGE, width - _LEAST_PLAIN_STAGE, _PLAIN_STAGE), width],
        gaps=gaps,
        ordered=d <= _BOXES_PRUNE and n_queries >= _SORT_QUERIES,
        pair_cost=width / 2 + 4.0,
    )
    n_axes = min(d, _STAGES[-1])
    if not (_can_find_axes(n, sample) and _rotation_pays(n_queries, n_axes)):
        return plain
    confined = _confined(sample, centre, scale, d)[0]
    confined -= confined.mean(axis=0)
    confined /= RADIUS
    return _turned(plain, confined, n_axes, team) or _in_two_stages(plain, confined, n) or plain


def _sampled(rows: Array, d: int) -> Array:
    """Steps of the golden ratio spread a sample evenly without locking onto a period."""
    size = min(_SAMPLE_ROWS, max(_LEAST_SAMPLE, _SAMPLE_VALUES // d))
    if size >= len(rows):
        return rows
    return rows[(np.arange(size) * _GOLDEN_RATIO % 1 * len(rows)).astype(np.int64)]


def _confined(sample: Array, centre: Array, scale: float, width: int) -> tuple[Array, Array]:
    """Return the leading coordinates of the sample in the ball, and its relative norms."""
    confined, norms = np.empty((len(sample), width), np.float32), np.empty(len(sample))
    quantizer = Quantizer(centre=centre, scale=scale, stops=[1], gain=None, drift=0)
    quantizer.confine(sample, confined, norms)
    return confined, norms


def _ball(sample: Array) -> tuple[Array, float]:
    """Return a centre and a scale. Outliers stay outside, lest they cost the rest resolution."""
    few = sample[:: max(1, len(sample) // _CENTRE_ROWS)].astype(np.float64)
    centre = np.partition(few, len(few) // 2, axis=0)[len(few) // 2].copy()
    norms = np.sort(_confined(sample, centre, RADIUS, 0)[1])
    extent = min(norms[-1], _OUTLYING * norms[len(norms) * 9 // 10]) or norms[-1]
    return centre, RADIUS / max(_HEADROOM * extent, _LEAST_RADIUS) if extent else 1.0


def _can_find_axes(n: int, sample: Array) -> bool:
    """Fewer rows are searched faster than axes are found, and in a plane boxes need none."""
    return n >= _SAMPLE_ROWS and len(sample) >= _LEAST_SAMPLE_FOR_AXES and sample.shape[1] > 2


def _rotation_pays(n_queries: float, n_axes: int) -> bool:
    return n_queries >= _PAYBACK * n_axes + _SORT_QUERIES


def _turned(plain: Encoding, sample: Array, n_axes: int, team: Team) -> Encoding | None:
    """Return the encoding on the sample's leading axes, if they promise to prune."""
    d, axes = sample.shape[1], _principal_axes(sample, n_axes, team)
    stops = [stop for stop in _STAGES if stop < n_axes - _LEAST_STAGE] + [n_axes]
    alive = _survivors(sample, times_transpose(sample, axes, team), stops)
    reached = np.minimum(1, _LEAF_SHARE * np.array([1, *alive[:-1]]))
    coordinates = float((np.diff([0, *stops]) * reached).sum() + _RECHECK_COST * d * alive[-1])
    if d > _BOXES_PRUNE and coordinates > _WORTHWHILE * d:
        return None
    exact = axes.astype(np.float64)
    # By Gershgorin's theorem, with room for the product's rounding.
    gain = math.sqrt(np.abs(times_transpose(exact, exact, team)).sum(axis=1).max() + 1e-6)
    if gain >= _MOST_GAIN:
        return None
    return plain._replace(
        stops=stops, axes=axes, gain=gain, ordered=True, pair_cost=coordinates / 8
    )


def _in_two_stages(plain: Encoding, sample: Array, n: int) -> Encoding | None:
    """Even with no axes to find, most leaves of a large index may fail before the last quarter."""
    d = sample.shape[1]
    stops = [d * 3 // 8 * 2, d]
    if d > _PLAIN_STAGE or _survivors(sample, sample, stops)[0] * len(sample) * _RARE >= n:
        return None
    return plain._replace(stops=stops)


def _principal_axes(sample: Array, n_axes: int, team: Team) -> Array:
    """Approximate the leading axes, in order, by orthogonal iteration."""
    columns = np.ascontiguousarray(sample.T)
    narrow = len(columns) <= _LARGEST_COVARIANCE
    covariance = times_transpose(columns, columns, team) if narrow else None
    axes = sample[-n_axes:].copy()
    for _ in range(3 if covariance is None else 4 if n_axes > 64 else 12):
        if covariance is None:
            axes = times_transpose(times_transpose(axes, sample, team), columns, team)
        else:
            axes = times_transpose(axes, covariance, team)
        orthonormalise(axes)
    return axes


def _survivors(sample: Array, turned: Array, stops: list[int]) -> list[float]:
    """Return the share of pairs that still look nearest after each stage's coordinates."""

    def distances(points: Array) -> Array:
        found = np.empty((len(points), _PROBES), np.float32)
        Strips(_PROBES, points.shape[1], np.float32).put(points[:_PROBES]).distances(points, found)
        return found[_PROBES:]

    nearest = distances(sample).min(axis=0)
    stages = (distances(turned[:, start:stop]) for start, stop in pairwise([0, *stops]))
    return [np.count_nonzero(total < nearest) / total.size for total in accumulate(stages)]
