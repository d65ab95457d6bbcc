"""Chooses a screen. No choice can change a result, only the time that a search takes."""

from functools import partial

from fastrp.neighbors._screens import costs
from fastrp.neighbors._screens.base import Rows, ScreenBuilder, Workload
from fastrp.neighbors._screens.bits import BitScreen
from fastrp.neighbors._screens.brute_force import BruteForce
from fastrp.neighbors._screens.codes.base import NARROW
from fastrp.neighbors._screens.codes.encoding import Encoder
from fastrp.neighbors._screens.codes.planning import Survey
from fastrp.neighbors._screens.codes.sampling import sample_size
from fastrp.neighbors._screens.codes.tree import CodeTreeScreen
from fastrp.neighbors._screens.float_tree import FloatTreeScreen
from fastrp.neighbors._screens.postings import PostingsScreen
from fastrp.neighbors._screens.scan import LEAST_SCANNED_PAIRS, ScanScreen

_TOO_FEW_TO_SCREEN = 8  # rows or queries: encoding costs about as much as this many comparisons
_FLOAT_TREE_ALWAYS, _WIDEST_FLOAT_TREE = 4, 16  # columns; in between, it is used if codes fail
# A query meets about so many rows of a float tree, twice as many with each dimension, up to a cap.
_ROWS_MET_IN_A_LINE, _MOST_ROWS_MET = 16, 4096
_CACHED_VALUES = 1 << 18  # of a sample; planning from so few costs little, as they stay in cache
_INDEX_PAIR_SHARE = 0.3  # of a scan's multiply-adds, which codes take even if they prune nothing


def choose_screen(rows: Rows, workload: Workload, survey: Survey | None = None) -> ScreenBuilder:
    """Return the builder of the screen that should serve these rows soonest, its build included."""
    n, d, n_queries = rows.points.n, rows.points.d, workload.n_queries
    if rows.points.sparse:
        return PostingsScreen.build
    if rows.metric.counts_bits:
        return BitScreen.build
    is_tiny = min(n_queries, n) <= _TOO_FEW_TO_SCREEN or n_queries * n < LEAST_SCANNED_PAIRS
    if is_tiny or not rows.metric.screens_pay(n, d):
        return BruteForce.build
    survey = survey or Survey(rows, workload)
    if not workload.for_subsets:
        if _suits_float_tree(rows, survey):
            return FloatTreeScreen.build
        if (d > NARROW and scan_is_cheaper(n, d, n_queries)) or survey.floats_resolve_more():
            return ScanScreen.build
    return partial(CodeTreeScreen.build, encoder=Encoder(survey.best_encoding()))


def _suits_float_tree(rows: Rows, survey: Survey) -> bool:
    """Say whether boxes on the rows' own values would do better than any codes."""
    d = rows.points.d
    if not rows.metric.places_alike or d > _WIDEST_FLOAT_TREE:
        return False
    if d <= _FLOAT_TREE_ALWAYS:
        return True
    rows_met = min(_ROWS_MET_IN_A_LINE * 2**d, _MOST_ROWS_MET)
    return survey.share_unresolved * len(rows.copies.distinct) > rows_met


def scan_is_cheaper(n: int, d: int, n_queries: int) -> bool:
    """Say whether the queries are too few to repay an index, though enough to set up a scan."""
    building: float = costs.INDEX_ROW + costs.INDEX_COORDINATE * d
    building += costs.SAMPLED_VALUE * max(sample_size(n, d) * d - _CACHED_VALUES, 0) / n
    scanning = n_queries * (costs.SCAN_PAIR + (1 - _INDEX_PAIR_SHARE) * d)
    return n * n_queries >= LEAST_SCANNED_PAIRS and scanning <= building
