"""Builds the links of a segment.

Each row links to some near rows that lie in different directions, and back to those that chose it.
A random part of the rows is then linked among themselves in the same way, and so on. Those longer
links lead a walk from the entry to any region, and into clusters that no outside row has chosen.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from fastrp._core.inputs.arrays import Array
from fastrp._core.numerics.duplicates import Copies
from fastrp._core.runtime.costs import COPY_VALUE, in_seconds
from fastrp._core.runtime.team import checkpoint
from fastrp.neighbors._approximate import work
from fastrp.neighbors._approximate.finder import Finder
from fastrp.neighbors._approximate.ladder import PILOT_QUERIES
from fastrp.neighbors._approximate.lists import all_of, by_list
from fastrp.neighbors._results.filters import NO_FILTER
from fastrp.neighbors._screens.base import Rows
from fastrp.neighbors._screens.codes.encoding import Encoder
from fastrp.neighbors._screens.codes.records import RecordScreen
from fastrp.neighbors._serving.links import Links
from fastrp_ext.search.approximate.links import Explorer
from fastrp_ext.search.approximate.lists import Codes
from fastrp_ext.search.approximate.pruning import Pruner

_THINNING = 16  # rows of a layer for each of the next; with fewer, walks meet more nodes
_MORE_LISTS = 8  # that a row meets on average beyond its first; more no longer shorten a walk
# The share of those lists' neighbours that should be in the groups that a row tries. A graph at a
# recall needs more, which here would add a tenth to the build and hardly shorten a walk.
_KEPT = 0.8
_NEIGHBORS = 39  # that a row's links are chosen from; with the finder's spare ones they make 48
_BREADTH = 16  # of those whose own candidates a row tries as well
_MOST_CANDIDATES = 96  # of a row that more rows have chosen than it has room for
_MOST_LINKS = 36  # in one layer, so that all the layers stay under 200 bytes a row
# A link covers the candidates that are nearer to its end by this factor in squared distance. With
# 1, a walk meets a few nodes less but takes many more steps.
_COVER = 1.1
_SCORES_A_ROW = 400  # that choosing its links takes
_ROW_BYTES = 1100  # of candidates, tables and lists, besides two copies of a row's code


def linking_bytes(d: int) -> int:
    """Return the memory that `link` takes for each row of d columns."""
    return 2 * d + _ROW_BYTES


def link(rows: Rows, held_out: Array, rng: np.random.Generator) -> Links:
    """Return the links of some dense rows, with the screen whose codes a walk reads.

    The other rows are linked as if those that `held_out` flags were absent, as they will be in turn
    when they stand in for queries.
    """
    points, metric, team = rows.points, rows.metric, rows.team
    finder, graph = _layer(rows, held_out, rng)
    order = finder.lists.members.astype(np.int64)
    finder.codes.biases()[:] = finder.bounding_biases
    screen = RecordScreen.from_records(
        Rows(finder.rows.points, metric, team, Copies(order, rows.copies.next_copy)),
        Encoder(finder.encoding),
        finder.codes.records,
        finder.outermost,
    )
    nodes, above = np.arange(len(order)), sparse.csr_array(graph.shape, dtype=bool)
    while len(nodes) > _THINNING:
        nodes = rng.choice(nodes, len(nodes) // _THINNING + 1, replace=False)
        all_distinct = Copies(np.arange(len(nodes)), None)
        some = Rows(points.take(order[nodes]), metric, team, all_distinct)
        finder, layer = _layer(some, held_out[order[nodes]], rng)
        nodes, pairs = nodes[finder.lists.members], layer.tocoo()
        above += sparse.csr_array((pairs.data, (nodes[pairs.row], nodes[pairs.col])), graph.shape)
    graph += above
    starts, targets = graph.indptr.astype(np.int64), graph.indices.astype(np.int32)
    return Links(screen, starts, targets, entry=int(nodes[0]))


def _layer(
    rows: Rows, held_out: Array, rng: np.random.Generator
) -> tuple[Finder, sparse.csr_array]:
    """Return a finder of the rows, and their links. Node i is the ith member of its lists."""
    finder = Finder(rows, NO_FILTER, _NEIGHBORS, True, rng, stage=rows.points.d)
    codes, order, team = finder.codes, finder.lists.members, rows.team
    pilot = Codes(codes.quantizer, codes.records[rng.choice(order, PILOT_QUERIES)])
    reaches = finder.sifter.reaches(pilot, finder.begin(pilot), np.array([_MORE_LISTS]), _KEPT)
    reach = reaches[0][0] if reaches else None
    links, candidates = finder.link(codes, finder.begin_graph(codes), reach)
    table = np.full((len(codes), _MOST_LINKS), -1, np.int32)
    pruner = partial(Pruner, codes, table, held_out, _COVER, _MOST_CANDIDATES)

    def link_forward(span: slice) -> None:
        Explorer(codes, links, codes, candidates, _BREADTH, checkpoint).run(order[span])
        pruner().link_forward(candidates, order[span])

    def link_back(span: slice) -> None:
        pruner().link_back(sources, starts, order[span])

    seconds = in_seconds(len(order) * _SCORES_A_ROW * work.pair(codes.d))
    team.split(link_forward, len(order), 2 * seconds)
    sources, starts = by_list(table, all_of(codes), len(codes))
    team.split(link_back, len(order), seconds)
    return finder, _in_order(table, order, rows)


def _in_order(table: Array, order: Array, rows: Rows) -> sparse.csr_array:
    """Return a table's links between nodes, of which the ith stands for row order[i]."""
    nodes = np.empty(len(table), np.int32)
    nodes[order] = np.arange(len(order))

    def renumbered(span: slice) -> tuple[Array, Array]:
        some = table.take(order[span], axis=0)
        return nodes.take(some[some >= 0]), np.count_nonzero(some >= 0, axis=1)

    parts = rows.team.split(renumbered, len(order), in_seconds(table.size * COPY_VALUE))
    targets, degrees = map(np.concatenate, zip(*parts, strict=True))
    starts = np.append(0, degrees.cumsum())
    return sparse.csr_array((np.ones(len(targets), bool), targets, starts), (len(order),) * 2)
