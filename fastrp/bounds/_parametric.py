"""Bounds on the compressive distortion of halfspaces, linear and quadratic models and networks.

Given one model's norm, each bounds that model's distortion. Given the largest norm in a class, it
bounds the class's compressive complexity on the same data.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrp._core.inputs.arrays import Array, Matrix, as_array, as_matrix, as_vector, check_values
from fastrp._core.inputs.column_names import check_column_names, column_names
from fastrp._core.numerics.row_blocks import as_rows, blocks
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import as_choice, as_count, as_real
from fastrp._learning.least_squares import LeastSquares
from fastrp.bounds._bound import Bound, summed
from fastrp.bounds._conditions import (
    COIN,
    K19,
    KR,
    Entries,
    as_size,
    gaussian_only,
    has_intercept,
    iid_entries,
    product,
    smallest,
    subgaussian_entries,
)
from fastrp.bounds._spectrum import Spectrum, as_spectrum, mean_square
from fastrp.flips import flip_probability
from fastrp.flips._geometry import weight_names
from fastrp.projection import Projection

MIMICS = ("plugin", "best")
_RECOVERED = (0.0, f"{KR}, Lemma 5: k is at least the rank")


def halfspace_distortion(
    cosines: ArrayLike,
    k: int,
    kind: str = "gaussian",
    *,
    intercept: bool = False,
    rank: int | None = None,
    density: float | None = None,
    nonzeros: int | None = None,
    workers: int | None = None,
) -> Bound:
    """Bound the distortion of a halfspace under the 0-1 loss (Kabán and Reeve, Prop 7).

    For a Gaussian projection and no intercept, the value is the plug-in's exact mean. With an
    intercept the margins do not determine that mean; `distortion_bound` has the rows, and comes
    close to it.

    Parameters
    ----------
    cosines : float or array_like
        The normalised margins (h·x + b) / (‖h‖ ‖x‖). For a class, the least that it allows.
    k : int
    kind : "gaussian", "sign", or "sparse" with `density` at least 1/3
    intercept : bool
        Whether b is other than 0. Only then may a margin exceed 1.
    rank : int, optional
        The data's rank. Give it to bound the best mimic rather than the plug-in.
    workers : int, default: every core

    Examples
    --------
    >>> halfspace_distortion([0.3, -0.5], 50)
    Bound(at most 0.007718; flips=0.007718)
    >>> halfspace_distortion([0.3, -0.5], 50, "sign")
    Bound(at most 0.3897; tail=0.3897)
    """
    entries, team = subgaussian_entries(k, kind, density, nonzeros), Team(workers)
    margins = np.abs(as_vector(np.atleast_1d(as_array(cosines, "cosines")), "cosines"))
    if margins.size == 0:
        raise ValueError("cosines is empty; it needs the margin of at least one point.")
    if not has_intercept(intercept) and margins.max() > 1 + 1e-6:
        raise ValueError(
            f"cosines must lie in [-1, 1], but one has size {margins.max():g}; "
            "divide each margin by |h| |x|, and pass intercept=True if there is one."
        )
    margins = np.minimum(margins, 1)
    candidates = {"tail": (np.exp(-entries.k * margins**2 / 8).mean(), f"{KR}, Prop 7")}
    if entries.gaussian and not intercept:
        exact = np.mean(flip_probability(margins, entries.k, workers=team.workers))
        candidates["flips"] = (exact, f"{KR}, Prop 7, with the exact probability of a flip")
    if rank is not None and as_size(rank, "rank", 0) <= entries.k and entries.gaussian:
        candidates["rank"] = _RECOVERED
    return smallest(candidates, 1.0, 1.0, COIN)


def low_rank_distortion(
    theta: float,
    kind: str = "gaussian",
    *,
    ceiling: float = 1.0,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the distortion of every linear model on almost low-rank data (Lemma 5).

    It bounds the best mimic, not the plug-in.

    Parameters
    ----------
    theta : float in [0, 1]
        The share of the points that lie outside some k-dimensional subspace.
    kind : "gaussian"
        Discrete entries may collapse that subspace.
    ceiling : float
        The largest value of the loss.

    Examples
    --------
    >>> low_rank_distortion(0.02).value
    0.02
    """
    gaussian_only(1, kind, density, nonzeros)
    ceiling = as_real(ceiling, "ceiling", 0)
    terms = {"outliers": ceiling * as_real(theta, "theta", 0, 1, "[]")}
    return summed(terms, f"{KR}, Lemma 5", ceiling)


def spectral_distortion(
    spectrum: Spectrum | ArrayLike,
    k: int,
    kind: str = "gaussian",
    *,
    p: int | None = None,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the least-squares mimic's error, per unit of weight norm (Ξ of Lemma 16).

    It does not bound the plug-in.

    Parameters
    ----------
    spectrum : Spectrum, or all the eigenvalues
    k : int, at least 4
    kind : "gaussian"
    p : int from 2 to k - 2, default: the best
        The oversampling. The one used is in `details`.

    Examples
    --------
    >>> bound = spectral_distortion(np.arange(1, 61) ** -2.0, 20)
    >>> bound, bound.details
    (Bound(at most 0.5239; next_eigenvalue=0.1949, tail=0.329), {'p': 11})
    """
    found = as_spectrum(spectrum)
    k = gaussian_only(k, kind, density, nonzeros)
    if k < 4:
        raise ValueError(f"This bound needs k of at least 4, not {k}; use linear_distortion.")
    known = len(found.eigenvalues)
    # The paper's p is `spare`, and k - p is `kept`.
    kept = np.arange(2, min(k - 2, max(known, 2)) + 1)
    if p is not None:
        kept = np.array([k - as_count(p, "p", 2, k - 2)])
    if k >= found.rank:
        return summed({"rank": 0.0}, _RECOVERED[1], math.inf)
    values = np.append(found.eigenvalues, min(found.eigenvalues[-1], found.rest))
    tails = np.cumsum(np.append(found.eigenvalues, found.rest)[::-1])[::-1]
    spare, at = k - kept, np.minimum(kept, known)
    first = (1 + np.sqrt(kept / (spare - 1))) * np.sqrt(values[at])
    second = math.e * math.sqrt(k) / spare * np.sqrt(tails[at])
    best = np.argmin(first + second)
    terms = {"next_eigenvalue": first[best], "tail": second[best]}
    return summed(terms, f"{KR}, Lemma 16", math.inf, guessing=math.sqrt(values[0]), p=spare[best])


def linear_distortion(
    norm: float,
    spectrum: Spectrum | ArrayLike,
    k: int,
    kind: str = "gaussian",
    *,
    mimic: str = "plugin",
    lipschitz: float = 1.0,
    ceiling: float = math.inf,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the distortion of a linear model under a Lipschitz loss (Props 8 and 9).

    The value is the least of the bounds that apply, and `details` lists them all: "trace" is
    Prop 9 and "spectral" is Prop 8.

    Parameters
    ----------
    norm : float
        The Euclidean norm of the weights, without the intercept.
    spectrum : Spectrum, or all the eigenvalues
    k : int
    kind : "gaussian", "sign" or "sparse"
    mimic : "plugin" or "best"
        "best" bounds the infimum that defines the distortion, and the least-squares mimic.
    lipschitz, ceiling : float
        The loss's Lipschitz constant and largest value. The defaults bound the prediction itself.

    Examples
    --------
    >>> eigenvalues = np.arange(1, 61) ** -2.0
    >>> linear_distortion(1.0, eigenvalues, 20)
    Bound(at most 0.3625; second_moment=0.3625)
    >>> round(linear_distortion(1.0, eigenvalues, 20, mimic="best").value, 4)
    0.3008
    """
    found = as_spectrum(spectrum)
    entries = iid_entries(k, kind, density, nonzeros, found.d)
    return _linear_bound(product(norm=norm, lipschitz=lipschitz), found, entries, mimic, ceiling)


def _linear_bound(
    scale: float, found: Spectrum, entries: Entries, mimic: str, ceiling: float
) -> Bound:
    """Return `scale` times the least bound on the mean error of mimicking a unit weight vector."""
    k, trace, largest = entries.k, found.trace, found.eigenvalues[0]
    moment = trace + max(1, entries.kurtosis - 2) * largest
    errors = {
        "trace": (math.sqrt(entries.beta * trace / k), f"{KR}, Prop 9"),
        "second_moment": (math.sqrt(moment / k), f"{KR}, Prop 9, with the exact second moment"),
    }
    best = as_choice(mimic, "mimic", MIMICS) == "best"
    if best:
        errors["largest_eigenvalue"] = (math.sqrt(largest), f"{K19}, eqs. 15 and 18")
    if best and entries.gaussian and k >= 3:
        errors["rescaled"] = (math.sqrt(trace / (k - 2)), f"{KR}, Prop 9, with a rescaled mimic")
    if best and entries.gaussian and k >= found.rank:
        errors["rank"] = _RECOVERED
    if best and entries.gaussian and k >= 4:
        errors["spectral"] = (spectral_distortion(found, k).value, f"{KR}, Prop 8")
    return smallest(errors, scale, ceiling, guessing=scale * math.sqrt(largest))  # by predicting 0


def network_distortion(
    norm: float,
    spectrum: Spectrum | ArrayLike,
    k: int,
    kind: str = "gaussian",
    *,
    mimic: str = "plugin",
    activation_lipschitz: float = 1.0,
    lipschitz: float = 1.0,
    ceiling: float = math.inf,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the distortion of a two-layer network, whatever its number of units (Prop 10).

    Parameters
    ----------
    norm : float
        The Euclidean norm of the output weights v times the Frobenius norm of the hidden weights.
        The path norm, the sum over the units of ‖vᵢ wᵢ‖ for hidden weights wᵢ, is never larger and
        serves as well.
    activation_lipschitz : float
        1 for tanh and ReLU, 1/4 for the logistic function.
    spectrum, k, kind, mimic, lipschitz, ceiling
        As in `linear_distortion`.

    Examples
    --------
    >>> round(network_distortion(3.0, 0.5 ** np.arange(100), 30, mimic="best").value, 6)
    0.003028
    """
    scale = product(norm=norm, activation_lipschitz=activation_lipschitz, lipschitz=lipschitz)
    found = as_spectrum(spectrum)
    entries = iid_entries(k, kind, density, nonzeros, found.d)
    bound = _linear_bound(scale, found, entries, mimic, ceiling)
    return replace(bound, source=f"{KR}, Prop 10; each unit by {bound.source}")


def quadratic_distortion(
    norm: float,
    spectrum: Spectrum | ArrayLike,
    k: int,
    kind: str = "gaussian",
    *,
    mimic: str = "plugin",
    lipschitz: float = 1.0,
    ceiling: float = math.inf,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Bound:
    """Bound the distortion of the model x'Ax (Prop 11).

    Parameters
    ----------
    norm : float
        The nuclear norm of A: the sum of its eigenvalues' magnitudes.
    kind : "gaussian"
    spectrum, k, mimic, lipschitz, ceiling
        As in `linear_distortion`.

    Examples
    --------
    >>> quadratic_distortion(1.0, [0.5, 0.5], 100)
    Bound(at most 0.2835; trace=0.2835)
    """
    found = as_spectrum(spectrum)
    k = gaussian_only(k, kind, density, nonzeros)
    candidates = {"trace": (math.sqrt(4 / k**2 + 8 / k), f"{KR}, Prop 11, corrected")}
    if as_choice(mimic, "mimic", MIMICS) == "best":
        if k >= 3:
            candidates["rescaled"] = (1 / math.sqrt(k - 2), f"{KR}, Prop 11, by least squares")
        if k >= found.rank:
            candidates["rank"] = _RECOVERED
    scale = product(norm=norm, lipschitz=lipschitz)
    guessing = scale * float(found.eigenvalues[0])  # the change if the mimic predicts 0
    return smallest(candidates, scale * found.trace, ceiling, guessing)


def second_moment(
    W: ArrayLike,
    X: Matrix,
    k: int,
    kind: str = "gaussian",
    *,
    density: float | None = None,
    nonzeros: int | None = None,
) -> Any:
    """Return the exact mean of (w'R'Rx - w'x)^2 over R and the rows x, for each column w of W.

    Its square root bounds a linear model's plug-in distortion more tightly than the norm of w
    can. Takes one pass over X and no trials.

    Parameters
    ----------
    W : array_like of shape (d,) or (d, m)
    X : array_like or sparse, of shape (n, d)
    k : int
    kind : "gaussian", "sign" or "sparse"

    Returns
    -------
    float, or ndarray of shape (m,) for a matrix W

    Examples
    --------
    >>> second_moment([1, 0], [[1, 0]], 50), second_moment([1, 0], [[1, 0]], 50, "sign")
    (0.04, 0.0)
    """
    weights, X = _weights_and_rows(W, X)
    n, d = X.shape
    entries = iid_entries(k, kind, density, nonzeros, d)
    trace = mean_square(X)
    diagonal, outputs = np.zeros(d), np.zeros(weights.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        for _, block in blocks(X, weights.shape[1]):
            diagonal += (block * block).sum(axis=0) / n
            outputs += np.square(block @ weights).sum(axis=0) / n
        moments = ((trace + (entries.kurtosis - 3) * diagonal) @ weights**2 + outputs) / entries.k
    if not np.isfinite(moments).all():
        raise ValueError("The second moment overflows; rescale W or X.")
    moments = np.maximum(moments, 0)
    return float(moments[0]) if np.ndim(W) == 1 else moments


def least_squares_distortion(
    W: ArrayLike,
    X: Matrix,
    projection: Projection,
    *,
    output_norm: float = 1.0,
    activation_lipschitz: float = 1.0,
    lipschitz: float = 1.0,
    ceiling: float = math.inf,
    workers: int | None = None,
) -> Bound:
    """Bound the distortion on the rows of X under one given projection (Kabán, eqs. 15 and 18).

    The mimic regresses XW on the projected rows, and `details["residual"]` is its mean squared
    error. It holds for every kind, but for these rows only: with k or fewer it is 0.

    Parameters
    ----------
    W : array_like of shape (d,) or (d, m)
        A linear model's weights, or a network's hidden weights.
    X : array_like or sparse, of shape (n, d)
    projection : Projection
    output_norm : float
        For a network, the Euclidean norm of its output weights.
    activation_lipschitz, lipschitz, ceiling
        As in `network_distortion`.

    Examples
    --------
    >>> X = [[1, 2, 3], [2, 4, 6], [3, 6, 9]]  # rank 1
    >>> least_squares_distortion([1, 0, -2], X, Projection(3, 1, rng=0)).value < 1e-12
    True
    """
    scale = product(
        output_norm=output_norm, activation_lipschitz=activation_lipschitz, lipschitz=lipschitz
    )
    ceiling = as_real(ceiling, "ceiling", 0, ends="(]")
    if not isinstance(projection, Projection):
        raise TypeError(f"projection must be a fastrp.Projection, not {type(projection).__name__}.")
    weights, X = _weights_and_rows(W, X)
    mean_square(X)  # refuses rows whose squares would underflow
    unit = min(1.0, float(np.abs(weights).max(initial=0))) or 1.0  # and so that none of W's do
    weights, scale = weights / unit, scale * unit
    k, m = projection.shape[0], weights.shape[1]
    fit = LeastSquares(k, m)
    residual = signal = 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for _, block in blocks(X, max(k, m)):
            fit.add(projection(block, workers=workers), block @ weights)
        mimic = fit.solve()
        for _, block in blocks(X, max(k, m)):
            targets = block @ weights
            errors = projection(block, workers=workers) @ mimic - targets
            signal += np.square(targets).sum() / X.shape[0]
            residual += np.square(errors).sum() / X.shape[0]
    terms = {"least_squares": scale * math.sqrt(residual)}
    source, guessing = f"{K19}, eqs. 15 and 18", scale * math.sqrt(signal)
    return summed(terms, source, ceiling, 1.0, guessing, residual=residual * unit**2)


def _weights_and_rows(W: Any, X: Any) -> tuple[Array, Matrix]:
    """Return W with a row for each column of X, and X, both checked."""
    rows, weights = as_rows(X, "X"), as_array(W, "W")
    d = rows.shape[1]
    by_row = weights.shape != (1, d)
    if weights.shape in ((d,), (1, d)):
        weights = weights.reshape(d, 1)
    if weights.ndim != 2 or len(weights) != d:
        raise ValueError(
            f"W must have shape ({d},) or ({d}, m), a row for each column of X, "
            f"not {weights.shape}."
        )
    check_values(as_matrix(weights, "W"), "W")
    check_column_names(weight_names(W, by_row=by_row), column_names(X), "W", "X")
    return weights.astype(np.float64), rows
