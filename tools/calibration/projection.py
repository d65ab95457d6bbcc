"""Measures the methods of projection. Those for dense rows share steps, so they are one fit."""

from itertools import product
from unittest import mock

import numpy as np

from fastrp import Projection
from fastrp._core.inputs.arrays import FLOAT32
from fastrp.projection import _costs as costs
from fastrp.projection._methods import METHODS, Method

from .timing import ONE_THREAD, Costs, cost_of, fit, normal_rows, sparse_rows

_ROWS = 384  # a multiple of every tile's height
_MATRICES = [  # which between them suit every method
    {"kind": "sign"},
    {"kind": "srht"},
    {"kind": "sparse", "density": 1 / 3},
    {"kind": "sparse", "density": 1 / 32},
    {"kind": "sparse", "density": 1 / 256},
]


def _steps(method: Method) -> Costs:
    """Return how often a row takes each step. A method's cost is linear in the table's entries."""
    steps = {}
    for name in filter(str.isupper, list(vars(costs))):
        before = method.row_cost()
        with mock.patch.object(costs, name, getattr(costs, name) + 1):
            if count := method.row_cost() - before:
                steps[name] = count
    return steps


def dense_rows() -> Costs:
    calls = []
    for options, d, k in product(_MATRICES, (256, 2048), (1, 4, 32, 256)):
        spec = Projection(d, k, rng=0, **options)._spec
        X, out, variates = normal_rows(_ROWS, d), np.empty((_ROWS, k), FLOAT32), spec.variates()
        for each in METHODS:
            if each.applies(spec, variates):
                method = each(spec, variates, FLOAT32)
                [(_, block)] = method.draw(np.arange(d), ONE_THREAD)
                steps = _steps(method)
                in_table = sum(count * getattr(costs, name) for name, count in steps.items())
                steps["multiply-add"] = method.row_cost() - in_table
                calls.append((cost_of(block.apply, X, out) / _ROWS, steps))
    return fit(calls)


def fetching() -> Costs:
    """With few outputs, an entry's time goes to reaching its column of R."""
    d = 1 << 17
    X = sparse_rows(2000, d, 100)
    return {"FETCH_COLUMN": cost_of(Projection(d, 16, rng=0), X, workers=1) / X.nnz}


MEASUREMENTS = dense_rows, fetching
