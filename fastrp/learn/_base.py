"""What the learners share: the projection, the checks, the distortion and the certificate.

The learners are dataclasses, so a parameter that an older pickle lacks takes its default. Their
fitted state is arrays, plain Python values, a `Projection` and a `NeighborIndex`, and no more.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fastrp import bounds
from fastrp._core.bits import stored_rows
from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array, Matrix, as_points, check_values
from fastrp._core.inputs.column_names import check_row_order
from fastrp._core.inputs.containers import to_numpy
from fastrp._core.inputs.labels import as_labels
from fastrp._core.messages import quoted, short_messages
from fastrp._core.numerics.duplicates import first_copies
from fastrp._core.numerics.row_blocks import blocks
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import Rng, as_count
from fastrp._core.seeds import MAX_K, check_kind
from fastrp._sklearn import Estimator, estimator_rows, estimator_seed, workers_from
from fastrp.distortion import compressive_distortion
from fastrp.learn._digest import Digest, digest_of, from_row_hashes, matches
from fastrp.projection import Projection

_SCORE_COPIES = 8  # temporary arrays, each as large as a block's scores, that scoring may hold


@dataclass(eq=False, repr=False, kw_only=True)
class Learner(Estimator):
    """An estimator that works on its rows after projecting them."""

    n_components: int | None = None
    kind: str = "gaussian"
    density: float | None = None
    nonzeros: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    _projects: ClassVar[bool] = True  # whether `n_components` asks for a projection of the rows
    _searches: ClassVar[bool] = False  # whether the projected rows go to a neighbour search
    _takes_bits = False  # whether it was fitted under a metric on bits, so that its rows are `Bits`

    @property
    def _workers(self) -> int:
        return workers_from(self.n_jobs)

    @property
    def _kind_options(self) -> dict[str, Any]:
        return {"kind": self.kind, "density": self.density, "nonzeros": self.nonzeros}

    def _start(
        self, X: Matrix, y: Any, *, bits: bool = False
    ) -> tuple[Matrix, np.random.Generator]:
        """Begin a fit: choose the projection, and return the projected rows and a generator."""
        check_row_order(X, y=y)
        if bits and self.n_components is not None:
            raise ValueError(
                "This metric takes bits, which n_components does not give; leave it None, and "
                "pass Projection(d, k).signs(X)."
            )
        self._takes_bits = bits
        X, seed = estimator_rows(self, X, reset=True, bits=bits), estimator_seed(self.random_state)
        d, k = X.shape[1], self.n_components
        k = None if k is None else as_count(k, "n_components", 1, MAX_K)
        check_kind(d, k or MAX_K, **self._kind_options)
        self.projection_: Projection | None = None
        if k is not None and self._projects:
            self.projection_ = Projection(d, k, **self._kind_options, rng=seed)
        self._remember(stored_rows(X))
        return self._project(X), np.random.default_rng(seed)

    def _remember(self, X: Matrix) -> None:
        """Record what the learner needs of its training rows before they are projected."""

    def _rows(self, X: Matrix) -> Matrix:
        """Check new rows and project them."""
        return self._project(estimator_rows(self, X, bits=self._takes_bits))

    def _project(self, X: Matrix) -> Matrix:
        if self.projection_ is not None:
            Z = self.projection_(X, workers=self._workers)
            if self._searches:  # the search's own error would call these values X
                check_values(Z, "The projection of X")
            return Z
        if sparse.issparse(X):
            return as_points(X, "X")
        check_values(stored_rows(X), "X", Team(self._workers))
        return X

    def _require_targets(self, y: Any) -> None:
        if y is None:  # scikit-learn's checks demand this wording
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")

    def _column(self, y: Any) -> Array:
        """Return y in one dimension, with scikit-learn's warning if it came as a column."""
        self._require_targets(y)
        values = to_numpy(y, "y")
        with short_messages():
            return column_or_1d(values, warn=True)

    def _dimensions(self, k: Any) -> Any:
        """Return the k at which to measure the distortion: the one given, or `n_components`."""
        if self._takes_bits:
            raise ValueError(
                "A projection of bits gives no bits, so this metric has no distortion."
            )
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
        k, X = self._dimensions(k), estimator_rows(self, X)
        options: dict[str, Any] = {"mimic": mimic, "n_trials": n_trials, "rng": rng}
        options |= {"loss": self._loss, "workers": self._workers, **self._kind_options}
        return compressive_distortion(self._model(), X, k, **options)


class Classifier(ClassifierMixin, Predictor):
    """A predictor with a score for each class, or with one score whose sign picks from two."""

    _loss = "zero_one"
    _least_classes: ClassVar[int] = 2
    _digests: Sequence[Digest] = ()  # of the training set; the earliest pickles have none
    _guessing: float | None = None  # the training error of the commonest class, if it was stored
    # The leading arguments of `_training_bound`, if it applies: on all the training rows, and
    # without the copies of earlier rows. Older pickles have only the first.
    _evidence: tuple[int, ...] | None = None
    _evidence_without_copies: tuple[int, ...] | None = None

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
        self._guessing = guessing_error(codes)
        return codes

    def _labels(self, y: Any, n: int) -> tuple[Array, Array]:
        """Return the classes and each row's position among them, after a classifier's checks."""
        self._require_targets(y)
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

    def _predict_codes(self, Z: Matrix) -> Array:
        """Return each projected row's position in `classes_`, scoring a block at a time."""
        codes = np.empty(Z.shape[0], np.intp)
        for rows, block in blocks(Z, _SCORE_COPIES * len(self.classes_)):
            scores = self._scores(block)
            codes[rows] = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0
        return codes

    def predict(self, X: Matrix) -> Array:
        """Return the class of each row of X. A tie goes to the first class."""
        codes = self._predict_codes(self._rows(X))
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
        the training rows alone, which suits `KNeighborsClassifier`, `GammaNetClassifier` and, for
        two classes, the linear and quadratic classifiers; no earlier step, not even a scaler, may
        then have been fitted on the training rows.

        Copies of a row may not be independent draws. So it returns the weaker of two bounds: one
        on all the rows, and one without copies of earlier rows or of rows that the model stores.
        The training set itself is refused as X.

        Parameters
        ----------
        X, y : held-out rows and their labels, optional
        delta : float in (0, 1)
        n_choices : int
            How many projections this one was picked from. With held-out rows, and for
            `KNeighborsClassifier`, it counts the models: every metric and `n_neighbors` too.
        """
        check_is_fitted(self)
        options: dict[str, Any] = {"delta": delta, "n_choices": as_count(n_choices, "n_choices")}
        if X is not None and y is not None:
            check_row_order(X, y=y)
            found = self._held_out_bounds(
                estimator_rows(self, X, bits=self._takes_bits), y, **options
            )
        elif X is not None or y is not None:
            raise ValueError("A hold-out certificate needs both X and y.")
        else:
            found = self._training_bounds(**options)
        return max(found, key=lambda bound: bound.value)

    def _training_bounds(self, **options: Any) -> list[bounds.Bound]:
        """Return the bound on all the training rows, and the bound without copies."""
        if self._evidence is None:
            raise ValueError(
                f"The training rows alone cannot certify this {type(self).__name__}. That needs "
                "a KNeighborsClassifier, an exact net fitted without groups, or a linear or "
                "quadratic model of two classes; pass held-out rows as certificate(X, y)."
            )
        if self._guessing is not None:
            options["guessing"] = self._guessing
        counts = self._evidence, self._evidence_without_copies or self._evidence
        return [self._training_bound(*each, **options) for each in counts]

    def _held_out_bounds(self, X: Matrix, y: ArrayLike, **options: Any) -> list[bounds.Bound]:
        """Return the bound on all the rows, and the bound on those that are new to the model."""
        Z, team = self._project(X), Team(self._workers)
        predicted, (classes, codes) = self._predict_codes(Z), as_labels(y, Z.shape[0])
        # NumPy might compare two arrays of labels as floats, which a dict does not.
        known = {label: code for code, label in enumerate(self.classes_)}
        positions = np.array([known.get(label, -1) for label in classes])
        if positions.max() < 0:
            names = quoted(self.classes_.tolist())
            raise ValueError(f"y holds none of the classes {names}; pass such labels.")
        is_new = self._is_first_copy(Z) & ~self._is_stored(Z)
        if not is_new.any() or any(
            matches(stored_rows(X), digest, team) for digest in self._digests
        ):
            raise ValueError(
                "The rows of X were used in fitting, so they cannot certify the model; pass "
                "held-out rows. If they are new draws that happen to repeat the training rows, "
                "count the errors and call bounds.holdout."
            )
        wrong, options["guessing"] = predicted != positions[codes], guessing_error(codes)
        return [bounds.holdout(*count_errors(each), **options) for each in (wrong, wrong[is_new])]

    def _is_first_copy(self, Z: Matrix) -> Array:
        """Flag the rows that equal no earlier row."""
        return first_copies(stored_rows(Z), Team(self._workers)) == np.arange(Z.shape[0])

    def _is_stored(self, Z: Matrix) -> Array:
        """Flag the projected rows that are at distance 0 from a row that the model keeps."""
        return np.zeros(Z.shape[0], bool)

    def _training_bound(self, *evidence: int, **options: Any) -> bounds.Bound:
        """Return the bound from the training errors. A class that sets `_evidence` provides it."""
        raise NotImplementedError


def count_errors(wrong: Array) -> tuple[int, int]:
    """Return the number of errors and the number of rows, given a flag for each row."""
    return int(np.count_nonzero(wrong)), len(wrong)


def guessing_error(codes: Array) -> float:
    """Return the error rate of always naming the commonest class."""
    return float(1 - np.bincount(codes).max() / len(codes))
