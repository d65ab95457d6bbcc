"""Finds the norms, moments and widths that `fastrp.bounds` needs, from weights and rows."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from fastrp import bounds, flips
from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.numerics.norms import unit_rows
from fastrp._core.numerics.row_blocks import blocks, squared_norms
from fastrp._core.runtime.cached_property import cached_property
from fastrp._core.runtime.team import Team
from fastrp.bounds._bound import Bound, summed
from fastrp.bounds._conditions import KR, smallest
from fastrp.bounds._intercept import flip_bounds
from fastrp.bounds._spectrum import Spectrum, mean_square
from fastrp.flips._geometry import row_lengths

# Takes k, and the projection's kind, density and nonzeros by keyword.
BoundAt = Callable[..., Bound]

# A bound at k has no use for more than k eigenvalues. For large X they are found by iteration, so
# this limits the time; the bound then knows only the sum of the rest.
_MOST_EIGENVALUES = 256


def scaled_bound(bound_at: BoundAt, slope: float, ceiling: float) -> BoundAt:
    """Turn a bound on the change in a prediction into one on a loss with these constants."""

    def at(k: int, **kind_options: Any) -> Bound:
        bound = bound_at(k, **kind_options)
        terms = {name: slope * term for name, term in bound.terms.items()}
        details = {name: slope * term for name, term in bound.details.items()}
        return summed(terms, bound.source, ceiling, 1.0, math.inf, **details)

    return at


def summed_bound(parts: dict[str, BoundAt]) -> BoundAt:
    """Add up some named bounds. The sum cites the source of the first."""

    def at(k: int, **kind_options: Any) -> Bound:
        found = [bound_at(k, **kind_options) for bound_at in parts.values()]
        return summed(dict(zip(parts, map(float, found), strict=True)), found[0].source, math.inf)

    return at


class BoundFactory:
    """Bounds distortions on the rows X: of the plug-in, or with `best` of the best mimic.

    Each public method does the work that every k shares, and returns the bound as a function of k.
    """

    def __init__(self, X: Matrix, *, best: bool, largest_k: int, team: Team) -> None:
        self.X, self.workers = X, team.workers
        self._best, self._largest_k, self._progress = best, largest_k, team.shows_progress
        self._trace = mean_square(X)  # also refuses rows whose moments would leave float64's range

    @cached_property
    def _spectrum(self) -> Spectrum:
        count = min(self._largest_k, _MOST_EIGENVALUES)
        return bounds.spectrum(self.X, count, progress=self._progress)

    def halfspace(self, weights: Array, intercept: float) -> BoundAt:
        """Bound the share of rows for which x @ weights + intercept changes sign."""
        rank = self._spectrum.rank if self._best else None
        # Where no projection can move the score, a row is as safe as one that lies along h.
        lengths = row_lengths(self.X)
        cosines, offsets, movable = np.ones(len(lengths)), np.zeros(len(lengths)), lengths > 0
        if weights.any():
            cosines[movable] = flips.cosines(self.X, weights, workers=self.workers)[movable]
            with np.errstate(over="ignore"):
                offsets[movable] = intercept / lengths[movable] / math.hypot(*weights)
        margins = (cosines + offsets).clip(-1, 1)

        def at(k: int, **kind_options: Any) -> Bound:
            options = {"rank": rank, "workers": self.workers, **kind_options}
            general = bounds.halfspace_distortion(margins, k, intercept=bool(intercept), **options)
            if not intercept or kind_options["kind"] != "gaussian":
                return general
            candidates = {name: (value, general.source) for name, value in general.details.items()}
            chance = flip_bounds(cosines, offsets, k, Team(self.workers)).mean()
            candidates["flips"] = (chance, f"{KR}, Prop 7, with the law of a flip and an intercept")
            return smallest(candidates, 1.0, 1.0, general.guessing)

        return at

    def top_class(self, W: Array, intercepts: Array) -> BoundAt:
        """Bound the share of rows for which the largest of the scores x @ W + intercepts changes.

        Some other class must then catch up. So a row's chance is at most the sum of its chances to
        flip between its own class and each of the others.
        """
        rank = self._spectrum.rank if self._best else None
        found = [_pairs_of_classes(block, W, intercepts) for _, block in blocks(self.X, W.shape[1])]
        cosines, offsets = np.concatenate(found, axis=1)
        margins, source = (cosines + offsets).clip(0, 1), f"{KR}, Prop 7, for each pair of classes"

        def at(k: int, **kind_options: Any) -> Bound:
            # This refuses the kinds that have no such bound, and knows what the rank allows.
            general = bounds.halfspace_distortion(0, k, rank=rank, **kind_options)
            if general.value == 0:
                return general
            name, chances = "tail", np.exp(-k * margins**2 / 8)
            if kind_options["kind"] == "gaussian" and not offsets.any():
                name, chances = "flips", flips.flip_probability(margins, k, workers=self.workers)
            elif kind_options["kind"] == "gaussian":
                tighter = flip_bounds(cosines.ravel(), offsets.ravel(), k, Team(self.workers))
                name, chances = "flips", np.minimum(chances, tighter.reshape(chances.shape))
            return summed({name: chances.sum(axis=1).clip(0, 1).mean()}, source, 1.0)

        return at

    def linear(self, W: Array) -> BoundAt:
        """Bound the change in x @ W."""
        return self._layered(W, np.ones(W.shape[1]), 1.0, bounds.linear_distortion, "Prop 9")

    def network(self, W: Array, later: list[Array], slope: float) -> BoundAt:
        """Bound the change in a network, given its weights and its activation's constant."""
        if slope == math.inf:
            raise ValueError("A bound needs the activation's constant; give Activation lipschitz.")
        second, *rest = (weights * slope for weights in later)
        onward = math.prod(float(np.linalg.norm(weights, 2)) for weights in rest)
        gains = onward * np.hypot.reduce(second, axis=1, initial=0)
        gain = onward * float(np.linalg.norm(second, 2))
        return self._layered(W, gains, gain, bounds.network_distortion, "Prop 10")

    def _layered(
        self, W: Array, gains: Array, gain: float, by_norm: Callable[..., Bound], result: str
    ) -> BoundAt:
        """Bound the change in a function of x @ W.

        It moves by at most `gains[i]` per unit of product i, and `gain` per unit of them all.
        `by_norm` is the function of `fastrp.bounds` for the paper's `result` on such a model.
        """
        X, units, source = self.X, np.abs(W).max(axis=0), f"{KR}, {result}"
        W = W / np.where(units > 0, units, 1)  # the squares of tiny weights would underflow

        def through(errors: Any) -> float:
            """Bound the change in the function, given that in each product with the scaled W."""
            return min(float(gains @ (units * errors)), gain * math.hypot(*(units * errors)))

        moments_at_1 = cache(lambda **kind_options: bounds.second_moment(W, X, 1, **kind_options))

        def plugin(k: int, **kind_options: Any) -> Bound:
            terms = {"plugin": through(np.sqrt(moments_at_1(**kind_options) / k))}
            return summed(terms, f"{source}, with the exact second moment", math.inf)

        if not self._best:
            return plugin
        spectrum = self._spectrum
        signal = sum(np.square(block @ W).sum(axis=0) for _, block in blocks(X, W.shape[1]))

        def best(k: int, **kind_options: Any) -> Bound:
            norm = through(np.linalg.norm(W, axis=0))
            general = by_norm(norm, spectrum, k, mimic="best", **kind_options)
            candidates = {name: (value, general.source) for name, value in general.details.items()}
            # The plug-in is unbiased, so shrinking it towards 0 by the best factor leaves a mean
            # squared error whose inverse is the sum of the inverses of those at the two ends.
            with np.errstate(divide="ignore"):
                errors = (X.shape[0] / signal + k / moments_at_1(**kind_options)) ** -0.5
            candidates["shrunk"] = (through(errors), f"{source}, with a shrunk plug-in")
            return smallest(candidates, 1.0, math.inf, general.guessing)

        return best

    def quadratic(self, eigenvalues: Array, W: Array) -> BoundAt:
        """Bound the change in a quadratic form with these eigenvalues, plus x @ W."""
        nuclear, linear = float(np.abs(eigenvalues).sum()), self.linear(W)
        # The plug-in's bound reads only the trace.
        spectrum, mimic = (self._spectrum, "best") if self._best else ([self._trace], "plugin")
        of_form = partial(bounds.quadratic_distortion, nuclear, spectrum, mimic=mimic)
        return summed_bound({"quadratic": of_form, "linear": linear})

    def neighbor(self, points: Matrix) -> BoundAt:
        """Bound the change in the 1-NN margin among these points."""
        diameter, width = _extent(self.X, points)
        return partial(bounds.neighbor_distortion, 1.0, diameter, width=width)

    def cosine_neighbor(self, points: Matrix) -> BoundAt:
        """Bound the change in the 1-NN margin among these points, under the cosine distance.

        That distance is half the squared chord between two unit rows, so it moves by at most twice
        as much as the chord. Scaling the projected rows to length 1 again moves each by the change
        in its distance from the origin. So the chord moves by at most three times the greatest
        change in a distance among the unit rows and the origin, which all lie in the unit ball.
        """
        (n, d), count = self.X.shape, points.shape[0]
        width = math.sqrt(min(d, 2 * math.log(n + count + 1)))
        return partial(bounds.neighbor_distortion, 1 / 6, 2.0, width=width)

    def lipschitz(self, constant: float) -> BoundAt:
        """Bound the change in any function with this Lipschitz constant."""
        diameter, width = _extent(self.X)
        return partial(bounds.lipschitz_distortion, constant, diameter, width=width)


def _pairs_of_classes(X: Matrix, W: Array, intercepts: Array) -> Array:
    """Return each row's cosines and offsets in the halfspaces between its class and the others."""
    lengths, (n, n_classes) = row_lengths(X), (X.shape[0], W.shape[1])
    directions, top = unit_rows(X), (X @ W + intercepts).argmax(axis=1)
    # Where no projection can move the score, a row is as safe as one that lies along the normal.
    cosines, offsets = np.ones((n, n_classes - 1)), np.zeros((n, n_classes - 1))
    for code in np.unique(top):
        rows = np.flatnonzero((top == code) & (lengths > 0))
        normals = np.delete(W[:, [code]] - W, code, axis=1)
        sizes = np.hypot.reduce(normals, axis=0, initial=0)
        moving, leads = np.flatnonzero(sizes), np.delete(intercepts[code] - intercepts, code)
        cosines[rows[:, None], moving] = directions[rows] @ (normals[:, moving] / sizes[moving])
        with np.errstate(over="ignore"):
            offsets[rows[:, None], moving] = leads[moving] / lengths[rows, None] / sizes[moving]
    return np.stack([cosines.clip(-1, 1), offsets])


def _extent(*parts: Matrix) -> tuple[float, float]:
    """Bound the diameter and Gaussian width of a set of rows, by a ball that holds them."""
    n, d = sum(part.shape[0] for part in parts), parts[0].shape[1]
    centre = sum(block.sum(axis=0) for _, block in blocks(parts[0])) / parts[0].shape[0]
    square = max(_farthest_square(block, centre) for part in parts for _, block in blocks(part))
    square += d * np.finfo(float).tiny  # more than the squares can have lost by underflow
    return 2 * math.sqrt(square), math.sqrt(square * min(d, 2 * math.log(n)))


def _farthest_square(block: Matrix, centre: Array) -> float:
    """Return the greatest squared distance from a row to the centre."""
    if not sparse.issparse(block):
        return float(squared_norms(block - centre).max())
    # In a column that most rows store, the centre may dwarf the spread, so it is subtracted first.
    is_common = 2 * np.bincount(block.indices, minlength=len(centre)) > block.shape[0]
    common, rare = block[:, is_common], block[:, ~is_common]
    squares, rest = squared_norms(common.toarray() - centre[is_common]), centre[~is_common]
    # In the others a zero lies `rest` from the centre, and each stored entry corrects that sum.
    rare.data = np.square(rare.data - rest[rare.indices]) - np.square(rest[rare.indices])
    return float((squares + rare.sum(axis=1)).max() + np.square(rest).sum())
