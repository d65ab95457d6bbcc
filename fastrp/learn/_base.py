"""What the learners share: the projection, the checks, the distortion and the certificate.

The learners are dataclasses, so a parameter that an older pickle lacks takes its default. Their
fitted state is arrays, numbers, a `Projection` and a `NeighborIndex`, and nothing else.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fastrp import bounds
from fastrp._core.arrays import Array, Matrix, as_points, check_values
from fastrp._core.estimate import Estimate
from fastrp._core.estimators import checked_rows, seed_from, workers_from
from fastrp._core.labels import as_labels
from fastrp._core.parallel import Team
from fastrp._core.scalars import Rng, as_count
from fastrp._core.seeds import MAX_K, check_kind
from fastrp.distortion import compressive_distortion
from fastrp.projection import Projection


@dataclass(eq=False, repr=False, kw_only=True)
class Learner(BaseEstimator):
    """An estimator that works on its rows after projecting them."""

    n_components: int | None = None
    kind: str = "gaussian"
    density: float | None = None
    nonzeros: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    _projects: ClassVar[bool] = True
    _searches: ClassVar[bool] = False

    @property
    def _workers(self) -> int:
        return workers_from(self.n_jobs)

    @property
    def _kind_options(self) -> dict[str, Any]:
        return {"kind": self.kind, "density": self.density, "nonzeros": self.nonzeros}

    def _start(self, X: Matrix) -> tuple[Matrix, np.random.Generator]:
        """Choose the projection. Return the projected rows, and the source of other draws."""
        X, seed = checked_rows(self, X, reset=True), seed_from(self.random_state)
        d, k = X.shape[1], self.n_components
        k = None if k is None else as_count(k, "n_components", 1, MAX_K)
        check_kind(d, k or MAX_K, **self._kind_options)
        projected = k is not None and self._projects
        self.projection_ = (
            Projection(d, k, **self._kind_options, rng=seed) if k and projected else None
        )
        return self._project(X), np.random.default_rng(seed)

    def _rows(self, X: Matrix) -> Matrix:
        """Check new rows and project them."""
        return self._project(checked_rows(self, X))

    def _project(self, X: Matrix) -> Matrix:
        if self.projection_ is not None:
            Z = self.projection_(X, workers=self._workers)
            if self._searches:  # the search would refuse these under a name that the user never saw
                check_values(Z, "The projection of X")
            return Z
        if sparse.issparse(X):
            return as_points(X, "X")
        check_values(X, "X", Team(self._workers))
        return X

    def _column(self, y: Any) -> Array:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return column_or_1d(y, warn=True)

    def _dimensions(self, k: Any) -> Any:
        if k is None and self.n_components is None:
            raise ValueError("n_components is None, so pass k, the dimension to measure at.")
        return self.n_components if k is None else k

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Predictor(Learner):
    """A learner that gives each row one or more scores."""

    _loss: ClassVar[str | None] = None

    def _scores(self, Z: Matrix) -> Array:
        """Return an array of shape (n, n_outputs) for projected rows."""
        raise NotImplementedError

    def _model(self) -> Any:
        """Return the scores of unprojected rows, as `compressive_distortion` takes them."""
        return lambda X: self._scores(self._project(X))

    def distortion(
        self,
        X: Matrix,
        k: Any = None,
        *,
        mimic: str = "least_squares",
        n_trials: int = 20,
        rng: Rng = None,
    ) -> Estimate | list[Estimate]:
        """Estimate how much the fitted model changes if it sees X only through a new projection.

        This is `fastrp.compressive_distortion` of the model: the share of rows whose class changes,
        or a regressor's mean absolute change. To learn how far a problem can be compressed, fit
        with `n_components=None` and pass several k.

        Parameters
        ----------
        X : array_like or sparse; least squares needs many more than 2 k rows
        k : int or a sequence of them, default `n_components`
        mimic, n_trials, rng
            As for `compressive_distortion`.
        """
        X, k = checked_rows(self, X), self._dimensions(k)
        options = {
            "mimic": mimic,
            "n_trials": n_trials,
            "workers": self._workers,
            **self._kind_options,
        }
        return compressive_distortion(self._model(), X, k, loss=self._loss, rng=rng, **options)


class Classifier(ClassifierMixin, Predictor):
    """A predictor with a score for each class, or one that is positive for the second of two."""

    _loss = "zero_one"
    _least_classes: ClassVar[int] = 2

    def _encode(self, y: Any, n: int) -> Array:
        """Set `classes_`, and return each row's position among them."""
        labels = self._column(y)
        unconverted = isinstance(y, list | tuple) or np.ma.isMaskedArray(y)  # may hide a gap
        classes, codes = as_labels(y if unconverted else labels, n)
        check_classification_targets(labels)
        if len(classes) < self._least_classes:
            raise ValueError(f"y holds one class, {classes[0]}; pass rows of two or more.")
        self.classes_ = classes
        return codes

    def predict(self, X: Matrix) -> Array:
        """Return the class of each row of X. A tie goes to the first class."""
        scores = self._scores(self._rows(X))
        codes = scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)
        return self.classes_[codes]

    def certificate(
        self,
        X: Matrix | None = None,
        y: ArrayLike | None = None,
        *,
        delta: float = 0.05,
        n_choices: int = 1,
    ) -> bounds.Bound:
        """Bound the error rate on new rows from the same distribution, with confidence 1 - delta.

        Given rows that had no part in fitting, it is `bounds.holdout`. Without them it rests on
        the training errors alone, which suits `GammaNetClassifier` and, for two classes, the linear
        and quadratic classifiers; no earlier step, not even a scaler, may then have been fitted
        on the training rows.

        Parameters
        ----------
        X, y : held-out rows and their labels, optional
        delta : float in (0, 1)
        n_choices : int
            How many projections this one was picked from; with held-out rows, how many models.
        """
        check_is_fitted(self)
        if X is None and y is None:
            return self._training_certificate(delta, as_count(n_choices, "n_choices"))
        if X is None or y is None:
            raise ValueError("A hold-out certificate needs both X and y.")
        predicted = self.predict(X)
        classes, codes = as_labels(y, len(predicted))
        if not set(classes.tolist()) & set(self.classes_.tolist()):
            raise ValueError(f"y holds none of the classes {self.classes_}; pass such labels.")
        errors = int(np.count_nonzero(predicted != classes[codes]))
        return bounds.holdout(errors, len(predicted), delta=delta, n_choices=n_choices)

    def _training_certificate(self, delta: float, n_choices: int) -> bounds.Bound:
        raise ValueError(
            f"The training rows alone cannot certify this {type(self).__name__}; "
            "pass held-out rows as certificate(X, y)."
        )
