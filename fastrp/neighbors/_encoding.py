"""Chooses, from a sample, how dense points become integer codes.

Nothing chosen here can change a result, only how much of the search it saves.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastrp._core.arrays import Array
from fastrp._core.costs import MULTIPLY_SECONDS
from fastrp._core.parallel import Team
from fastrp._core.products import times_transpose
from fastrp_ext.core.products import Strips
from fastrp_ext.search.codes import MAX_COORDINATES, RADIUS, Coder, close_gaps, orthonormalise

_SAMPLE = 2048  # rows
_SAMPLE_VALUES = 1 << 22
_PROBES = 32  # sample rows that stand in for queries
_STAGES = (16, 32, 64, 128, 192, 256)  # coordinates after which a leaf may be given up
_PLAIN_STAGE = 128  # as many as keep a leaf's stage in the first-level cache
_BOXES_PAY = 24  # up to this dimension, boxes prune even isotropic data


class _Gaps(NamedTuple):
    """Wide empty stretches of single coordinates, which the codes leave out.

    Far-apart groups, such as a stand-in value like -9999 makes, would otherwise share a few codes.
    Cutting out a stretch lengthens no distance.
    """

    bounds: Array
    starts: Array
    lengths: Array
    places: Array
    drift: float

    @staticmethod
    def find(sample: Array) -> _Gaps | None:
        d, some = sample.shape[1], sample[:256].astype(np.float64)
        squared = np.empty((240, 16))
        Strips(16, d, np.float64).put(some[:16]).distances(some[16:], squared)
        spacing = math.sqrt(np.sort(squared.min(axis=0))[8])
        if not 0 < 100 * spacing < math.sqrt(np.sort(squared.max(axis=0))[8]):
            return None
        margin, counts, parts = 8 * spacing / math.sqrt(d), [0], []
        for column in np.sort(sample.T.astype(np.float64)):
            cuts = np.flatnonzero(np.diff(column) > 4 * margin)
            counts.append(len(cuts) and len(cuts) + 1)
            if len(cuts):
                starts = np.append(column[0], column[cuts + 1] - margin)
                lengths = np.minimum(column[cuts] + margin - starts[:-1], np.diff(starts))
                parts.append([starts, np.append(lengths, np.inf), np.append(0, lengths.cumsum())])
        if not parts:
            return None
        starts, lengths, places = np.concatenate(parts, axis=1)
        drift = (max(counts) + 4) * 2.0**-52 * places.max() * math.sqrt(d)
        return _Gaps(np.cumsum(counts), starts, lengths, places, drift)

    def close(self, X: Array) -> Array:
        points = X.astype(np.float64)
        close_gaps(points, self.bounds, self.starts, self.lengths, self.places)
        return points


class Frame:
    """A centre, a scale and perhaps principal axes, fitted to the distinct `rows` of X."""

    def __init__(self, X: Array, rows: Array, n_queries: float, team: Team) -> None:
        n, d = len(rows), X.shape[1]
        size = min(n, _SAMPLE, max(8, _SAMPLE_VALUES // d))
        # Steps of the golden ratio spread a sample evenly without locking onto a period.
        places = (np.arange(size) * 0.6180339887498949 % 1 * n).astype(np.int64)
        sample = X[rows[places] if size < n else rows]
        self.gaps = _Gaps.find(sample) if size >= 1024 else None
        sample, drift = (self.gaps.close(sample), self.gaps.drift) if self.gaps else (sample, 0.0)
        few = sample[:: max(1, size // 63)].astype(np.float64)
        centre = np.partition(few, len(few) // 2, axis=0)[len(few) // 2].copy()
        norms = np.empty(size)
        Coder(centre, RADIUS, [1]).confine(sample, np.empty((size, 0), np.float32), norms)
        norms.sort()
        # Outliers are pulled in, so that they do not cost the other points their resolution.
        extent = min(norms[-1], 8 * norms[size * 9 // 10]) or norms[-1]
        scale = RADIUS / max(1.5 * extent, 1e-100) if extent else 1.0

        self.axes: Strips | None = None
        self.width = min(d, MAX_COORDINATES)
        coder = partial(Coder, centre, scale, drift=drift)
        self.coder = coder([*range(_PLAIN_STAGE, self.width - 16, _PLAIN_STAGE), self.width])
        self.ordered = d <= _BOXES_PAY and n_queries >= 64
        self.pair_cost = self.width / 2 + 4.0  # in multiplications of the product tile
        turned = min(d, _STAGES[-1])
        if n >= _SAMPLE and size >= 512 and n_queries >= 4 * turned + 64 and d > 2:
            confined = np.empty(sample.shape, np.float32)
            self.coder.confine(sample, confined, norms)
            self._try_axes(confined, turned, coder, team)
            if not self.axes and d <= _PLAIN_STAGE:
                # Even with no axes to find, most leaves of a large index may fail early.
                stops = [d * 3 // 8 * 2, d]
                if _survivors(confined, confined, stops)[0] * size * 400 < n:
                    self.coder = coder(stops)

    def _try_axes(self, sample: Array, h: int, coder: Callable[..., Coder], team: Team) -> None:
        """Switch to the sample's h leading axes if they promise to prune."""
        d = sample.shape[1]
        sample -= sample.mean(axis=0)
        sample /= RADIUS
        axes = _principal_axes(sample, h, team)
        stops = [stop for stop in _STAGES if stop < h - 4] + [h]
        alive = _survivors(sample, times_transpose(sample, axes, team), stops)
        # Coordinates multiplied for each pair. A leaf goes on while any of its points does, and
        # the last survivors are checked as given.
        reached = np.minimum(1, 8 * np.array([1, *alive[:-1]]))
        cost = float((np.diff([0, *stops]) * reached).sum() + 6 * d * alive[-1])
        if d > _BOXES_PAY and cost > 0.6 * d:
            return
        exact = axes.astype(np.float64)
        gain = math.sqrt(np.abs(times_transpose(exact, exact, team)).sum(axis=1).max() + 1e-6)
        if gain < 1.005:  # else the codes could overflow
            self.axes, self.width = Strips(h, d, np.float32).put(axes), h
            self.coder = coder(stops, gain)
            self.ordered, self.pair_cost = True, cost / 8

    def encode(self, X: Array, team: Team) -> tuple[Array, Array]:
        """Return each row's record, and its norm over the radius of the ball."""
        n, d = X.shape
        records, stretches = np.empty((n, self.coder.stride), np.int32), np.empty(n)
        step = max(6, (1 << 16) // d // 6 * 6)

        def tile(rows: slice) -> None:
            size = min(step, rows.stop - rows.start)
            confined = np.empty((size, d if self.axes else self.width), np.float32)
            turned = np.empty((size, self.width), np.float32) if self.axes else confined
            for start in range(rows.start, rows.stop, step):
                part = slice(start, min(start + step, rows.stop))
                size = part.stop - start
                points = self.gaps.close(X[part]) if self.gaps else X[part]
                self.coder.confine(points, confined[:size], stretches[part])
                if self.axes:
                    self.axes.apply(confined[:size], turned[:size])
                self.coder.round(turned[:size], records[part])

        work = 1500 + d * (40 + (self.width if self.axes else 0))
        team.split(tile, n, n * work * MULTIPLY_SECONDS)
        return records, stretches


def _principal_axes(sample: Array, h: int, team: Team) -> Array:
    """Approximate the h leading axes, in order, by orthogonal iteration."""
    columns = np.ascontiguousarray(sample.T)
    covariance = times_transpose(columns, columns, team) if len(columns) <= 1024 else None
    axes = sample[-h:].copy()
    for _ in range(3 if covariance is None else 4 if h > 64 else 12):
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
