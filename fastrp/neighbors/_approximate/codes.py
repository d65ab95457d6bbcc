"""The byte codes that an approximate search ranks rows by, and that its audit shares."""

from __future__ import annotations

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.duplicates import Copies
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._screens.codes.encoding import Encoder
from fastrp.neighbors._screens.codes.planning import even_stops
from fastrp.neighbors._screens.codes.records import ranking_encoding
from fastrp_ext.core.points import Points
from fastrp_ext.search.approximate.lists import Codes
from fastrp_ext.search.codes.quantizer import ERROR, LOWEST_BIAS


class RankedRows:
    """Some rows and their codes, each of which can also serve as a query.

    The exact search needs a score that is never too low, so it counts a row's error in its favour.
    A long row, whose code is shrunk, would then come before every true neighbour. So the codes'
    biases are lowered here, and `bounding_biases` has them as they were.
    """

    def __init__(self, rows: Rows, copies: Copies, stage: int, groups: Array | None = None) -> None:
        """Only the distinct rows of the `copies` will be searched. A stage has `stage` columns."""
        points, metric = rows.points, rows.metric
        if points.norms is not None:  # a row over the ceiling would get the best score of all
            points = Points(points.matrix, points.norms, points.norms.max())
        self.rows = Rows(points, metric, rows.team, copies)
        self.encoding = ranking_encoding(self.rows, even_stops(points.d, stage))
        encoder = Encoder(self.encoding, queries_share_steps=True)
        records, norms = encoder.encode(points, metric.place, rows.team, as_queries=True)
        self.codes, self.outermost = Codes(encoder.quantizer, records, groups), float(norms.max())
        self.bounding_biases = self.codes.biases().copy()
        biases = self.bounding_biases - records[:, ERROR].astype(np.int64) ** 2
        biases[metric.blanks(points).rows] = biases.min()  # which are far from every query
        self.codes.biases()[:] = np.maximum(biases, LOWEST_BIAS)
