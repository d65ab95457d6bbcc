"""scikit-learn's conventions for arguments and results, in terms of ours."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse

from fastrp._core.arrays import Matrix
from fastrp._core.parallel import default_workers
from fastrp._core.scalars import as_count, as_seed

try:
    from sklearn import get_config
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import check_random_state
except ModuleNotFoundError as error:
    raise ImportError(
        "fastrp's estimators need scikit-learn; run: python -m pip install scikit-learn"
    ) from error

_Method = TypeVar("_Method", bound=Callable[..., Any])


def all_or_nothing(method: _Method) -> _Method:
    """Make a method leave its estimator as it was, if it fails or is interrupted.

    The method runs on a shallow copy, whose attributes then replace the estimator's in one step.
    So it may set and delete attributes, but must not edit their old values in place.
    """

    @wraps(method)
    def on_a_copy(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = object.__new__(type(self))
        draft.__dict__ = dict(vars(self))
        result = method(draft, *args, **kwargs)
        self.__dict__ = vars(draft)
        return self if result is draft else result

    return cast(_Method, on_a_copy)


class Estimator(BaseEstimator):
    """The base of every estimator and transformer. All of them take sparse input."""

    set_params = all_or_nothing(BaseEstimator.set_params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def seed_from(random_state: Any) -> int:
    """Return the seed that an int is. None draws one from NumPy's global `RandomState`."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**64, dtype=np.uint64))
    if isinstance(random_state, np.random.Generator | np.random.SeedSequence):
        return as_seed(random_state)
    return as_count(random_state, "random_state", 0, 2**64 - 1)


def workers_from(n_jobs: int | None) -> int:
    """Return the number of threads: every core for None or -1, all but one for -2, and so on."""
    count = -1 if n_jobs is None else as_count(n_jobs, "n_jobs", -(2**31))
    if count == 0:
        raise ValueError("n_jobs must be positive, or None or -1 for every core, not 0.")
    return count if count > 0 else max(1, default_workers() + 1 + count)


def sparse_result(result: Matrix, given: Any = None) -> Matrix:
    """Return a CSR or CSC array as the class that scikit-learn would return for input `given`."""
    default = "sparray" if isinstance(given, sparse.sparray) else "spmatrix"
    if get_config().get("sparse_interface", default) == "sparray":
        return result
    return sparse.csr_matrix(result) if result.format == "csr" else sparse.csc_matrix(result)
