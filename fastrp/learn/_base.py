"""What the learners share: the projection, the checks, the distortion and the certificate.

The learners are dataclasses, so a parameter that an older pickle lacks takes its default. Their
fitted state is arrays, plain Python values, a `Projection` and a `NeighborIndex`, and no more.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fastrp import bounds
from fastrp._core.arrays import Array, Matrix, as_points, check_values
from fastrp._core.blocks import blocks
from fastrp._core.containers import to_numpy
from fastrp._core.duplicates import first_copies
from fastrp._core.estimate import Estimate
from fastrp._core.labels import as_labels
from fastrp._core.parallel import Team
from fastrp._core.quoting import quoted, short_messages
from fastrp._core.scalars import Rng, as_count
from fastrp._core.seeds import MAX_K, check_kind
from fastrp._sklearn import Estimator, estimator_rows, estimator_seed, workers_from
from fastrp.distortion import compressive_distortion
from fastrp.learn._digest import Digest, digest_of, from_row_hashes, matches
from fastrp.projection import Projection

_SCORE_COPIES = 8  # of a block's scores, that finding them may hold at once


@dataclass(eq=False, repr=False, kw_only=True)
class Learner(Estimator):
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
        X, seed = estimator_rows(self, X, reset=True), estimator_seed(self.random_state)
        d, k = X.shape[1], self.n_components
        k = None if k is None else as_count(k, "n_components", 1, MAX_K)
        check_kind(d, k or MAX_K, **self._kind_options)
        projected = k is not None and self._projects
        self.projection_ = (
            Projection(d, k, **self._kind_options, rng=seed) if k and projected else None
        )
        self._remember(X)
        return self._project(X), np.random.default_rng(seed)

    def _remember(self, X: Matrix) -> None:
        """Keep what is needed later of the training rows as they were before projection."""

    def _rows(self, X: Matrix) -> Matrix:
        """Check new rows and project them."""
        return self._project(estimator_rows(self, X))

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

    def _check_given(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )

    def _column(self, y: Any) -> Array:
        """Return y in one dimension, with scikit-learn's warning if it came as a column."""
        self._check_given(y)
        values = to_numpy(y, "y")
        with short_messages():
            return column_or_1d(values, warn=True)

    def _dimensions(self, k: Any) -> Any:
        if k is None and self.n_components is None:
            raise ValueError("n_components is None, so pass k, the dimension to measure at.")
        return self.n_components if k is None else k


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
        X, k = estimator_rows(self, X), self._dimensions(k)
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
    _digests: Sequence[Digest] = ()  # of the training set; the earliest pickles have none
    _guessing: float | None = None  # the training error of the commonest class, if it was stored

    def _remember(self, X: Matrix) -> None:
        self._digests = [digest_of(X, Team(self._workers))]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Reduce the hash of each training row, which some pickles hold as "_seen", to a digest."""
        super().__setstate__(state)
        if "_seen" in state:
            self._digests = [from_row_hashes(*each) for each in self.__dict__.pop("_seen")]

    def _encode(self, y: Any, n: int) -> Array:
        """Set `classes_`, and return each row's position among them."""
        self.classes_, codes = self._labels(y, n)
        self._guessing = _guessing_error(codes)
        return codes

    def _labels(self, y: Any, n: int) -> tuple[Array, Array]:
        """Do as `as_labels` does, with a classifier's checks."""
        self._check_given(y)
        classes, codes = as_labels(y, n)
        labels = self._column(y)
        # scikit-learn cannot read a StringDType, nor integers that only Python objects can hold.
        if labels.dtype.kind != "T" and not isinstance(classes[0], int):
            with short_messages():
                check_classification_targets(labels)
        if len(classes) < self._least_classes:
            only = quoted(classes.tolist()[0])
            raise ValueError(f"y holds one class, {only}; pass rows of two or more.")
        return classes, codes

    def _winners(self, Z: Matrix) -> Array:
        """Return each projected row's class as a position, without holding all the scores."""
        codes = np.empty(Z.shape[0], np.intp)
        for rows, block in blocks(Z, _SCORE_COPIES * len(self.classes_)):
            scores = self._scores(block)
            codes[rows] = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0
        return codes

    def predict(self, X: Matrix) -> Array:
        """Return the class of each row of X. A tie goes to the first class."""
        codes = self._winners(self._rows(X))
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

        Copies of a row may not be independent draws. So it returns the weaker of two bounds: one
        on all the rows, and one without copies of earlier rows or of rows that the model stores.
        The training set itself is refused as X.

        Parameters
        ----------
        X, y : held-out rows and their labels, optional
        delta : float in (0, 1)
        n_choices : int
            How many projections this one was picked from; with held-out rows, how many models.
        """
        check_is_fitted(self)
        if X is None and y is None:
            found = self._training_bounds(delta, as_count(n_choices, "n_choices"))
            guessing = found[0].guessing if self._guessing is None else self._guessing
        elif X is None or y is None:
            raise ValueError("A hold-out certificate needs both X and y.")
        else:
            counts = self._held_out_counts(estimator_rows(self, X), y)
            found = [bounds.holdout(*each, delta=delta, n_choices=n_choices) for each in counts]
            guessing = _guessing_error(as_labels(y, counts[0][1])[1])
        return replace(max(found, key=lambda bound: bound.value), guessing=guessing)

    def _held_out_counts(self, X: Matrix, y: ArrayLike) -> list[tuple[int, int]]:
        """Return the numbers of errors and of rows: among all the rows, and among the new ones."""
        Z, team = self._project(X), Team(self._workers)
        wrong = self._winners(Z) != self._known_codes(y, Z.shape[0])
        is_new = self._is_first_copy(Z) & ~self._is_stored(Z)
        if not is_new.any() or any(matches(X, digest, team) for digest in self._digests):
            raise ValueError(
                "The rows of X were used in fitting, so they cannot certify the model; pass "
                "held-out rows. If they are new draws that happen to repeat the training rows, "
                "count the errors and call bounds.holdout."
            )
        return [count_errors(wrong), count_errors(wrong[is_new])]

    def _known_codes(self, y: ArrayLike, n: int) -> Array:
        """Return each label's position in `classes_`, or -1. NumPy might compare them as floats."""
        classes, codes = as_labels(y, n)
        known = {label: code for code, label in enumerate(self.classes_)}
        positions = np.array([known.get(label, -1) for label in classes])
        if positions.max() < 0:
            names = quoted(self.classes_.tolist())
            raise ValueError(f"y holds none of the classes {names}; pass such labels.")
        return positions[codes]

    def _is_first_copy(self, Z: Matrix) -> Array:
        """Flag the rows that equal no earlier row."""
        return first_copies(Z, Team(self._workers)) == np.arange(Z.shape[0])

    def _is_stored(self, Z: Matrix) -> Array:
        """Flag the projected rows that are at distance 0 from a row that the model keeps."""
        return np.zeros(Z.shape[0], bool)

    def _training_bounds(self, delta: float, n_choices: int) -> list[bounds.Bound]:
        """Return the bounds from the training errors, with and without copies of earlier rows."""
        raise ValueError(
            f"The training rows alone cannot certify this {type(self).__name__}; "
            "pass held-out rows as certificate(X, y)."
        )


def count_errors(wrong: Array) -> tuple[int, int]:
    """Return the number of errors and the number of rows, given a flag for each row."""
    return int(np.count_nonzero(wrong)), len(wrong)


def _guessing_error(codes: Array) -> float:
    """Return the error rate of always naming the commonest class."""
    return float(1 - np.bincount(codes).max() / len(codes))
