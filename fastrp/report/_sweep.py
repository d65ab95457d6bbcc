"""One trial of the kind that the user named: a split of the sample, and a projection for each k."""

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp.projection import Projection
from fastrp.report._linear import Flips, mistakes
from fastrp.report._pairs import PairedRows
from fastrp.report._recall import neighbor_count, search, shares_found
from fastrp.report._settings import Settings
from fastrp.report._splits import Split

_MOST_FLIPPED_CLASSES = 256  # flips take the angle of each row to every boundary between two


class Trial:
    """The true neighbours and the unreduced models of one split, to measure projections against."""

    def __init__(self, X: Matrix, codes: Array | None, split: Split, settings: Settings) -> None:
        self._X, self._codes, self._split, self._settings = X, codes, split, settings
        self._truth = self._neighbors(X)
        self.mistakes: dict[str, Array] = {}
        self.margins: Array | None = None
        if codes is not None:
            model, self.mistakes = mistakes(X, codes, split, self._truth, settings.team)
            if codes.max() < _MOST_FLIPPED_CLASSES:
                self._flips = Flips(model, X[split.held], settings.team)
                self.margins = self._flips.margins(codes[split.held])

    def _neighbors(self, Z: Matrix) -> Array:
        held, kept = self._split.held, self._split.kept
        return search(Z[kept], Z[held], neighbor_count(len(kept)), self._settings).indices

    def _reduced_neighbors(self, Z: Array) -> Array:
        try:
            return self._neighbors(Z)
        except ValueError as error:
            if not self._settings.metric.is_users_code:
                raise
            raise ValueError(
                f"metric={self._settings.metric.name} works on X, but not on rows reduced to "
                f"k={Z.shape[1]}; make it take rows of any length and sign."
            ) from error

    def measure(self, R: Projection, paired: PairedRows) -> dict[str, float]:
        """Return a point of each curve, and the figures from which their bounds are made."""
        split, team = self._split, self._settings.team
        Z = R(self._X, workers=team.workers)
        results = {"distortion": paired.distortion(Z, team)}
        found = self._reduced_neighbors(Z)
        results["recall"] = split.mean(shares_found(self._truth, found))
        if self._codes is not None:
            for name, wrong in mistakes(Z, self._codes, split, found, team)[1].items():
                results[name] = split.mean(wrong)
                results[f"independent_{name}"] = split.one_per_unit(wrong).mean()
        if self.margins is not None:
            results["flip_rate"] = split.mean(self._flips.flipped(R, Z[split.held]))
            if R.kind == "gaussian":
                results["flip_bound"] = split.mean(self._flips.chances(R.shape[0]))
        return results
