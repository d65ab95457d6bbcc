"""Each trial's vector RᵀRh. Its product with a point x is the projected score Rh·Rx."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.trial_products import Operand, normals
from fastrp._core.numerics.used_columns import used_columns
from fastrp._core.runtime.costs import (
    COPY_VALUE,
    DRAW_VARIATE,
    HADAMARD_VALUE,
    MATRIX_TRIAL,
    SIGN_ENTRY,
    in_seconds,
)
from fastrp._core.runtime.team import Team, checkpoint
from fastrp._core.seeds import MatrixSpec, Purpose
from fastrp_ext.core.draws import ROW_STEP, Variates, hadamard_order
from fastrp_ext.montecarlo.flips import hadamard_transform, listed_gram, sign_grams

_UNIFORM_BITS = 52  # of a seed; with a half added they are still exact in float64
# Entries of S drawn at a time, which stay in cache for both products. It decides the last bits.
_BAND_ENTRIES = 1 << 16
_TILE_VALUES = 1 << 17  # of vectors that a thread holds before they are stored


class Vectors(NamedTuple):
    """Some trials, for each of which Rh·Rx = gains[t] * (block[t]·x + slopes[t] * h·x)."""

    block: Any  # for `Operand.multiply`
    slopes: Array
    gains: Array


class GaussianVectors:
    """RᵀRh has the law of (q h + √q |h| g) / k, with q ~ χ²(k) and g normal orthogonal to h."""

    def __init__(self, spec: MatrixSpec, points: Operand, h: Array, seeds: Array) -> None:
        self.k, self.points, self.seeds = spec.k, points, seeds
        self.variates = normals(spec.seed, Purpose.FLIP_DIRECTION)
        self.norm = math.sqrt(np.square(h).sum())
        unit = (h / self.norm)[None]
        self.unit = Operand(sparse.csr_array(unit) if points.sparse else unit, points.dtype)

    def draw(self, trials: range, count: int, team: Team) -> Vectors:
        """Return whole batches of trials. The padding after the first `count` is drawn too."""
        from scipy.special import gammaincinv

        bits = self.seeds[trials.start : trials.stop] >> (64 - _UNIFORM_BITS)
        root_q = np.sqrt(2 * gammaincinv(self.k / 2, (bits + 0.5) / 2**_UNIFORM_BITS))
        block = self.points.draw(self.variates, trials, team)
        # Sparse points get draws on their own columns only, and h may use others.
        on_h = self.unit.draw(self.variates, trials, team) if self.points.sparse else block
        overlap = np.empty((1, len(trials)), self.points.dtype)
        self.unit.multiply(on_h, slice(0, 1), overlap)
        slopes = (root_q - overlap[0]) / self.norm
        return Vectors(block, slopes=slopes, gains=root_q * self.norm / self.k)


class DrawnVectors:
    """For any kind. Trial t draws the matrix S of `Projection(..., rng=seeds[t])`, unscaled."""

    def __init__(self, spec: MatrixSpec, points: Operand, h: Array, seeds: Array) -> None:
        self.spec, self.points, self.seeds = spec, points, seeds
        # Only the columns that the points or h use are drawn, and only the points' are kept.
        self.columns, _ = used_columns(np.concatenate([points.columns, np.flatnonzero(h)]), len(h))
        keeps_all = len(points.columns) == len(self.columns)
        self.kept = slice(None) if keeps_all else self.columns.searchsorted(points.columns)
        self.h = h[self.columns].astype(points.dtype if spec.kind == "sign" else np.float64)
        entry_cost = SIGN_ENTRY if spec.kind == "sign" else DRAW_VARIATE + COPY_VALUE
        self.seconds = in_seconds(len(self.columns) * spec.weight * entry_cost + MATRIX_TRIAL)

    def draw(self, trials: range, count: int, team: Team) -> Vectors:
        """Return whole batches of trials. The padding after the first `count` is zero."""
        spec, columns, seeds = self.spec, self.columns, self.seeds[trials.start :]
        V = np.empty((len(trials), len(self.points.columns)), self.points.dtype)
        V[count:] = 0

        def tile(part: slice) -> None:
            if spec.kind == "sign":
                grams = sign_grams(seeds[part], spec.purpose, spec.k, columns, self.h, checkpoint)
                V[part] = grams[:, self.kept]
            else:
                for t in range(part.start, part.stop):
                    V[t] = _gram(spec._replace(seed=int(seeds[t])), columns, self.h)[self.kept]

        team.split(tile, count, count * self.seconds, most=max(1, _TILE_VALUES // len(columns)))
        block = self.points.new_block(len(trials)).put(V)
        return Vectors(block, slopes=np.zeros(count), gains=np.full(count, 1 / spec.weight))


def _gram(spec: MatrixSpec, columns: Array, h: Array) -> Array:
    """Return Sᵀ S h on some columns, which hold all of h, for the unscaled matrix S."""
    checkpoint()
    variates = spec.variates()
    if variates.listed:
        indptr, codes = variates.entries(columns)
        return listed_gram(spec.k, indptr, codes, h)
    if spec.kind == "srht":
        order = hadamard_order(spec.d, spec.k)
        if order * HADAMARD_VALUE < len(columns) * spec.k * DRAW_VARIATE:
            return _gram_by_transforms(variates, order, columns, h)
    return _gram_by_bands(variates, spec.k, columns, h)


def _gram_by_transforms(variates: Variates, order: int, columns: Array, h: Array) -> Array:
    signs, picks = variates.signs(columns), variates.picks
    full, picked = np.zeros(order), np.zeros(order)
    full[columns] = signs * h
    hadamard_transform(full)
    picked[picks] = full[picks]
    hadamard_transform(picked)
    return signs * picked[columns]


def _gram_by_bands(variates: Variates, k: int, columns: Array, h: Array) -> Array:
    height = ROW_STEP * max(1, _BAND_ENTRIES // len(columns) // ROW_STEP)
    result = np.zeros(len(columns))
    for first in range(0, k, height):
        checkpoint()
        S = np.empty((min(height, k - first), len(columns)))
        variates.fill(columns, first, S)
        result += np.einsum("i,ij", np.einsum("ij,j", S, h), S)
    return result
