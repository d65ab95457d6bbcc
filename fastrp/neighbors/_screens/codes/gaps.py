"""Wide empty gaps in single coordinates, which the codes leave out.

Far-apart groups, such as a stand-in value like -9999 makes, would otherwise share a few codes.
Cutting out a gap lengthens no distance.
"""

import math
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp.neighbors._storage.fields import ANY, Fields, are_starts, array_in, require
from fastrp_ext.core.products import Strips
from fastrp_ext.search.codes.gaps import GapCloser

LEAST_SAMPLE = 1024  # rows; in fewer, chance alone leaves wide gaps
_PROBES, _OTHERS = 16, 240  # sample rows whose distances tell the spacing and the extent
_WIDE_RANGE = 100  # spacings in the extent, under which the codes resolve the rows as they are
_MARGIN = 8  # spacings kept on each side of a gap, for rows that the sample missed
_LEAST_GAP = 4  # margins: a cut removes at least as much as it keeps
_MOST_CUTS = 32  # in a column; more would part single rows, and merge the unsampled ones between


class Gaps(NamedTuple):
    """The intervals of each column that are kept, as `GapCloser` describes them."""

    bounds: Array
    starts: Array
    lengths: Array
    places: Array

    def close(self, X: Array) -> Array:
        """Return rows in float64, with the gaps cut out."""
        points = X.astype(np.float64)
        GapCloser(**self._asdict()).close(points)
        return points

    def drift(self) -> float:
        """Bound how far rounding moves a point in `close`: a place sums a column's lengths."""
        d, additions = len(self.bounds) - 1, np.diff(self.bounds).max() + 4
        return additions * np.finfo(float).eps * self.places.max() * math.sqrt(d)


def find_gaps(sample: Array) -> Gaps | None:
    """Return the gaps in a sample of distinct rows, if any are worth cutting."""
    if len(sample) < LEAST_SAMPLE:
        return None
    spacing, extent = _spacing_and_extent(sample)
    if not 0 < _WIDE_RANGE * spacing < extent:
        return None
    margin, counts, intervals = _MARGIN * spacing / math.sqrt(sample.shape[1]), [0], []
    for column in np.sort(sample.T.astype(np.float64)):
        cuts = np.flatnonzero(np.diff(column) > _LEAST_GAP * margin)
        if len(cuts) > _MOST_CUTS:
            return None
        counts.append(len(cuts) + 1 if len(cuts) else 0)
        if len(cuts):
            starts = np.append(column[0], column[cuts + 1] - margin)
            lengths = np.minimum(column[cuts] + margin - starts[:-1], np.diff(starts))
            intervals.append([starts, np.append(lengths, np.inf), np.append(0, lengths.cumsum())])
    if not intervals:
        return None
    starts, lengths, places = np.concatenate(intervals, axis=1)
    return Gaps(np.cumsum(counts), starts, lengths, places)


def _spacing_and_extent(sample: Array) -> tuple[float, float]:
    """Return a typical row's distances to the nearest and the farthest of some others."""
    some = sample[: _PROBES + _OTHERS].astype(np.float64)
    squared = np.empty((_OTHERS, _PROBES))
    probes = Strips(_PROBES, sample.shape[1], np.float64).put(some[:_PROBES])
    probes.distances(some[_PROBES:], squared)
    nearest, farthest = np.sort(squared.min(axis=0)), np.sort(squared.max(axis=0))
    return math.sqrt(nearest[_PROBES // 2]), math.sqrt(farthest[_PROBES // 2])


def saved_gaps(fields: Fields, d: int) -> Gaps:
    """Return the checked gaps of a saved index with d columns."""
    starts = array_in(fields, "starts", np.float64, ANY)
    gaps = Gaps(
        bounds=array_in(fields, "bounds", np.int64, d + 1),
        starts=starts,
        lengths=array_in(fields, "lengths", np.float64, len(starts)),
        places=array_in(fields, "places", np.float64, len(starts)),
    )
    require(are_starts(gaps.bounds, len(starts)), "bounds")
    return gaps
