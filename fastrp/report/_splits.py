"""Each way to reduce rows, tried on rows that had no part in fitting it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Array, Matrix
from fastrp._core.cached_property import cached_property
from fastrp._core.parallel import Team
from fastrp._core.recall import recall
from fastrp._core.seeds import KINDS, MAX_D, MatrixSpec, projection_spec
from fastrp.neighbors._metrics import Metric
from fastrp.projection._checks import Given
from fastrp.projection._forward import multiply_without_warning
from fastrp.report._principal import PrincipalAxes
from fastrp.report._sweep import errors_after, neighbor_count, neighbors

MOST_QUERIES = 1000  # of a split, whose recall is then known to about half a point


@dataclass(frozen=True)
class Settings:
    """What all the splits of one comparison share."""

    ks: list[int]
    kind_options: dict[str, Any]  # the kind that the user named, with its options
    metric: Metric
    team: Team
    indexed: str  # source for the user's X in a form that takes [rows, columns]

    def options_of(self, kind: str) -> dict[str, Any]:
        """Return the options of a kind: the user's for the one named, and else the defaults."""
        defaults = {"kind": kind, "density": None, "nonzeros": None}
        return self.kind_options if kind == self.kind_options["kind"] else defaults

    def spec(self, kind: str, d: int, k: int, seed: int = 0) -> MatrixSpec:
        """Return the description of a random projection."""
        return projection_spec(d, k, **self.options_of(kind), seed=seed)


@dataclass(eq=False)
class Split:
    """Rows to test on, and the others. PCA sees only the first `n_fitted` of those."""

    X: Matrix
    held: Array
    kept: Array
    n_fitted: int
    seed: int  # of its random projections
    settings: Settings

    def allows(self, method: str, k: int) -> bool:
        """Say whether the method can give k columns."""
        d = self.X.shape[1]
        if method in KINDS:
            return d <= MAX_D
        return k < (min(d, self.n_fitted) if method == "pca" else d)

    def reduced(self, method: str, k: int) -> Array:
        """Return all the rows in k dimensions."""
        X = self.X
        if method == "pca":
            return self._axes.coordinates(k)
        if method == "first_columns":
            return X[:, :k].toarray() if sparse.issparse(X) else X[:, :k]
        spec = self.settings.spec(method, X.shape[1], k, self.seed)
        Z = np.empty((X.shape[0], k), X.dtype)
        # Rows that the kind "sparse" sends to zero show in its figures, and need no warning.
        multiply_without_warning(spec, X, Z, self.settings.team, Given("X"))
        return Z

    def recall(self, method: str, k: int) -> float:
        """Return the share of the held-out rows' nearest kept rows that the method preserves."""
        return float(recall(self._truth, self._neighbors(self.reduced(method, k))))

    def errors(self, method: str, k: int, codes: Array) -> dict[str, float]:
        """Return the hold-out error of each model, fitted on the reduced rows."""
        Z, metric, team = self.reduced(method, k), self.settings.metric, self.settings.team
        found = neighbors(Z[self.kept], Z[self.held], 1, metric, team)
        return errors_after(Z, codes, self.held, self.kept, found, team)[1]

    @cached_property
    def _axes(self) -> PrincipalAxes:
        fitted, settings = self.kept[: self.n_fitted], self.settings
        centred = settings.metric.ignores_shifts
        return PrincipalAxes(self.X, fitted, settings.ks[-1], centred=centred, team=settings.team)

    @cached_property
    def _truth(self) -> Array:
        return self._neighbors(self.X)

    def _neighbors(self, Z: Matrix) -> Array:
        queries, count = Z[self.held[:MOST_QUERIES]], neighbor_count(len(self.kept))
        return neighbors(Z, queries, count, self.settings.metric, self.settings.team, self.kept)
