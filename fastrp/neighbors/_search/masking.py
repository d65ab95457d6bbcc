"""Decides whether a filtered search masks the rows that are denied, or copies the allowed ones."""

from collections.abc import Iterator

import numpy as np

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.runtime.costs import COPY_VALUE, in_seconds
from fastrp.neighbors._results.filters import Filter
from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Screen
from fastrp.neighbors._screens.scan import scan_seconds

_LEAST_MASKED = 1 / 32  # share of the rows; with fewer, a mask may cost far more than brute force
_LOOSENING = 0.25  # among fewer rows the neighbours lie further off: time goes by this power
_READING_QUERIES = 5  # bringing a screen from memory takes as long as so many queries among many


def filtered_searches(
    filter: Filter, m: int, X: Matrix, screen: Screen | None, most_copied: float = 1
) -> Iterator[tuple[Filter, Array | None]]:
    """Yield the searches that serve m queries: a filter, and the rows to copy or None to mask.

    `screen` is the index of X, if it has one. A copy holds under `most_copied` of the rows.
    """
    for each in filter.split():
        share = 1 if each.allowed is None else np.count_nonzero(each.allowed) / len(each.allowed)
        if share >= most_copied or not _copy_pays(share, each.n_active(m), X, screen):
            yield each, None
        elif each.allowed is not None and share > 0:
            yield each._replace(allowed=None), np.flatnonzero(each.allowed)


def _copy_pays(share: float, m: int, X: Matrix, screen: Screen | None) -> bool:
    """Say whether m queries are sooner answered from a copy of this share of the rows."""
    (n, d), is_dense = X.shape, isinstance(X, np.ndarray)
    if share < _LEAST_MASKED or not (screen or is_dense):  # listing postings outlasts any copy
        return True
    query_seconds = screen.query_seconds if screen else scan_seconds(n, d)
    searching = (m + _READING_QUERIES) * query_seconds * share**-_LOOSENING
    on_a_copy = in_seconds(n * costs.SUBSET_ROW + X.size * costs.SUBSET_VALUE) + searching
    if is_dense:
        on_a_copy = min(on_a_copy, in_seconds(X.size * COPY_VALUE) + m * scan_seconds(n, d))
    return share * on_a_copy < searching
