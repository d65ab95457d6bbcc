"""`analyze`: how far a data set can be compressed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastrp._core.inputs.arrays import Matrix, check_rows
from fastrp._core.inputs.column_names import check_row_order
from fastrp._core.numerics.row_blocks import as_rows
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import Rng, as_count, as_real, as_seed
from fastrp._core.seeds import check_kind
from fastrp.neighbors._metrics import Distance, as_metric
from fastrp.report import Report
from fastrp.report._run import Run
from fastrp.report._sample import LONGEST_GRAM
from fastrp.report._settings import Settings

_LEAST_ROWS = 8  # leaves two rows to test on
_DEFAULT_KS = [2**power for power in range(1, 11)]
_TRIALS_LIMIT = 10**6


def analyze(
    X: Matrix,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    metric: str | Distance = "euclidean",
    recall: float | None = None,
    k: int | Iterable[int] | None = None,
    kind: str = "gaussian",
    density: float | None = None,
    nonzeros: int | None = None,
    tolerance: float = 0.02,
    eps: float = 0.2,
    n_trials: int | None = None,
    rng: Rng = None,
    workers: int | None = None,
    progress: bool = False,
) -> Report:
    """Advise how to reduce this data: by which method, to how many dimensions, or not at all.

    Compares the five kinds of random projection, PCA, keeping the first k columns, sign bits with
    reranking, int8 and float16, on rows that had no part in fitting them. It advises the one that
    meets the target in the fewest bytes, if that saves memory. It also measures one `kind` in
    detail, beside the bounds of the theory. Models are fitted on a sample of large data, and the
    report says so.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, d)
        At least 8 rows.
    y : array_like of shape (n,), optional
        Labels of two or more classes; bin a numeric target first. With them, the target is that
        neither a linear model's error nor that of 1-NN rises by more than `tolerance`.
    groups : array_like of shape (n,), optional
        A label for each row, such as its patient, if rows come in related sets. Every figure is
        then for a new group: no split divides a group, and no query finds a row of its own. Equal
        rows are always treated so.
    metric : {"euclidean", "cosine", "inner_product", "manhattan"} or callable
        The distance by which neighbours are found, before reduction and after it; see
        `NeighborIndex`. A function must take rows of any length.
    recall : float in (0, 1], optional
        The share of a row's 10 nearest rows that must stay so. Without labels the default is 0.9.
        With labels there is no such target by default, and one that is given must be met too.
    k : int or sequence of int, optional
        The dimensions to try, up to 2,048. By default the powers of two below d, up to 1,024.
    kind : str, default "gaussian"
        The kind of `Projection` that `Report.recommended_k` and `Report.curves` are about. The
        bounds on distortion and flips need "gaussian".
    density, nonzeros
        For the kinds "sparse" and "sjlt", as in `Projection`.
    tolerance : float in [0, 1), default 0.02
        With labels: how much the error rate of either model may rise. 0.02 is two points.
    eps : float in (0, 1), default 0.2
        Without labels or `recall`: the largest relative change of a Euclidean distance that
        `Report.recommended_k` allows. It has no part in `Report.advice`.
    n_trials : int, optional
        The random splits, at least 2. By default from 8 for large data to 50 for small. The
        comparison of methods repeats at most 8 to 20 of them, and stops once a verdict is clear.
    rng : int, Generator or None
        A seed or a source of one, as for `Projection`.
    workers : int, optional
        The most threads of fastrp's own; by default every core. It never changes a result.
        Eigendecompositions run on the threads of SciPy's BLAS, which can change their rounding.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    Report
        Print it, or use `advice`, `recommended_k`, `to_dict()` and `plot()`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 4)) @ rng.normal(size=(4, 100))  # of rank 4
    >>> advice = analyze(X, recall=0.95, k=[2, 4], n_trials=2, rng=0).advice
    >>> advice.method, advice.k
    ('pca', 4)
    """
    team, seed = Team(workers, progress), as_seed(rng)
    check_row_order(X, y=y, groups=groups)
    given, X = X, as_rows(X, "X")
    check_rows(X, "X", _LEAST_ROWS)
    kind_options: dict[str, Any] = {"kind": kind, "density": density, "nonzeros": nonzeros}
    ks = _default_dimensions(X.shape[1], nonzeros) if k is None else _dimensions(k)
    check_kind(X.shape[1], ks[0], **kind_options)
    tolerance, eps = as_real(tolerance, "tolerance", 0, 1, "[)"), as_real(eps, "eps", 0, 1)
    if n_trials is not None:
        n_trials = as_count(n_trials, "n_trials", 2, _TRIALS_LIMIT)
    if recall is not None:
        recall = as_real(recall, "recall", 0, 1, "(]")
    settings = Settings(ks, kind_options, as_metric(metric), team, seed, groups is not None)
    if settings.metric.counts_bits:
        raise ValueError(f"metric={metric!r} takes bits, which no reduction keeps; use another.")
    settings.metric.prepare(X[:1], team)  # refuses rows that it cannot measure
    return Run(X, y, groups, settings, n_trials).report(
        given, eps if y is None else tolerance, recall
    )


def _default_dimensions(d: int, nonzeros: int | None) -> list[int]:
    """Return the powers of two below d; if any has room for `nonzeros`, only those that do."""
    ks = [k for k in _DEFAULT_KS if k < d] or [1]
    least = 1 if nonzeros is None else as_count(nonzeros, "nonzeros")
    return [k for k in ks if k >= least] or ks


def _dimensions(k: Any) -> list[int]:
    given = k if np.iterable(k) and not isinstance(k, str) else [k]
    ks = sorted({as_count(each, "k", 1, LONGEST_GRAM) for each in given})
    if not ks:
        raise ValueError("k is empty; pass the dimensions to try, or None.")
    return ks
