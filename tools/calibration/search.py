"""Measures the steps of a search."""

from itertools import product
from typing import Any

import numpy as np

from fastrp import class_distances, nearest
from fastrp._core.inputs.arrays import Matrix
from fastrp._core.runtime.team import checkpoint
from fastrp.neighbors._approximate.finder import Finder
from fastrp.neighbors._approximate.work import ROWS_A_CANDIDATE
from fastrp.neighbors._metrics import EUCLIDEAN
from fastrp.neighbors._metrics.bits import Hamming
from fastrp.neighbors._results.best_so_far import BestSoFar, no_neighbors
from fastrp.neighbors._results.filters import NO_FILTER
from fastrp.neighbors._screens import costs as costs
from fastrp.neighbors._screens.base import Rows, Screen, Workload
from fastrp.neighbors._screens.bits import BitScreen
from fastrp.neighbors._screens.brute_force import BruteForce
from fastrp.neighbors._screens.codes.encoding import Encoder, Encoding
from fastrp.neighbors._screens.codes.planning import Survey
from fastrp.neighbors._screens.codes.rotation import principal_axes
from fastrp.neighbors._screens.codes.sampling import sample_size
from fastrp.neighbors._screens.codes.tree import CodeTreeScreen
from fastrp.neighbors._screens.float_tree import FloatTreeScreen
from fastrp.neighbors._screens.postings import PostingsScreen
from fastrp.neighbors._screens.scan import ScanScreen
from fastrp.neighbors._search.rerank import best_candidates
from fastrp.neighbors._search.searcher import Searcher
from fastrp.nets import _farthest_tree
from fastrp.nets._space import Space
from fastrp_ext.core.points import Points
from fastrp_ext.search.approximate.links import Explorer
from fastrp_ext.search.approximate.lists import Codes, Meeting
from fastrp_ext.search.collect.collectors import sort_matches

from .timing import ONE_THREAD, Costs, cost_of, cost_of_one, fit, normal_rows, sparse_rows

_QUERIES = 128  # enough to share each read of the rows


def _rows(X: Matrix) -> Rows:
    return Rows(Points(X), EUCLIDEAN, ONE_THREAD)


def _query_cost(screen: Screen, Q: Matrix | None = None, n_neighbors: int = 1) -> float:
    queries = normal_rows(_QUERIES, screen.points.d) if Q is None else Q

    def search() -> None:
        best = BestSoFar(*no_neighbors(_QUERIES, n_neighbors))
        Searcher(screen).merge_nearest(queries, best, ONE_THREAD)

    return cost_of(search) / _QUERIES


def _encoding(rows: Rows, n_stages: int, in_bytes: bool, ordered: bool = False) -> Encoding:
    """Return an encoding of the coordinates as they are, in equal stages."""
    planned, d = Survey(rows, Workload()).planner.unturned(ordered, in_bytes), rows.points.d
    steps = None if planned.steps is None else np.repeat(planned.steps.max(), n_stages)
    return planned._replace(stops=list(range(d // n_stages, d + 1, d // n_stages)), steps=steps)


def building() -> Costs:
    def index(X: Matrix, n_queries: int) -> None:
        Searcher.build(_rows(X), Workload(n_queries))

    whole, subsets, n = [], [], 10_000
    for d in 16, 64, 256:
        X, allowed = normal_rows(n, d), np.arange(0, n, 2)
        indexing = cost_of(lambda X=X: CodeTreeScreen.build(_rows(X)))
        whole.append((indexing / n, {"INDEX_ROW": 1, "INDEX_COORDINATE": d}))
        copying = cost_of(X.take, allowed, 0) + cost_of(index, X[allowed], 10_000)
        subsets.append((copying / len(allowed), {"SUBSET_ROW": 1, "SUBSET_VALUE": d}))
    return fit(whole) | fit(subsets)


def planning() -> Costs:
    n, d = 2048, 512
    rows, line = _rows(normal_rows(n, d)), _rows(normal_rows(50_000, 2))
    surveying = cost_of(lambda: Survey(rows, Workload()).best_encoding())
    return {
        "SAMPLED_VALUE": surveying / (sample_size(n, d) * d),
        "FIND_AXES": cost_of(principal_axes, rows.points.matrix, d, ONE_THREAD) / d**3,
        "SORT_INTO_TREE": cost_of(FloatTreeScreen.build, line) / line.points.n,
    }


def encoding() -> Costs:
    calls, n = [], 2048
    for d, n_stages, in_bytes in product((32, 256), (1, 4), (False, True)):
        rows = _rows(normal_rows(n, d))
        encode = Encoder(_encoding(rows, n_stages, in_bytes)).encode
        cost = cost_of(encode, rows.points, EUCLIDEAN.place, ONE_THREAD, as_queries=False)
        steps = {"ENCODE_ROW": 1, "ENCODE_COORDINATE": d, "ENCODE_BYTE_STAGE": in_bytes * n_stages}
        calls.append((cost / n, steps))
    return fit(calls)


def codes() -> Costs:
    calls = []
    for n, d in product((512, 8192), (64, 128)):
        rows = _rows(normal_rows(n, d))
        for n_stages, in_bytes, ordered in product((1, 2), (False, True), (False, True)):
            encoder = Encoder(_encoding(rows, n_stages, in_bytes, ordered))
            steps = {
                "CODE_QUERY": 1,
                "BYTE_QUERY": in_bytes,
                "CODE_BOXES": n * ordered,
                "CODE_STAGE": n * n_stages,
                "BYTE_COORDINATE" if in_bytes else "INT16_COORDINATE": n * d,
            }
            calls.append((_query_cost(CodeTreeScreen.build(rows, encoder)), steps))
    return fit(calls)


def unresolved_pairs() -> Costs:
    """At so small a scale every code is 0, and lets every pair through."""
    calls, n = [], 4096
    for d in 16, 64, 128:
        rows = _rows(normal_rows(n, d))
        screen = CodeTreeScreen.build(rows, Encoder(_encoding(rows, 1, False)._replace(scale=1e-3)))
        calls.append((_query_cost(screen) / n, {"UNRESOLVED_PAIR": 1, "multiply-add": d}))
    return fit(calls)


def rechecks() -> Costs:
    calls, n = [], 20_000
    lists = np.sort(np.random.default_rng(0).integers(n, size=(_QUERIES, 100)))
    for d in 16, 64, 256:
        X, Q = normal_rows(n, d), normal_rows(_QUERIES, d)
        cost = cost_of(best_candidates, X, Q, lists, 1, EUCLIDEAN, ONE_THREAD)
        calls.append((cost / lists.size, {"RECHECK_ROW": 1, "RECHECK_COORDINATE": d}))
    return fit(calls)


def bits() -> Costs:
    calls, n = [], 20_000
    for d in 16, 64, 256:
        X = np.random.default_rng(0).integers(256, size=(n, d), dtype=np.uint8)
        screen = BitScreen(Points(X), Hamming(8 * d))
        calls.append((_query_cost(screen, X[:_QUERIES]) / n, {"BIT_PAIR": 1, "BIT_BYTE": d}))
    return fit(calls)


def without_an_index() -> Costs:
    brute_force, scans, n = [], [], 4096
    for d in 16, 64, 256:
        rows = _rows(normal_rows(n, d))
        steps = {"BRUTE_FORCE_PAIR": n, "BRUTE_FORCE_COORDINATE": n * d}
        brute_force.append((_query_cost(BruteForce.build(rows)), steps))
        for k in 1, 10:
            steps = {"SCAN_PAIR": n, "multiply-add": n * d, "NEIGHBOR_COORDINATE": k * d}
            scans.append((_query_cost(ScanScreen.build(rows), n_neighbors=k), steps))
    return fit(brute_force) | fit(scans)


def float_tree() -> Costs:
    screen = FloatTreeScreen.build(_rows(normal_rows(50_000, 3)))
    return {"FLOAT_TREE_COORDINATE": _query_cost(screen) / 3}


def postings() -> Costs:
    calls = []
    for entries_a_row in 2, 10, 50:
        X = sparse_rows(4000, 1000, entries_a_row)
        Q, lengths = X[:_QUERIES], np.bincount(X.indices)
        steps = {"POSTINGS_QUERY": 1, "POSTING": lengths[Q.indices].sum() / _QUERIES}
        calls.append((_query_cost(PostingsScreen.build(_rows(X)), Q, n_neighbors=2), steps))
    return fit(calls)


def classes() -> Costs:
    def shared_pass(X: Matrix, n_classes: int) -> float:
        labels = np.arange(X.shape[0]) % n_classes
        return cost_of(class_distances, X, labels, X[:m], workers=1) / m

    dense, sparse, alone, n, m = [], [], [], 2048, 512
    for n_classes in 16, 512:
        steps = {"SPARSE_CLASS_PAIR": n, "SPARSE_CLASS_NEAREST": n_classes}
        sparse.append((shared_pass(sparse_rows(n, 1000, 20), n_classes), steps))
        for d in 8, 128:
            steps = {"CLASS_PAIR": n, "CLASS_COORDINATE": n * d}
            steps["CLASS_NEAREST_COORDINATE"] = n_classes * d
            dense.append((shared_pass(normal_rows(n, d), n_classes), steps))
    for d, n_queries in product((8, 64), (128, 2048)):
        cost = cost_of(nearest, normal_rows(256, d), normal_rows(n_queries, d), workers=1)
        steps = {"CLASS_SEARCH_QUERY": n_queries, "CLASS_SEARCH_COORDINATE": n_queries * d}
        alone.append((cost, steps | {"CLASS_SEARCH": 1}))
    return fit(dense) | fit(sparse) | fit(alone)


def farthest_first() -> Costs:
    n = 1 << 15
    space = Space(normal_rows(n, 3), EUCLIDEAN, None, ONE_THREAD)

    def update(n_centres: int) -> tuple[float, Costs]:
        """Time the update for the last of so many centres. It cannot be repeated on one tree."""
        tree, _ = _farthest_tree._build(space, np.full(n, np.inf))
        earlier, added = np.split(np.random.default_rng(0).permutation(n)[:n_centres], [-64])
        _farthest_tree._update(tree, earlier, 0, ONE_THREAD)
        cost = cost_of_one(_farthest_tree._update, tree, added, 0, ONE_THREAD) / len(added)
        return cost, {"FARTHEST_CENTRE": 1, "FARTHEST_LOWERED_KEY": n / n_centres}

    tree, _ = _farthest_tree._build(space, np.full(n, np.inf))
    filling = cost_of(tree.fill, slice(0, tree.n_leaves)) / n
    return fit(map(update, (256, 1024, 8192))) | {"FARTHEST_FILL_ROW": filling}


def sorting_matches() -> Costs:
    keys = normal_rows(1000, 50, np.float64)
    starts, indices = np.arange(0, keys.size + 1, 50), np.arange(keys.size).reshape(keys.shape)
    arguments = indices, keys, starts, indices.flatten(), keys.flatten(), True
    return {"SORT_MATCH": cost_of(sort_matches, *arguments) / keys.size}


def lists_and_links() -> Costs:
    n, rng, calls = 20_000, np.random.default_rng(0), []
    for d in 32, 256:
        rows = _rows(normal_rows(n, d))
        building = cost_of(Finder, rows, NO_FILTER, 10, False, rng)
        calls.append((building / n, {"LIST_ROW": 1, "LIST_COORDINATE": d}))
        finder = Finder(rows, NO_FILTER, 10, True, rng)
        codes, order = finder.codes, finder.order_of_rows()
        finder.graph = finder.link(codes, finder.begin_graph(codes), None)

        def follow_links(
            codes: Codes = codes, graph: Any = finder.graph, order: Any = order
        ) -> None:
            candidates = graph.candidates.take(np.arange(n))
            Explorer(codes, graph.links, codes, candidates, 8, checkpoint).run(order)

        following = cost_of(follow_links) / (n * 8 * ROWS_A_CANDIDATE)
        calls.append((following, {"LINKED_ROW": 1, "LINKED_COORDINATE": d}))

    candidates = finder.begin(codes)

    def visit_a_list_of_one_row() -> None:
        meeting = Meeting(codes, codes, candidates, checkpoint)
        meeting.run(order, np.array([0, 1]), order, np.array([0, n]), slice(0, n))

    return fit(calls) | {"LIST_VISIT": cost_of(visit_a_list_of_one_row) / n}


MEASUREMENTS = (
    building,
    planning,
    encoding,
    codes,
    unresolved_pairs,
    rechecks,
    bits,
    without_an_index,
    float_tree,
    postings,
    classes,
    farthest_first,
    lists_and_links,
    sorting_matches,
)
