"""The screen whose codes can also rank rows: one byte a column, row by row."""

import math
from typing import Self

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.runtime.costs import COPY_VALUE, in_seconds
from fastrp._core.scalars import as_real
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._screens.codes.base import CodeScreen
from fastrp.neighbors._screens.codes.encoding import Encoder, Encoding, saved_encoding
from fastrp.neighbors._screens.codes.forecast import unpruned_cost
from fastrp.neighbors._screens.codes.planning import byte_steps
from fastrp.neighbors._screens.codes.sampling import Sampler
from fastrp.neighbors._storage.fields import Fields, array_in, distinct_rows_in
from fastrp_ext.core.points import Points
from fastrp_ext.search.codes.records import SPARE_RECORDS, RecordTree

# Times the step that the exact search would take. It can allow for a clipped row's error, but
# such a row would be ranked wrongly, which loses more neighbours than coarser bytes do.
_HEADROOM = 1.35
_LARGEST_WEIGHT = 2**15 - 1  # the square of a step must fit an int16
_GATHERED = 4096  # records at a time, which stay in the cache


def ranking_encoding(rows: Rows, stops: list[int]) -> Encoding:
    """Fit bytes to the distinct rows, with one step for every coordinate.

    They are not rotated, since that would take as long as all the rows that a query meets.
    """
    sampler = Sampler(rows.points, rows.metric, rows.copies.distinct, rows.team)
    wanted = _HEADROOM * float(byte_steps(sampler.to_test_on().rows, stops).max())
    step = math.sqrt(min(math.ceil(wanted**2), _LARGEST_WEIGHT))
    steps, pair_cost = np.full(len(stops), step, np.float32), unpruned_cost(rows.points.d)
    return sampler.ball._replace(stops=stops, steps=steps, pair_cost=pair_cost)


class RecordScreen(CodeScreen):
    """It skips no code, but any one can be read alone. Record i is that of row `rows[i]`."""

    layout = "code records 1"
    tree: RecordTree

    def __init__(
        self,
        points: Points,
        metric: Metric,
        next_copy: Array | None,
        encoder: Encoder,
        *,
        rows: Array,
        records: Array,
        outermost: float,
    ) -> None:
        super().__init__(points, metric, next_copy, encoder, len(rows))
        self.rows, self.records, self.outermost = rows, records, outermost
        self.tree = RecordTree(encoder.quantizer, rows=rows, records=records, outermost=outermost)

    @classmethod
    def build(cls, rows: Rows) -> Self:
        encoder = Encoder(ranking_encoding(rows, [rows.points.d]))
        records, norms = encoder.encode(rows.points, rows.metric.place, rows.team, as_queries=False)
        return cls.from_records(rows, encoder, records, norms.max())

    @classmethod
    def from_records(cls, rows: Rows, encoder: Encoder, records: Array, outermost: float) -> Self:
        """Take the records of the distinct rows, in the order in which those are listed."""
        points, metric, (order, next_copy) = rows.points, rows.metric, rows.copies
        kept = np.zeros((len(order) + SPARE_RECORDS, encoder.quantizer.words), np.int32)

        def gather(span: slice) -> None:
            kept[span] = records.take(order[span], axis=0)[:, : kept.shape[1]]

        rows.team.split(gather, len(order), in_seconds(kept.size * COPY_VALUE), most=_GATHERED)
        outermost = outermost if metric.places_alike else math.inf  # as for the code tree
        return cls(
            points, metric, next_copy, encoder, rows=order, records=kept, outermost=outermost
        )

    def fields(self) -> Fields:
        arrays = {"rows": self.rows, "records": self.records, "outermost": self.outermost}
        return arrays | {"encoding": self.encoding.fields()}

    @classmethod
    def from_fields(
        cls, fields: Fields, points: Points, metric: Metric, next_copy: Array | None
    ) -> Self:
        encoder = Encoder(saved_encoding(fields["encoding"], points.d))
        rows = distinct_rows_in(fields, points.n, next_copy)
        shape = len(rows) + SPARE_RECORDS, encoder.quantizer.words
        return cls(
            points,
            metric,
            next_copy,
            encoder,
            rows=rows,
            records=array_in(fields, "records", np.int32, *shape),
            outermost=as_real(fields["outermost"], "outermost", 0, math.inf, "[]"),
        )
