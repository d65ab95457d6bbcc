"""A user's distance function: compiling it, and saying what is wrong with it."""

from __future__ import annotations

import inspect
import math
from functools import partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import FLOAT64, Array, Matrix, row_bytes
from fastrp._core.messages import quoted
from fastrp._core.runtime.team import Team, checkpoint
from fastrp.neighbors._metrics.base import Distance, Metric, Signature, converted
from fastrp_ext.core.points import Points
from fastrp_ext.search.metrics.user_function import FunctionComparer

# What a distance of about 1 may be off by. An arc cosine or a root keeps only half the digits.
ROUNDING = 1e-6
_FASTMATH_ERROR = 1e-9  # relative; sums in another order, on another CPU, differ by far less
_TRIED_ROWS = 8  # enough to show that a function is of the wrong kind, at no noticeable cost


class Function(Metric):
    """The key is the distance that a user's function gives, of dense rows in float64."""

    is_users_code = True

    def __init__(self, distance: CompiledDistance, from_zero: bool = False) -> None:
        self._distance, self.name = distance, distance.name
        self.comparer = partial(distance.comparer, from_zero=from_zero)
        self.least_distance = 0 if from_zero else -math.inf

    @property
    def given(self) -> Distance:
        return self._distance.given

    def screens_pay(self, n: int, d: int) -> bool:
        return False

    def for_nets(self) -> Metric:
        return Function(self._distance, from_zero=True)

    def check_for_nets(self, points: Points) -> None:
        self._distance.check_for_nets(points.matrix)

    def signature(self, points: Points) -> Signature:
        return self._distance.signature(points.matrix)

    def check_signature(self, points: Points, signature: Signature) -> None:
        self._distance.check_signature(points.matrix, signature)

    def prepare(self, X: Matrix, team: Team, *, copy: bool = False) -> Points:
        if sparse.issparse(X):
            raise TypeError(
                f"metric={self.name} is a function, which needs dense rows, but X is sparse; "
                "pass X.toarray(), or a metric's name."
            )
        return Points(converted(X, FLOAT64, team, copy))

    def restore(self, X: Matrix, norms: Array | None) -> Points:
        return self.prepare(X, Team(1))

    def prepares_for_free(self, X: Matrix) -> bool:
        return super().prepares_for_free(X) and X.dtype == FLOAT64

    def prepared_bytes(self, X: Matrix) -> float:
        return row_bytes(X) if sparse.issparse(X) else X.shape[1] * FLOAT64.itemsize


class CompiledDistance:
    """A function of two float64 rows, compiled with the values that it now reads from outside.

    A function that arrives in a pickle comes with the `digest` that those values had then.
    """

    def __init__(self, given: Distance, digest: str | None = None) -> None:
        from fastrp_ext.search.metrics import user_function_loop

        self.given, self.name = given, getattr(given, "__name__", None) or quoted(given)
        try:
            self._distance, self._loop, _, self._digest = user_function_loop.compiled(given)
        except Exception as error:  # Numba's errors have no common base
            kind = "" if inspect.isroutine(given) else f", a {type(given).__name__}"
            raise TypeError(
                f"Numba cannot compile metric={self.name}{kind}; it must be a plain or @njit "
                "function that takes two float64 rows, leaves them unchanged and returns a number, "
                "using only loops, math, NumPy and @njit functions."
            ) from error
        if digest not in (None, self._digest):
            raise self._changed()

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledDistance, (self.given, self._digest)

    def signature(self, X: Array) -> Signature:
        """Return the digest, and a few distances between these rows. A failed one is NaN."""
        distances = []
        for i, j in pairwise(_tried_rows(X)):
            try:
                distances.append(self._distance(X[i], X[j]))
            except Exception:
                distances.append(math.nan)
        return self._digest, distances

    def check_signature(self, X: Array, signature: Signature) -> None:
        """Refuse a function that reads other values, or has other code, than gave the signature."""
        digest, distances = self.signature(X)
        rounding = _FASTMATH_ERROR * np.abs(np.nan_to_num(distances, posinf=0)).max(initial=0)
        are_alike = np.allclose(distances, signature[1], 0, rounding, equal_nan=True)
        if digest != signature[0] or not are_alike:
            raise self._changed()

    def _changed(self) -> ValueError:
        return ValueError(
            f"metric={self.name}, or a variable that it reads, has changed since it was pickled, "
            "so it would give other distances; restore it, or start again from the rows."
        )

    def comparer(self, X: Points, Q: Points, *, from_zero: bool) -> FunctionComparer:
        """With `from_zero`, a negative value is refused, or made 0 if it is within rounding."""
        least, floor = (-ROUNDING, 0) if from_zero else (np.finfo(float).min, -math.inf)
        return FunctionComparer(
            X,
            Q,
            loop=self._loop,
            least=least,
            floor=floor,
            refuse=self._refuse,
            checkpoint=checkpoint,
        )

    def check_for_nets(self, X: Array) -> None:
        """Refuse a function that, on a few rows, is not 0 from a row to itself or not symmetric."""
        rows = _tried_rows(X)
        values = {(i, j): self._finite_value(X[i], X[j]) for i in rows for j in rows}
        slack = ROUNDING * max(1, *map(abs, values.values()))
        for i in rows:
            if abs(values[i, i]) > slack:
                raise ValueError(
                    f"metric={self.name} puts row {i} at {values[i, i]:g} from itself; "
                    "nets and condensing need 0."
                )
        for i, j in combinations(rows, 2):
            if abs(values[i, j] - values[j, i]) > slack:
                raise ValueError(
                    f"metric={self.name} gives {values[i, j]:g} for rows {i} and {j}, but "
                    f"{values[j, i]:g} for rows {j} and {i}; nets and condensing need the same "
                    "both ways, so return the mean of the two."
                )

    def _finite_value(self, x: Array, q: Array) -> float:
        try:
            value = self._distance(x, q)
        except Exception as error:
            raise ValueError(
                f"metric={self.name} raised {quoted(error)} {_for_rows(x, q)}; make it return a "
                "number for them, or leave such rows out."
            ) from error
        if not math.isfinite(value):
            raise ValueError(
                f"metric={self.name} returned {'NaN' if math.isnan(value) else value} "
                f"{_for_rows(x, q)}; make it return a finite number, or leave such rows out."
            )
        return value

    def _refuse(self, x: Array, q: Array) -> None:
        """Raise the error for two rows on which a kernel's call has failed, by calling it again."""
        value = self._finite_value(x, q)
        if value < -ROUNDING:
            raise ValueError(
                f"metric={self.name} returned {value:g} {_for_rows(x, q)}; nets and condensing "
                "need distances from 0 up."
            )
        raise ValueError(
            f"metric={self.name} failed {_for_rows(x, q)}, but not when it was called again; it "
            "must depend on the two rows alone, and no other thread may edit them."
        )


def _tried_rows(X: Array) -> list[int]:
    return np.linspace(0, len(X) - 1, min(_TRIED_ROWS, len(X))).astype(np.int64).tolist()


def _for_rows(x: Array, q: Array) -> str:
    return f"for x={quoted(x.tolist())} and q={quoted(q.tolist())}"
