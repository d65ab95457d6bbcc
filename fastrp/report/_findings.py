"""The figures that `analyze` measured, from which the advice, the text and the plot are derived."""

from __future__ import annotations

from dataclasses import dataclass

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array
from fastrp.report._options import Option


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings:
    """The stored attributes of a `Report`, which documents them."""

    shape: tuple[int, int]
    n_classes: int | None
    kind: str
    seed: int
    n_rows: int
    n_paired_rows: int
    spectrum: Array
    secant_width: Estimate
    margins: Array | None
    k: list[int]
    curves: dict[str, list[Estimate]]
    bounds: dict[str, list[float]]
    uncompressed: dict[str, Estimate]
    tolerance: float
    notes: list[str]
    # An older pickle lacks these, and so takes the defaults.
    n_units: int | None = None
    guessing_error: float | None = None
    dtype: str | None = None
    metric: str = "euclidean"
    recall: float | None = None
    n_searched: int = 0
    options: dict[str, Option | None] | None = None
    recalls: dict[str, list[float | None]] | None = None
