"""Times a call in multiply-adds, and fits several costs to several calls."""

import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from fastrp._core.inputs.arrays import Array, Matrix
from fastrp._core.runtime.team import Team
from fastrp_ext.core.products import Strips

Costs = dict[str, float]

ROUNDS = 5  # of each call, of which the quickest counts; the first fills the caches
ONE_THREAD = Team(1)


def normal_rows(n: int, d: int, dtype: type = np.float32) -> Array:
    """Return isotropic rows, on which no screen can give a pair up early."""
    return np.random.default_rng([n, d]).standard_normal((n, d), dtype)


def sparse_rows(n: int, d: int, entries_a_row: int) -> Matrix:
    """Return CSR rows whose entries lie in random columns."""
    values = normal_rows(n, entries_a_row).ravel()
    columns = np.random.default_rng([n, d]).integers(d, size=len(values), dtype=np.int32)
    rows = np.arange(n, dtype=np.int32).repeat(entries_a_row)
    return sparse.csr_array((values, (rows, columns)), (n, d))


def _seconds(call: Callable[[], Any]) -> float:
    start = time.thread_time()
    call()
    return time.thread_time() - start


@cache
def multiply_seconds() -> float:
    """Measure the unit, on a product so wide that packing and storing hardly count."""
    n = d = k = 512
    X, out = normal_rows(n, d), np.empty((n, k), np.float32)
    packed = Strips(k, d, np.float32).put(normal_rows(k, d))
    return min(_seconds(lambda: packed.apply(X, out)) for _ in range(ROUNDS)) / (n * d * k)


def cost_of_one(function: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    """Return the time of one call, in the multiply-adds that this machine does in that time."""
    return _seconds(lambda: function(*args, **kwargs)) / multiply_seconds()


def cost_of(function: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    """Return the least cost of a call that can be repeated."""
    return min(cost_of_one(function, *args, **kwargs) for _ in range(ROUNDS))


def fit(calls: Iterable[tuple[float, Costs]]) -> Costs:
    """Return the cost of each step, given some calls' costs and how often each takes each step.

    It is the non-negative fit with the least squared relative error. A step that these calls
    cannot tell from the others comes out as 0.
    """
    totals, counts = zip(*calls, strict=True)
    names = sorted({name for each in counts for name in each})
    steps = np.array([[each.get(name, 0) for name in names] for each in counts])
    shares = steps / np.array(totals)[:, None]
    scales = shares.max(axis=0)  # the counts span many powers of ten
    return dict(zip(names, nnls(shares / scales, np.ones(len(totals)))[0] / scales, strict=True))
