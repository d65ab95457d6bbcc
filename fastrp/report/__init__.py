"""The result of `analyze`.

Each file imports only files that are listed below it, and `_run` imports `Report` from here.

    _analysis        `analyze`, which checks the arguments
    _run             the sweep of one kind, and then the comparison of all methods
    _figure          the plot
    _content         what is printed, in the blocks of `_layout`, which are text or HTML
    _advice          which option to take, and why
    _notes           what limits the findings
    _recommendation  the k for the one kind that the user named
    _findings        the stored attributes of a `Report`
    _options         `Option`, and the costs of a method
    _comparison      the least k at which each method meets the target
    _reductions      each method as a function to measure, and as source to advise
    _compact         those of them that keep fewer bytes, and not fewer columns
    _principal       PCA
    _sweep           one trial of the named kind, whose worst distortion `_pairs` finds
    _linear          the linear model and its flips, and the mistakes of it and of 1-NN
    _recall          the searches that measure recall
    _sample          how many rows are sampled, and in what form
    _splits          hold-out splits, and averages over independent units
    _settings        the checked arguments
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrp._core.estimate import Estimate
from fastrp.report import _advice, _content
from fastrp.report._findings import Findings
from fastrp.report._options import Option

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Option", "Report"]

_MARGIN_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Findings):
    """What `analyze` measured and advises. It prints as tables, in a terminal or a notebook.

    `advice`, `options` and `recalls` compare all the methods. `recommended_k`, `curves` and
    `bounds` are about the one `kind` of random projection that `analyze` was given.

    Attributes
    ----------
    options : dict of str to `Option` or None
        For "none", "pca", "first_columns", each kind of `Projection`, "sign_bits", "int8" and
        "float16": the method at the least k that meets the target, or None if no k tried does.
    recalls : dict of str to a list of floats, one for each k
        The recall among `n_searched` rows of each method that drops columns. It is None where the
        method cannot give k columns.
    n_searched : int
        The rows among which `recalls` counts neighbours. `options` counts them among all the rows.
    k : list of int
        The dimensions that were tried, ascending.
    curves : dict of str to a list of `Estimate`, one for each k
        "distortion" is the worst relative change of a Euclidean distance, and "recall" the share of
        a held-out row's 10 nearest rows in the sample that stay so. With labels there are also
        "flip_rate", the share of rows whose class changes when the uncompressed linear model is
        projected along with them, and the hold-out "linear_error" and "nn_error" of models fitted
        after projection.
    bounds : dict of str to a list of floats, one for each k
        Upper bounds on the mean distortion and flip rate, and at 95% confidence on the error rate
        of every classifier that a curve fitted.
    uncompressed : dict of str to `Estimate`
        The two errors without projection, on the same splits.
    guessing_error : float or None
        The error of always naming the commonest class.
    spectrum : ndarray
        The share of the variance along each principal axis, largest first.
    secant_width : Estimate
        That of the `n_paired_rows`.
    margins : ndarray or None
        The held-out rows' normalised margins under the uncompressed linear model, in [-1, 1].
        None without labels or for over 256 classes, for which there is no "flip_rate" either.
    shape : (int, int)
        That of X.
    dtype : str
        The name of the type of X.
    n_classes : int or None
        The classes in the sample, or None without labels.
    n_rows, n_paired_rows : int
        The rows of the sample, and those of them whose pairs gave distortion and secant width.
    n_units : int
        The independent units in the sample. Equal rows are one unit, and so is a group. Each unit
        counts once in every recall, rate and bound.
    kind, metric : str
        As given to `analyze`. A function is known by its name.
    recall : float or None
        As given to `analyze`.
    tolerance : float
        As given to `analyze`, or `eps` without labels.
    seed : int
        `rng=seed` repeats the report.
    notes : list of str
        What limits the findings.

    Notes
    -----
    A report that was pickled before `analyze` compared methods has None for `advice`,
    `advice_reason`, `options`, `recalls` and `dtype`. One pickled before it took `groups` has None
    for `n_units`.
    """

    @property
    def advice(self) -> Option | None:
        """The `Option` to take, which is the one that meets the target in the fewest bytes.

        It must save a quarter of the memory; if none does, its `method` is "none". A tie goes to
        the fewest operations.
        """
        return _advice.advice(self)

    @property
    def advice_reason(self) -> str | None:
        """The target, what `advice` costs, and how the other methods fare."""
        return None if self.options is None else _advice.reason_for_advice(self)

    @property
    def recommended_k(self) -> int | None:
        """The k for a random projection of this `kind`, even if another method would be better.

        It is the least k from which every k tried is within `tolerance`, standard error included.
        It is None if there is no such k, or if neither model learns anything from the labels.
        If `recall` was given, it is instead the k of `options[kind]`.
        """
        return _advice.recommended_k(self)

    @property
    def reason(self) -> str:
        """Why `recommended_k` is what it is."""
        return _advice.reason_for_recommended_k(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain values, ready for `json.dumps`.

        Returns
        -------
        dict
            Every attribute, with the margins as quantiles.
        """
        derived = "advice", "advice_reason", "recommended_k", "reason"
        fields = {name: getattr(self, name) for name in (*derived, *self.__dataclass_fields__)}
        if self.margins is not None:
            quantiles = np.quantile(self.margins, _MARGIN_LEVELS)
            fields["margins"] = {"levels": _MARGIN_LEVELS, "quantiles": quantiles}
        return _plain(fields)

    def plot(self, axes: Any = None) -> Figure:
        """Draw the report. It needs matplotlib.

        Parameters
        ----------
        axes : sequence or grid of matplotlib axes, optional
            Six if there are `margins`, and else three. By default a new figure is made.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from fastrp.report._figure import draw  # matplotlib is optional

        return draw(self, axes)

    def __repr__(self) -> str:
        return "\n\n".join(block.text() for block in _content.blocks(self))

    def _repr_html_(self) -> str:
        return f"<div>{''.join(block.html() for block in _content.blocks(self))}</div>"


def _plain(value: Any) -> Any:
    if isinstance(value, Estimate):
        return {"value": value.value, "stderr": value.stderr, "n_trials": len(value.samples)}
    if isinstance(value, Option):
        return dict(vars(value))
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray) else value
