"""1-NN on a chosen subset of the training rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fastrp import bounds
from fastrp._core.bits import stored_rows
from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.inputs.column_names import check_row_order
from fastrp._core.numerics.splits import hold_out, row_units
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import as_choice, as_real
from fastrp._sklearn import all_or_nothing
from fastrp.learn._base import Classifier, count_errors
from fastrp.learn._thinning import thinned
from fastrp.learn._votes import tally
from fastrp.neighbors import NeighborIndex, Neighbors, nearest, rerank
from fastrp.neighbors._arguments import as_recall
from fastrp.neighbors._metrics import Distance, as_net_metric
from fastrp.nets import gamma_net, separated_subset

_PROBES = 256  # rows whose distances set the candidate scales
_MOST_HELD = 5000  # held-out rows, which give an error rate a standard error of at most 0.7%
_RADII = 20  # candidates for gamma
_MOST_CANDIDATES = 2000  # rows from which the prototypes for a certificate are thinned
# Each candidate separation is such that this share of the rows have another class within it.
_CONFLICT_SHARES = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8)

_Options = dict[str, Any]


@dataclass(eq=False, repr=False, kw_only=True)
class _Prototypes(Classifier):
    """A classifier that gives each row the label of its nearest prototype."""

    metric: str | Distance = "euclidean"

    _searches = True

    def _begin(self, X: Matrix, y: Any) -> tuple[Matrix, Array, np.random.Generator, _Options]:
        """Return the projected rows, their classes, a generator and each search's keywords."""
        metric = as_net_metric(self.metric)
        options = {"metric": metric, "workers": self._workers}
        Z, rng = self._start(X, y, bits=metric.counts_bits)
        self._curve: dict[str, Array] | None = None
        return Z, self._encode(y, Z.shape[0]), rng, options

    def _keep(self, Z: Matrix, rows: Array, codes: Array, options: _Options) -> Self:
        self.prototype_indices_, self._codes = rows, codes
        self.index_ = NeighborIndex(Z[rows], **options)
        return self

    @property
    def prototype_labels_(self) -> Array:
        """The label of each prototype."""
        return self.classes_[self._codes]

    @property
    def validation_curve_(self) -> dict[str, Array] | None:
        """What "auto" compared, or None if it did not choose the scale.

        It holds three arrays of one length: each candidate "scale", rising; its "error" rate on the
        held-out rows; and the "n_prototypes" that it kept of the other rows.
        """
        check_is_fitted(self)
        return vars(self).get("_curve")  # an older pickle has none

    def _search(self, Z: Matrix) -> Neighbors:
        return self.index_._as_fitted(len(self._codes)).query(Z, workers=self._workers)

    def _is_stored(self, Z: Matrix) -> Array:
        return self._search(Z).distances[:, 0] == 0

    def _predict_codes(self, Z: Matrix) -> Array:
        return self._codes[self._search(Z).indices[:, 0]]

    def _scores(self, Z: Matrix) -> Array:
        return self._predict_codes(Z)[:, None] == np.arange(len(self.classes_))

    def predict(self, X: Matrix) -> Array:
        """Return the label of each row's nearest prototype, the earliest on a tie."""
        return super().predict(X)


class _Validation:
    """A random quarter of the rows, held out to compare sets of prototypes from the rest.

    Equal rows stay on one side, and so do the rows of a group.
    """

    def __init__(
        self, Z: Matrix, codes: Array, groups: Any, rng: np.random.Generator, options: _Options
    ) -> None:
        units = row_units(stored_rows(Z), groups, Team(options["workers"]))
        held, kept = hold_out(units, rng, _MOST_HELD)
        kept.sort()
        self.order = np.concatenate([kept, held])
        if len(held) == 0:
            if groups is not None:
                raise ValueError(
                    "'auto' needs two groups that have no row in common, to hold one out; "
                    "pass finer groups, or give the scale as a number."
                )
            held = kept  # all the rows are equal, so there is nothing else to compare on
        self.rows, self.codes = Z[kept], codes[kept]
        self.queries, self._answers, self.options = Z[held], codes[held], options

    def errors(self, prototypes: Array, codes: Array) -> int:
        """Count the held-out errors of some prototypes. An empty set is worse than any other."""
        if len(prototypes) == 0:
            return len(self._answers) + 1
        found = nearest(self.rows[prototypes], self.queries, **self.options).indices[:, 0]
        return int(np.count_nonzero(codes[found] != self._answers))

    def curve(self, scales: ArrayLike, errors: list[int], sizes: list[int]) -> dict[str, Array]:
        """Return `validation_curve_`, given falling scales. Without prototypes, every row errs."""
        rates = np.minimum(np.divide(errors, len(self._answers)), 1)
        columns = {"scale": scales, "error": rates, "n_prototypes": sizes}
        return {name: np.flip(values) for name, values in columns.items()}


@dataclass(eq=False, repr=False)
class MarginNearestNeighbor(_Prototypes):
    """1-NN after dropping rows until different classes are twice `margin` apart.

    This is Kontorovich and Weiss's (2015) classifier, which undoes much of the harm of wrong
    labels. With two classes it drops the fewest rows possible, else at most twice that many.

    Parameters
    ----------
    margin : float or "auto"
        "auto" compares a dozen margins, 0 among them, on a held-out quarter of the rows (at most
        5,000), and then fits all the rows with the best.
    metric : a name or a function, as `fastrp.gamma_net` takes
    n_components, kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Attributes
    ----------
    margin_ : float
    validation_curve_ : dict of ndarray, or None
        With "auto": each "scale" that was tried, its held-out "error" and its "n_prototypes".
    prototype_indices_, prototype_labels_ : the training rows that were kept, and their labels
    classes_, index_, projection_

    Examples
    --------
    >>> X, y = [[0], [1], [2], [8], [9]], ["a", "b", "a", "b", "b"]
    >>> MarginNearestNeighbor(margin=1).fit(X, y).prototype_indices_
    array([0, 2, 3, 4])
    """

    margin: float | str = "auto"

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Project the rows of X and choose the prototypes.

        `groups` has a label for each row, such as its patient. "auto" holds out whole groups.
        """
        check_row_order(X, groups=groups)
        Z, codes, rng, options = self._begin(X, y)
        if isinstance(self.margin, str):
            as_choice(self.margin, "margin, unless a number,", ["auto"])
            margins = self._ranked_margins(_Validation(Z, codes, groups, rng, options))
        else:
            margins = [as_real(self.margin, "margin", 0, ends="[)")]
        for margin in margins:  # on all the rows, a margin above 0 may leave none
            kept = separated_subset(Z, codes, 2 * margin, **options)
            if len(kept):
                self.margin_ = margin
                return self._keep(Z, kept, codes[kept], options)
        raise ValueError(f"margin={self.margin} leaves no training row; lower it, or use 'auto'.")

    def _ranked_margins(self, split: _Validation) -> list[float]:
        """Return the candidates, best first; of equally good ones, the widest first."""
        rows, codes, options = split.rows, split.codes, split.options
        if np.ptp(codes) == 0:
            self._curve = split.curve([0.0], [split.errors(np.arange(1), codes)], [len(codes)])
            return [0.0]
        probes = split.queries[:_PROBES]
        own = codes[nearest(rows, probes, **options).indices[:, 0]]
        others = nearest(rows, probes, groups=codes, query_groups=own, **options)
        levels = np.quantile(others.distances, _CONFLICT_SHARES)
        separations = np.unique([0, *levels])[::-1]
        subsets = separated_subset(rows, codes, separations, **options)
        errors = [split.errors(kept, codes[kept]) for kept in subsets]
        self._curve = split.curve(separations / 2, errors, [len(kept) for kept in subsets])
        return (separations[np.argsort(errors, kind="stable")] / 2).tolist()


@dataclass(eq=False, repr=False)
class GammaNetClassifier(_Prototypes):
    """1-NN on a γ-net, each member labelled by the commonest class among the rows nearest to it.

    This is the classifier of Kontorovich, Sabato and Urner (2016). A few rows and their labels
    determine it, so `certificate()` bounds its error rate without held-out data.

    Parameters
    ----------
    gamma : positive float, "auto" or "certificate"
        The net's radius. "auto" compares 20 radii on a held-out quarter of the rows (at most
        5,000), and takes the widest within a standard error of the best. "certificate" builds a
        fine net on up to 2,000 rows, and keeps only the members that remove enough training errors
        to lower the bound. Those few are less accurate, but have a much stronger certificate.
    recall : float in (0, 1], optional
        Lets the nets be built as `gamma_net(recall=)` builds them, which is quicker for a net
        of very many embeddings. Such a net has only the certificate from held-out rows. Predictions
        are always exact, and so is gamma="certificate".
    metric : a name or a function, as `fastrp.gamma_net` takes
    n_components, kind, density, nonzeros, random_state, n_jobs
        See `fastrp.learn`.

    Attributes
    ----------
    gamma_ : float
    validation_curve_ : dict of ndarray, or None
        With "auto": each "scale" that was tried, its held-out "error" and its "n_prototypes".
    prototype_indices_, prototype_labels_ : the net's rows, and the labels that the vote gave them
    classes_, index_, projection_

    Examples
    --------
    >>> X, y = [[0], [1], [2], [8], [9]], ["b", "a", "a", "b", "b"]
    >>> GammaNetClassifier(gamma=5).fit(X, y).prototype_labels_
    array(['a', 'b'], dtype='<U1')
    """

    gamma: float | str = "auto"
    recall: float | None = field(default=None, kw_only=True)

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Project the rows of X, build the net and hold the vote.

        `groups` has a label for each row, such as its patient. "auto" holds out whole groups.
        Grouped rows are not independent, so `certificate()` and gamma="certificate" refuse them.
        """
        check_row_order(X, groups=groups)
        Z, codes, rng, options = self._begin(X, y)
        order, recall = np.arange(len(codes)), as_recall(self.recall)
        # The seed comes from a child, so that asking for a recall changes no other draw.
        net_options: _Options = options | {"recall": recall, "rng": rng.spawn(1)[0]}
        if not isinstance(self.gamma, str):
            self.gamma_ = as_real(self.gamma, "gamma", 0, ends="(]")
        elif as_choice(self.gamma, "gamma, unless a number,", ["auto", "certificate"]) == "auto":
            split = _Validation(Z, codes, groups, rng, options)
            # The held-out rows come last, so that they only add to the net that was validated.
            self.gamma_, order = self._validated(split, rng, net_options), split.order
        elif groups is None:
            return self._fit_to_certify(Z, codes, rng, options)
        else:
            raise ValueError("gamma='certificate' needs independent rows; with groups, use 'auto'.")
        ordered = Z[order]
        net = gamma_net(ordered, self.gamma_, **net_options)
        labels = self._count_errors(ordered, codes[order], net.indices, net.assignment)
        # An approximate assignment may differ from the predictions, so its errors prove nothing.
        if groups is not None or net.recall is not None:
            self._evidence = None
        return self._keep(Z, order[net.indices], labels, options)

    def _vote(self, cells: Array, codes: Array) -> Array:
        """Return each cell's commonest class."""
        return tally(cells, codes, len(self.classes_)).winners()

    def _radii(self, Z: Matrix, rng: np.random.Generator, options: _Options) -> list[float]:
        """Return falling radii, from a long distance between two rows to a short one."""
        probes, others = rng.integers(Z.shape[0], size=(2, _PROBES))
        far = rerank(Z, Z[probes], others[:, None], **options).distances
        near = nearest(Z, Z[probes], min(2, Z.shape[0]), **options).distances
        far, near = far[far > 0], near[near > 0]
        if far.size == 0:
            return [float(near.min(initial=1.0))]
        least = min(far.min(), np.quantile(near, 0.1) if near.size else np.inf)
        return np.unique(np.geomspace(least, np.quantile(far, 0.9), _RADII))[::-1].tolist()

    def _validated(
        self, split: _Validation, rng: np.random.Generator, net_options: _Options
    ) -> float:
        radii, errors, sizes = self._radii(split.rows, rng, split.options), [], []
        for net in gamma_net(split.rows, radii, **net_options):
            errors.append(split.errors(net.indices, self._vote(net.assignment, split.codes)))
            sizes.append(len(net.indices))
        self._curve = split.curve(radii, errors, sizes)
        best = min(errors)
        allowed = best + math.sqrt(best * (1 - best / split.queries.shape[0]))
        return next(gamma for gamma, count in zip(radii, errors, strict=True) if count <= allowed)

    def _fit_to_certify(
        self, Z: Matrix, codes: Array, rng: np.random.Generator, options: _Options
    ) -> Self:
        """Thin a fine net on some of the distinct rows. The bound allows any way of choosing."""
        distinct = rng.permutation(np.flatnonzero(self._is_first_copy(Z)))
        drawn = np.sort(distinct[:_MOST_CANDIDATES])
        self.gamma_ = self._radii(Z[drawn], rng, options)[-1]
        net = drawn[gamma_net(Z[drawn], self.gamma_, **options).indices]
        members = thinned(Z, codes, len(self.classes_), net, distinct, options)
        cells = nearest(Z[members], Z, **options).indices[:, 0]
        cells[members] = np.arange(len(members))  # a zero row's cosine ties with every member
        return self._keep(Z, members, self._count_errors(Z, codes, members, cells), options)

    def _count_errors(self, Z: Matrix, codes: Array, members: Array, cells: Array) -> Array:
        """Return the members' labels, and keep the evidence for a certificate."""
        labels = self._vote(cells, codes)
        wrong, is_distinct = labels[cells] != codes, self._is_first_copy(Z)
        wrong[members], is_distinct[members] = False, True  # the bound omits members
        self._split, self._evidence = False, count_errors(wrong)
        self._evidence_without_copies = count_errors(wrong[is_distinct])
        return labels

    def _training_bound(self, *evidence: int, **options: Any) -> bounds.Bound:
        counts = *evidence, len(self._codes), len(self.classes_)
        if not self._split:  # a stored net may have been placed on some rows and scored on the rest
            return bounds.sample_compression(*counts, **options)
        options["n_choices"] *= _RADII
        return bounds.split_compression(*counts, **options)
