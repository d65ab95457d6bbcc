"""The byte codes that the approximate search and its audit share."""

from __future__ import annotations

import math

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._screens.codes.encoding import Encoding
from fastrp.neighbors._screens.codes.planning import byte_steps, even_stops
from fastrp.neighbors._screens.codes.sampling import Sampler
from fastrp_ext.search.approximate.lists import Codes
from fastrp_ext.search.codes.quantizer import ERROR, LOWEST_BIAS

_STAGE = 256  # coordinates, which keep a leaf's stage in the first-level cache
# Times the step that the exact search would take. It can allow for a clipped row's error, but
# here such a row would be ranked wrongly, which loses more neighbours than coarser bytes do.
_HEADROOM = 1.35
_LARGEST_WEIGHT = 2**15 - 1  # the square of a step must fit an int16


def plan_encoding(rows: Rows, indexed: Array) -> Encoding:
    """Fit bytes to the `indexed` rows, with one step for every coordinate.

    They are not rotated, since that would take as long as all the lists that a query meets.
    """
    sampler = Sampler(rows.points, rows.metric, indexed, rows.team)
    stops = even_stops(rows.points.d, _STAGE)
    wanted = _HEADROOM * float(byte_steps(sampler.to_test_on().rows, stops).max())
    step = math.sqrt(min(math.ceil(wanted**2), _LARGEST_WEIGHT))
    steps = np.full(len(stops), step, np.float32)
    return sampler.ball._replace(stops=stops, steps=steps, pair_cost=rows.points.d)


def make_fit_to_rank(codes: Codes, rows: Rows) -> Array:
    """Lower the biases of the rows that their codes flatter, and return the biases as they were.

    The exact search needs a score that is never too low, so it counts a row's error in its favour.
    A long row, whose code is shrunk, would then come before every true neighbour.
    """
    bounding, errors = codes.biases().copy(), codes.records[:, ERROR].astype(np.int64)
    biases = np.maximum(bounding - errors**2, LOWEST_BIAS)
    biases[rows.metric.blanks(rows.points).rows] = biases.min()  # which are far from every query
    codes.biases()[:] = biases
    return bounding
