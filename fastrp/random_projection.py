"""Replacements for `sklearn.random_projection`: change the import and nothing else.

A given `random_state` gives a different matrix from scikit-learn's, with the same distribution.
"""

from __future__ import annotations

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrp import _sklearn
from fastrp._core.inputs import arrays
from fastrp._core.inputs.arrays import FLOAT32, FLOAT64, Array, Matrix
from fastrp._core.inputs.sparse_copies import check_shared_values
from fastrp._core.messages import quoted
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import as_choice, as_count, as_real
from fastrp._core.seeds import MAX_K
from fastrp._sklearn import Estimator
from fastrp.projection import Projection
from fastrp.projection._sparse_image import has_zeros, sparse_image

# isort: split
# These come last, since `_sklearn` says what to install if scikit-learn is missing.
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import DataDimensionalityWarning
from sklearn.utils.validation import check_is_fitted

__all__ = [
    "GaussianRandomProjection",
    "RandomProjection",
    "SparseRandomProjection",
    "johnson_lindenstrauss_min_dim",
]


def johnson_lindenstrauss_min_dim(n_samples: ArrayLike, *, eps: ArrayLike = 0.1) -> Any:
    """Return scikit-learn's target dimension, ⌊4 ln(n_samples) / (eps² / 2 - eps³ / 3)⌋.

    At that size some projection keeps all squared distances within 1 ± eps. `fastrp.jl_dim` gives
    a size at which a random one does with a stated probability. The arguments broadcast.

    Examples
    --------
    >>> johnson_lindenstrauss_min_dim([100, 60000], eps=0.2)
    array([1062, 2538])
    """
    n = arrays.as_array(n_samples, "n_samples").astype(np.float64)
    error = arrays.as_array(eps, "eps").astype(np.float64)
    if not ((error > 0) & (error < 1)).all():
        raise ValueError(f"eps must lie in (0, 1), not {quoted(eps)}.")
    if not ((n >= 1) & (n < np.inf)).all():
        raise ValueError(f"n_samples must be finite and at least 1, not {quoted(n_samples)}.")
    with np.errstate(all="ignore"):
        k = 4 * np.log(n) / (error**2 / 2 - error**3 / 3)
    if not (k < 2**63).all():
        raise ValueError(f"eps={quoted(eps)} needs more than 2**63 dimensions; allow a larger eps.")
    return k.astype(np.int64)


class _Projector(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """What the three transformers share. The fitted state is a `Projection` and a dtype."""

    n_components: int | str
    eps: float
    compute_inverse_components: bool
    random_state: Any
    # For the classes that do not take these as parameters:
    dense_output: bool = True
    n_jobs: int | None = None

    def _kind_options(self) -> dict[str, Any]:
        """Return the kind and its options, as `Projection` takes them."""
        raise NotImplementedError

    @_sklearn.all_or_nothing
    def fit(self, X: Matrix, y: Any = None) -> Self:
        """Choose the projection from the shape of X. No matrix is drawn yet."""
        X = _sklearn.estimator_rows(self, X, reset=True)
        check_shared_values(X, "X", Team(_sklearn.workers_from(self.n_jobs)))
        return self._fit(X)

    def transform(self, X: Matrix) -> Matrix:
        """Return `X @ components_.T`: float32 if X and the training data both are, else float64."""
        return self._transform(_sklearn.estimator_rows(self, X), X)

    @_sklearn.all_or_nothing
    def fit_transform(self, X: Matrix, y: Any = None) -> Matrix:
        """Fit and transform, reading X once."""
        rows = _sklearn.estimator_rows(self, X, reset=True)
        return self._fit(rows)._transform(rows, X)

    def inverse_transform(self, X: Matrix) -> Array:
        """Return the dense points of least norm whose projections are nearest to the rows of X.

        Unless `compute_inverse_components` was set, each call computes a pseudo-inverse.
        """
        check_is_fitted(self)
        X = _sklearn.as_estimator_matrix(X)
        X = arrays.as_points(X, "X", _float_type(X))
        if X.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {X.shape[1]} columns but n_components_ is {self.n_components_}; "
                "pass what transform returned."
            )
        stored = hasattr(self, "inverse_components_")
        return X @ (self.inverse_components_ if stored else self._pseudo_inverse()).T

    @property
    def components_(self) -> Matrix:
        """The read-only matrix, of shape `(n_components_, n_features_in_)`, drawn on first use."""
        check_is_fitted(self)
        if self._drawn is None:
            if has_zeros(self.projection_):
                drawn = self.projection_.sparse_matrix(self._dtype).tocsr()
                drawn.data.flags.writeable = False
            else:
                workers = _sklearn.workers_from(self.n_jobs)
                drawn = self.projection_.matrix(self._dtype, workers=workers)
                drawn.flags.writeable = False
            self._drawn: Matrix = drawn
        return _sklearn.sparse_result(self._drawn) if has_zeros(self.projection_) else self._drawn

    @components_.setter
    def components_(self, matrix: Matrix) -> None:
        raise AttributeError(
            "components_ follows from random_state and cannot be set; "
            "to apply a matrix M of your own, compute X @ M.T."
        )

    def _fit(self, X: Matrix) -> Self:
        for name in "compute_inverse_components", "dense_output":
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {quoted(getattr(self, name))}.")
        k = self._dimension(*X.shape)
        self.projection_ = Projection(
            X.shape[1], k, **self._kind_options(), rng=_sklearn.estimator_seed(self.random_state)
        )
        self.n_components_ = self._n_features_out = k
        self._dtype, self._drawn = _float_type(X).name, None
        self.__dict__.pop("inverse_components_", None)
        if self.compute_inverse_components:
            self.inverse_components_ = self._pseudo_inverse()
        return self

    def _dimension(self, n: int, d: int) -> int:
        eps = as_real(self.eps, "eps", 0)
        if isinstance(self.n_components, str):
            as_choice(self.n_components, "n_components, unless an integer,", ["auto"])
            k = int(johnson_lindenstrauss_min_dim(n, eps=eps))
            if 0 < k <= d:
                return k
            # Callers match this wording, so up to the way out it is scikit-learn's.
            fault = f"larger than the original space with n_features={d}" if k else "invalid"
            raise ValueError(
                f"eps={eps:f} and n_samples={n} lead to a target dimension of {k} which is "
                f"{fault}; set n_components, for which fastrp.analyze(X) suggests a value."
            )
        k = as_count(self.n_components, "n_components", 1, MAX_K)
        if k > d:
            warnings.warn(
                f"The number of components is higher than the number of features ({k} > {d}), "
                "so the projection adds dimensions; lower n_components.",
                DataDimensionalityWarning,
                stacklevel=5,
            )
        return k

    def _transform(self, X: Matrix, given: Any) -> Matrix:
        dtype = np.promote_types(_float_type(X), self._dtype)
        workers = _sklearn.workers_from(self.n_jobs)
        # As in scikit-learn, a frame counts as sparse only if every column is, and never as CSC.
        is_sparse = sparse.issparse(given) or (sparse.issparse(X) and hasattr(given, "sparse"))
        if is_sparse and has_zeros(self.projection_) and not self.dense_output:
            Y = sparse_image(self.projection_, X, dtype, Team(workers))
            is_csc = sparse.issparse(given) and given.format == "csc"
            return _sklearn.sparse_result(Y.tocsc() if is_csc else Y, given)
        return self.projection_(X, dtype=dtype, workers=workers)

    def _pseudo_inverse(self) -> Array:
        from scipy.linalg import pinv

        matrix = self.projection_.matrix(self._dtype, workers=_sklearn.workers_from(self.n_jobs))
        return pinv(matrix, check_finite=False)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {**state, "_drawn": None} if "_drawn" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        fault = self._stored_fault()
        if fault:
            raise ValueError(f"This stored {type(self).__name__} is damaged: {fault}.")

    def _stored_fault(self) -> str | None:
        """Say how the fitted attributes disagree, if they do. The projection checks itself."""
        state = vars(self)
        if not {"projection_", "n_components_"} & state.keys():
            return None
        if not isinstance(state.get("projection_"), Projection):
            return "projection_ is not a Projection"
        k, d = self.projection_.shape
        # n_features_in_ is left out, since sound pickles of early releases may disagree on it.
        for name in "n_components_", "_n_features_out":
            if not np.array_equal(state.get(name, 0), k):
                return f"{name} is not {k}, as projection_ has it"
        if state.get("_dtype") not in ("float32", "float64"):
            return "its dtype is neither float32 nor float64"
        if "inverse_components_" in state:
            inverse = np.asarray(self.inverse_components_)
            if inverse.shape != (d, k) or inverse.dtype.kind != "f" or not arrays.in_range(inverse):
                return f"inverse_components_ is not a finite matrix of shape {(d, k)}"
        return None

    def __dir__(self) -> list[str]:
        """Leave out `components_` until it is drawn: displays read every attribute listed."""
        undrawn = {"components_"} if getattr(self, "_drawn", None) is None else set()
        return [each for each in set(object.__dir__(self)) - undrawn if hasattr(self, each)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@dataclass(eq=False, repr=False)
class GaussianRandomProjection(_Projector):
    """Project with independent normal entries, as scikit-learn's class of this name does.

    The matrix is never stored, so a fitted transformer pickles in under a kilobyte.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" is `johnson_lindenstrauss_min_dim(n_samples, eps=eps)`.
    eps : float
    compute_inverse_components : bool
        Whether `fit` keeps the pseudo-inverse for `inverse_transform`.
    random_state : None, int, RandomState or Generator
        An int is the `rng` of `fastrp.Projection`. The matrix differs from scikit-learn's.

    Attributes
    ----------
    projection_ : fastrp.Projection
    n_components_, components_, inverse_components_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> GaussianRandomProjection(eps=0.5).fit_transform(np.ones((10, 1000))).shape
    (10, 110)
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    eps: float = 0.1
    compute_inverse_components: bool = False
    random_state: Any = None

    def _kind_options(self) -> dict[str, Any]:
        return {"kind": "gaussian"}


@dataclass(eq=False, repr=False)
class SparseRandomProjection(_Projector):
    """Project with entries ±1 or 0, scaled, as scikit-learn's class of this name does.

    On sparse data the default density can miss every entry of a row, and then a warning says so;
    `RandomProjection(kind="sjlt")` cannot.

    Parameters
    ----------
    density : float in (0, 1], or "auto" for 1 / √n_features
    dense_output : bool
        By default sparse input gives sparse output, without a dense step.
    n_components, eps, compute_inverse_components, random_state
        As for `GaussianRandomProjection`.

    Attributes
    ----------
    density_ : float
    projection_, n_components_, components_, inverse_components_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> SparseRandomProjection(20).fit(np.ones((10, 400))).density_
    0.05
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    density: float | str = "auto"
    eps: float = 0.1
    dense_output: bool = False
    compute_inverse_components: bool = False
    random_state: Any = None

    def _kind_options(self) -> dict[str, Any]:
        automatic = isinstance(self.density, str)
        if automatic:
            as_choice(self.density, "density, unless a number,", ["auto"])
        return {"kind": "sparse", "density": None if automatic else self.density}

    def _fit(self, X: Matrix) -> Self:
        self.density_ = super()._fit(X).projection_.density
        return self


@dataclass(eq=False, repr=False)
class RandomProjection(_Projector):
    """Project with any kind of `fastrp.Projection`.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" is `johnson_lindenstrauss_min_dim(n_samples, eps=eps)`, whatever the kind.
    kind : {"gaussian", "sign", "sparse", "sjlt", "srht"}
    density, nonzeros
        As for `Projection`.
    dense_output : bool
        If False, sparse input gives sparse output under the kinds "sparse" and "sjlt".
    n_jobs : int, default: every core
    eps, compute_inverse_components, random_state
        As for `GaussianRandomProjection`, whose attributes it has too.

    Examples
    --------
    >>> RandomProjection(8, kind="srht").fit_transform(np.eye(100, dtype=np.float32)).dtype
    dtype('float32')
    """

    n_components: int | str = "auto"
    kind: str = "gaussian"
    _: KW_ONLY
    density: float | None = None
    nonzeros: int | None = None
    eps: float = 0.1
    dense_output: bool = True
    compute_inverse_components: bool = False
    random_state: Any = None
    n_jobs: int | None = None

    def _kind_options(self) -> dict[str, Any]:
        return {"kind": self.kind, "density": self.density, "nonzeros": self.nonzeros}


def _float_type(X: Matrix) -> np.dtype[Any]:
    """Return the type that scikit-learn computes in, which for integers is float64."""
    return FLOAT32 if X.dtype.type is np.float32 else FLOAT64
