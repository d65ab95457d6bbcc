"""A new segment may use an older one's encoding, since planning takes as long as many rows do.

Any encoding keeps a search exact. One that does not suit the rows only makes it slow.
"""

import numpy as np

from fastrp._core.numerics.row_blocks import evenly_spread
from fastrp._core.runtime.team import Team
from fastrp.neighbors._metrics import Metric
from fastrp.neighbors._screens.codes.encoding import Encoder
from fastrp_ext.core.points import Points
from fastrp_ext.search.codes.quantizer import ERROR

_MOST_GROWTH = 4  # times the older rows' number; more rows may repay a better encoding
_COMPARED = 64  # old rows and new ones, which is enough to show a change of scale
_USUAL = 0.9  # the quantile at which they are compared, so that outliers do not count
_MOST_ERROR = 1.5  # times the older rows' rounding error; more would let too many rows through
_LEAST_EXTENT = 0.25  # of the older rows'; smaller rows would leave most of a code's bits unused


def reused_encoder(encoder: Encoder, metric: Metric, old: Points, points: Points) -> Encoder | None:
    """Return the encoder of some `old` rows, if it suits new ones as well as it does those."""
    if points.n > _MOST_GROWTH * old.n:
        return None
    old_error, old_extent = _fit(encoder, old, metric)
    error, extent = _fit(encoder, points, metric)
    is_in_ball = _LEAST_EXTENT * old_extent <= extent <= max(old_extent, 1)
    if not (is_in_ball and error <= _MOST_ERROR * old_error):
        return None
    drift = metric.place(points).drift
    if drift <= metric.place(old.take(slice(0, 1))).drift:  # the encoding allows for that much
        return encoder
    return Encoder(encoder.encoding._replace(drift=encoder.encoding.drift + drift))


def _fit(encoder: Encoder, points: Points, metric: Metric) -> tuple[float, float]:
    """Return the error of rounding, and the norm relative to the ball, that most rows are under."""
    sample = points.take(evenly_spread(points.n, _COMPARED))
    records, relative_norms = encoder.encode(sample, metric.place, Team(1), as_queries=False)
    rank = int(_USUAL * _COMPARED)
    error = np.sort(records[:, ERROR])[rank] if encoder.encoding.steps is not None else 0
    return error, np.sort(relative_norms)[rank]
