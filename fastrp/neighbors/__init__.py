"""Nearest neighbours: exact, or at a promised recall.

By default rows are ranked by the float64 sum of squared differences, taken in column order, and
then by index. Fast arithmetic only rules rows out, under a proven bound on its rounding.

This file has the public searches. Each of these imports only those below it:

_classes       `class_distances` and `nn_margin`
_arguments     the checks of their arguments
_index/        what a `NeighborIndex` holds, and how it is searched and stored
_serving/      the links of a tuned index, and their audit
_approximate/  graphs and batches at a promised recall
_search/       searches of a fixed set of rows
_screens/      the structures that let a search skip rows
_results/      filters, and each query's best rows so far
_metrics/      the distances
_storage/      files, and checks of stored fields
"""

from __future__ import annotations

import os
import threading
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastrp._core.estimate import Estimate
from fastrp._core.inputs.arrays import Array, Matrix, as_matrix, unwrapped
from fastrp._core.inputs.bit_rows import as_bits
from fastrp._core.inputs.column_names import check_column_names, column_names
from fastrp._core.messages import quoted
from fastrp._core.runtime.memory import check_room
from fastrp._core.runtime.team import Team
from fastrp._core.scalars import Rng, as_count, as_real, as_seed
from fastrp.neighbors._approximate import nearest_at_recall
from fastrp.neighbors._arguments import (
    NEIGHBOR_BYTES,
    as_candidates,
    as_choice_of_ids,
    as_filter,
    as_point_rows,
    as_query_set,
    as_recall,
    as_recall_and_seed,
    as_references,
    as_tuning,
    check_names,
    neighbor_count,
    read_points,
    searched_space,
    with_checked_rows,
)
from fastrp.neighbors._classes import class_distances, nn_margin
from fastrp.neighbors._index.at_recall import nearest_at_recall_in
from fastrp.neighbors._index.index_file import load_contents, save_contents
from fastrp.neighbors._index.pickling import from_state, to_state
from fastrp.neighbors._index.radius import RadiusSearch
from fastrp.neighbors._index.retuning import kept_tuned, tuned
from fastrp.neighbors._index.rows import rows_with_ids
from fastrp.neighbors._index.segments import IndexContents
from fastrp.neighbors._index.single_query import SingleQuerySearch
from fastrp.neighbors._metrics import Distance, Metric, as_metric
from fastrp.neighbors._search.rerank import best_candidates, check_candidates
from fastrp.neighbors._search.searcher import Searcher
from fastrp.neighbors._storage.replacement import FilePath, as_path
from fastrp.projection import Projection
from fastrp_ext.numba_hook import numba_type

__all__ = ["NeighborIndex", "Neighbors", "class_distances", "nearest", "nn_margin", "rerank"]

_FILTER_BYTES = 9  # for each row: its flag, and its group or its place among the allowed rows
_RADIUS_ROOM = 3  # neighbours that take as much memory as a radius query's counts and offsets


class _Pair(NamedTuple):
    distances: Array
    indices: Array


class Neighbors(_Pair):
    """The result of a search: a named tuple of two arrays, with the closest neighbour first.

    Where a filter leaves too few rows, the rest are -1 at distance infinity.

    Attributes
    ----------
    distances : float64 array of shape (m, n_neighbors)
    indices : int64 array of shape (m, n_neighbors)
        Rows of X, or the ids of an index's rows.
    recall : Estimate, or None
        What the audit measured, if the search was approximate: one trial for each sampled query.
        It is not a part of the tuple.
    """

    recall: Estimate | None = None


class NeighborIndex:
    """An index for nearest-neighbour and radius searches. Threads may share it.

    It copies X, and keeps 8- and 16-bit values as they are. How it rules rows out is decided from
    a sample, and never changes a result. Searches are exact unless they ask for a `recall`.

    A row's id is its place in the order of arrival, and is never reused. After any `add` and
    `remove`, answers are those of a fresh index on the living rows. A search that runs during a
    change sees the index as it was before or after it.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n, d)
        It may have no rows.
    metric : {"euclidean", "cosine", "inner_product", "manhattan", "hamming", "jaccard"}
        Or a function. The last two names are SciPy's, and take `Bits` or rows of 0 and 1.
        The cosine distance is 1 - cos; a zero row is at distance 1 from every row.
        Under "inner_product" the distance is -x·q, so the largest products come first.
        A function(x, q) of two dense float64 rows is compiled by Numba, and must return a finite
        number.
    workers : int, default: every core available to the process
    progress : bool

    Examples
    --------
    >>> index = NeighborIndex([[0, 0], [3, 4], [3, 0]])
    >>> index.query([[3, 1]], n_neighbors=2)
    Neighbors(distances=array([[1., 3.]]), indices=array([[2, 1]]))
    """

    _numba_type_ = property(numba_type)

    def __init__(
        self,
        X: Matrix,
        *,
        metric: str | Distance = "euclidean",
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        team, names = Team(workers, progress), column_names(X)
        chosen, X = as_metric(metric).read(X, "X")
        X = as_matrix(X, "X")
        empty = IndexContents(chosen, X.shape[1], column_names=names)
        self._hold(with_checked_rows(empty, X, names, team) if X.shape[0] else empty)

    def _hold(self, contents: IndexContents) -> None:
        """Set the first contents. A search reads `_single_query` once, and a change replaces it."""
        self._single_query = SingleQuerySearch(contents)
        self._locks: dict[int, threading.Lock] = {}

    def _change(self, contents: IndexContents, team: Team) -> None:
        """Replace the contents, unless a mapped file that they came from has changed."""
        contents.check_file(team)
        self._single_query = SingleQuerySearch(contents)

    @property
    def _contents(self) -> IndexContents:
        return self._single_query.contents

    def _lock(self) -> threading.Lock:
        """Return the lock for changes. Each process has its own, as a fork may inherit one held."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    @property
    def _searcher(self) -> Searcher:
        """The searcher of the only segment, which is all that an index has until it changes."""
        (segment,) = self._contents.segments
        return segment.searcher

    def _as_fitted(self, n: int) -> Self:
        """Return a learner's `index_`, if it still holds just the n rows that it was fitted on."""
        contents = self._contents
        if not contents.n_ids == contents.n_living == n:
            raise ValueError(
                "index_ has gained or lost rows since the learner was fitted; fit it again, "
                "and add to or remove from copy.copy(index_) instead."
            )
        return self

    def __len__(self) -> int:
        return self._contents.n_living

    @property
    def shape(self) -> tuple[int, int]:
        """The number of living rows, and of columns."""
        return len(self), self._contents.n_columns

    @property
    def metric(self) -> str | Distance:
        """The metric's name, or the function."""
        return self._contents.metric.given

    @property
    def ids(self) -> Array:
        """The ids of the living rows, ascending, as a new int64 array."""
        self._contents.check_file(Team())
        return self._contents.living_ids()

    def rows(self, ids: ArrayLike) -> Matrix:
        """Return a copy of the rows with these ids, or of those that a mask over the ids flags.

        They have the values that were given, in the form and type in which the index keeps them.
        Bits come as `Bits`. A single id gives a 1-D row.

        Examples
        --------
        >>> NeighborIndex([[0.5], [5.0], [2.0]]).rows([2, 0])
        array([[2. ],
               [0.5]])
        """
        contents, team = self._contents, Team()
        contents.check_file(team)
        found = rows_with_ids(contents, _listed_ids(contents, ids, may_repeat=True))
        contents.check_file(team)
        return contents.metric.as_given(found.reshape(-1) if np.ndim(ids) == 0 else found)

    def add(self, X: Matrix, *, workers: int | None = None, progress: bool = False) -> Array:
        """Copy the rows of X into the index, and return their ids. A 1-D X is one row.

        They are stored dense or sparse as the index's rows are. Now and then earlier rows are
        indexed again with them, each O(log n) times in all. After an error nothing has changed.

        Examples
        --------
        >>> index = NeighborIndex([[0], [5]])
        >>> index.add([[2], [9]])
        array([2, 3])
        """
        team, d, names = Team(workers, progress), self._contents.d, column_names(X)
        X = as_matrix(as_point_rows(self._contents.metric.read(X, "X")[1], "X", d)[0], "X")
        if X.shape[1] != d:
            raise ValueError(
                f"X has {X.shape[1]} columns but the index has {d}; "
                "if its rows were projected, apply the same projection to X."
            )
        with self._lock():
            before = self._contents
            after = with_checked_rows(before, X, names, team) if X.shape[0] else before
            self._change(kept_tuned(before, after, team), team)
        return np.arange(before.n_ids, after.n_ids)

    def remove(self, ids: ArrayLike, *, workers: int | None = None, progress: bool = False) -> None:
        """Remove the rows with these ids, or those that a boolean mask over the ids flags.

        Listing an id that is not in the index is an error, after which nothing has changed. Now and
        then the rows that are left are indexed again, which frees the memory of the others.

        Examples
        --------
        >>> index = NeighborIndex([[0], [5], [2]])
        >>> index.remove([1])
        >>> index.ids
        array([0, 2])
        """
        team = Team(workers, progress)
        with self._lock():
            before = self._contents
            before.check_file(team)
            chosen = np.unique(_listed_ids(before, ids))
            with team.bar("Removing", len(chosen)) as advance:
                after = kept_tuned(before, before.without(chosen, team), team)
                advance(len(chosen))
            self._change(after, team)

    def tune(
        self,
        recall: float,
        n_neighbors: int,
        Q: Matrix | None = None,
        *,
        rng: Rng = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Estimate:
        """Link the rows, so that even one query at a time is quick at this `recall`.

        With probability 0.99, `query(recall=)` then has at least that mean recall for queries that
        are drawn like Q, for up to `n_neighbors`, under any filter and after any change. Where
        links cannot prove it, or would be slower, those queries are exact. It replaces any earlier
        tuning. After an error nothing has changed.

        Parameters
        ----------
        recall : float in (0, 1]
        n_neighbors : int
        Q : array_like or sparse matrix of shape (m, d), optional
            Independent queries like those to come: about 50 / (1 - recall) of them. They are never
            stored. By default the index's own rows stand in, each searched as if it and any near
            copies of it were absent.
        rng : int, Generator or None
        workers : int, default: every core available to the process
        progress : bool

        Returns
        -------
        Estimate
            The recall that was measured, with one trial for each query; 1 if searches are exact.

        Examples
        --------
        >>> index = NeighborIndex([[0], [5], [2]])
        >>> index.tune(0.99, 2).value
        1.0
        >>> index.query([4], 2, recall=0.99).indices
        array([1, 2])
        """
        team = Team(workers, progress)
        with self._lock():
            before = self._contents
            before.check_file(team)
            tuning = as_tuning(before, recall, n_neighbors, Q, rng, team)
            with team.bar("Tuning", before.n_living) as advance:
                after = tuned(before, tuning, team, advance)
            self._change(after, team)
        effort = after.tuning and after.tuning.effort(tuning.n_neighbors, is_filtered=False)
        return effort.recall if effort else Estimate([1], limits=(1, 1))

    def query(
        self,
        Q: Matrix | None = None,
        n_neighbors: int = 1,
        *,
        recall: float | None = None,
        rng: Rng = None,
        where: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> Neighbors:
        """Find the ids of the rows closest to each row of Q. Ties go to the lower id.

        With `Q=None`, each of `ids` is searched against all the other rows. A 1-D Q is one query,
        and gives 1-D results. The filters are those of `nearest`; a mask or `groups` has a value
        for every id ever given out.

        With a `recall`, a large batch or `Q=None` is audited as in `nearest`, and `rng` seeds that.
        A smaller one needs a `tune` that covers it, and has the recall that was proven there.
        """
        team, single = Team(workers, progress), self._single_query
        contents = single.contents
        n_neighbors = neighbor_count(n_neighbors, contents.n_living, Q is None)
        recall = as_recall(recall)
        is_filtered = where is not None or groups is not None or query_groups is not None
        if Q is not None and not is_filtered and not progress:
            check_column_names(column_names(Q), contents.column_names, "Q", "the index")
            Q = as_bits(Q, "Q") if contents.metric.counts_bits else unwrapped(Q, "Q")
            if result := single.nearest(contents.metric.read(Q, "Q")[1], n_neighbors, recall):
                found = Neighbors(*result)
                if recall < 1 and (effort := single.effort(n_neighbors)):
                    found.recall = effort.recall
                return found
        query_set, is_single = as_query_set(
            contents, Q, n_neighbors, where, groups, query_groups, team
        )
        seed = 0 if recall == 1 and rng is None else as_seed(rng)
        answer = nearest_at_recall_in(contents, query_set, n_neighbors, recall, seed, team)
        contents.check_file(team)
        return _neighbors(*answer, contents.metric, is_single)

    def query_radius(
        self,
        Q: Matrix | None,
        radius: float,
        *,
        inclusive: bool = False,
        sort: bool = False,
        where: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        query_groups: ArrayLike | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> sparse.csr_array:
        """Return every distance under `radius`, as a CSR array with a column for every id.

        A distance of 0 is a stored entry, and the array's indices are int32 where they fit. Q and
        the filters are as in `query`.

        Parameters
        ----------
        inclusive : bool
            Also return the distances that equal `radius`. Radius 0 then finds duplicates.
        sort : bool
            Store each row's entries closest first, and not in order of id.

        Examples
        --------
        >>> NeighborIndex([[7], [1], [7]]).query_radius([7], 0, inclusive=True).indices
        array([0, 2], dtype=int32)
        """
        team, contents = Team(workers, progress), self._contents
        radius = as_real(radius, "radius", contents.metric.least_distance, np.inf, "[]")
        query_set, is_single = as_query_set(
            contents, Q, _RADIUS_ROOM, where, groups, query_groups, team
        )
        graph = RadiusSearch(contents, query_set, radius, inclusive, team).graph(by_distance=sort)
        contents.check_file(team)
        if is_single:
            return sparse.csr_array((graph.data, graph.indices, graph.indptr), graph.shape[1:])
        return graph

    def save(self, path: FilePath, *, workers: int | None = None, progress: bool = False) -> None:
        """Write the index to a file that `load` opens on any CPU, without building it again.

        The file is replaced in one step, so a save that fails leaves the old one whole. It may be
        the file that this index, or another process, has loaded. A tuning is kept. Nothing of a
        removed row is written, so the rows that were indexed with one are indexed again. An index
        whose metric is a function can only be pickled. No suffix is added to `path`.
        """
        save_contents(self._contents, as_path(path), Team(workers, progress))

    @classmethod
    def load(
        cls,
        path: FilePath,
        *,
        mmap: bool = False,
        workers: int | None = None,
        progress: bool = False,
    ) -> Self:
        """Open an index that `save` wrote. It can be changed; the file is never written to.

        No pickle is run. All of the file is checked, and one that is truncated, damaged or newer
        gets a ValueError.

        Parameters
        ----------
        path : str or path-like
        mmap : bool
            Map the file instead of reading it into memory, so that it may exceed memory and
            processes share it. It may then be deleted or saved over. Once it is overwritten in
            place, the index refuses to work.
        workers : int, default: every core available to the process
        progress : bool

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     NeighborIndex([[0], [5]]).save(f"{folder}/index.npz")
        ...     NeighborIndex.load(f"{folder}/index.npz").query([4])
        Neighbors(distances=array([1.]), indices=array([1]))
        """
        index = cls.__new__(cls)
        index._hold(load_contents(as_path(path), bool(mmap), Team(workers, progress)))
        return index

    def __copy__(self) -> NeighborIndex:
        twin = type(self).__new__(type(self))
        twin._hold(self._contents)
        return twin

    def __repr__(self) -> str:
        (n, d), name = self.shape, self._contents.metric.name
        return f"<NeighborIndex of {n} points in {d} dimensions, {name}>"

    def __getstate__(self) -> dict[str, Any]:
        return to_state(self._contents)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._hold(from_state(state))


def _listed_ids(contents: IndexContents, ids: ArrayLike, may_repeat: bool = False) -> Array:
    """Return the ids that a user lists, or the living ones that a mask flags."""
    chosen = as_choice_of_ids(
        ids, "ids", contents.n_ids, contents.n_living, may_have_grown=True, may_repeat=may_repeat
    )
    if chosen.dtype != bool:
        return chosen
    living = contents.living_ids()
    return living[chosen[living]]


def _neighbors(
    keys: Array, indices: Array, measured: Estimate | None, metric: Metric, is_single: bool
) -> Neighbors:
    distances = metric.to_distances(keys)
    found = Neighbors(distances[0], indices[0]) if is_single else Neighbors(distances, indices)
    if measured is not None:
        found.recall = measured
    return found


def nearest(
    X: Matrix,
    Q: Matrix | None = None,
    n_neighbors: int = 1,
    *,
    recall: float | None = None,
    rng: Rng = None,
    metric: str | Distance = "euclidean",
    projection: Projection | None = None,
    n_candidates: int | None = None,
    where: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    query_groups: ArrayLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Neighbors:
    """Find the rows of X closest to each query, exactly or at a `recall` that is proven.

    The exact search sends ties to the lower index. It takes at most O(m n d) time, and far less on
    data with a decaying spectrum. It indexes X a piece at a time, so X may be a memory map larger
    than memory.

    Parameters
    ----------
    X, Q : array_like or sparse matrices of shapes (n, d) and (m, d)
        With `Q=None`, each row of X is searched against all the other rows. A 1-D Q is one query,
        and gives 1-D results.
    n_neighbors : int, from 1 to n
    recall : float in (0, 1], optional
        The least share of the rows returned that are no farther than their query's true last
        neighbour, over all the queries. An audit of a sample proves it with probability 0.99,
        whatever the data. Distances are exact, and so is the search where that is quicker.
    rng : int, Generator or None
        Seeds a search at a recall. With a seed, the result is the same on any number of threads.
    metric : str, or a function
        See `NeighborIndex`.
    projection : Projection, optional
        Search among `projection(X)` for `projection(Q)`.
    n_candidates : int, optional
        Take this many neighbours in the projected space, and rerank them in the original one.
        The distances are then those among X and Q, but a true neighbour may be missed.
    where : boolean mask of shape (n,), or a list of rows, optional
        Find only these rows. Where too few qualify, the rest are -1 at distance infinity.
    groups, query_groups : labels of shapes (n,) and (m,), optional
        A query never finds a row of its own group. With `Q=None`, `groups` serves both sides.
    workers : int, default: every core available to the process
    progress : bool

    Returns
    -------
    distances, indices : `Neighbors`, two arrays of shape (m, n_neighbors), closest first
        Its `recall` is what the audit measured, or None if the search was exact.

    Examples
    --------
    >>> nearest([[0, 0], [3, 4]], [[3, 0]], n_neighbors=2)
    Neighbors(distances=array([[3., 4.]]), indices=array([[0, 1]]))
    """
    team = Team(workers, progress)
    check_names(X, Q, where=where, groups=groups, query_groups=query_groups)
    shared = n_candidates is None  # reranking follows the indices of all of X and Q at once
    chosen, X, Q = read_points(as_metric(metric), X, Q)
    X = as_references(X, shared=shared)
    wanted = n_neighbors = neighbor_count(n_neighbors, X.shape[0], Q is None)
    recall, seed = as_recall_and_seed(recall, rng)
    if n_candidates is not None:
        if recall < 1:
            raise ValueError(
                f"recall={recall:g} cannot be promised with n_candidates=, which may miss any "
                "neighbour; drop projection= and n_candidates= to search X at that recall."
            )
        if projection is None:
            raise ValueError(
                f"n_candidates={quoted(n_candidates)} needs projection=; pass or drop both."
            )
        wanted = min(as_count(n_candidates, "n_candidates", n_neighbors), X.shape[0] - (Q is None))
    is_single = False
    if Q is not None:
        Q, is_single = as_point_rows(Q, "Q", X.shape[1])
        Q = as_matrix(Q, "Q", shared=shared)
    if where is not None or groups is not None:
        check_room(X, "X", _FILTER_BYTES, "search it in parts")
    filter = as_filter(where, groups, query_groups, X.shape[0], None if Q is None else Q.shape[0])
    way_out = "ask for fewer neighbours, or pass fewer queries at a time"
    query_set, name = (X, "X") if Q is None else (Q, "Q")
    check_room(query_set, name, NEIGHBOR_BYTES * wanted, way_out)
    references, queries = searched_space(X, Q, projection, chosen, team, check_references=False)
    keys, indices, measured = nearest_at_recall(
        references,
        None if Q is None else queries,
        wanted,
        chosen,
        team,
        recall=recall,
        seed=seed,
        checked=projection is not None,
        filter=filter,
    )
    if n_candidates is not None:
        chosen.check_underflow(X, "X", team)
        indices.sort(axis=1)
        keys, indices = best_candidates(X, query_set, indices, n_neighbors, chosen, team)
    return _neighbors(keys, indices, measured, chosen, is_single)


def rerank(
    X: Matrix,
    Q: Matrix,
    candidates: ArrayLike,
    n_neighbors: int = 1,
    *,
    metric: str | Distance = "euclidean",
    workers: int | None = None,
    progress: bool = False,
) -> Neighbors:
    """Find the best of each query's candidate rows of X, exactly as `nearest` ranks them.

    `candidates` is an integer array of shape (m, c), such as an approximate search gives. Repeats
    count once, and -1 stands for no candidate. Takes O(m c d) time. Of a large dense X it reads
    only those rows, so X may be a memory map larger than memory.

    Examples
    --------
    >>> rerank([[0], [1], [5]], [[0]], [[2, 1]])
    Neighbors(distances=array([[1.]]), indices=array([[1]]))
    """
    team = Team(workers, progress)
    check_names(X, Q, candidates=candidates)
    chosen, X, Q = read_points(as_metric(metric), X, Q)
    X, Q = as_references(X), as_matrix(Q, "Q")
    n_neighbors = neighbor_count(n_neighbors, X.shape[0], False)
    check_room(Q, "Q", NEIGHBOR_BYTES * n_neighbors, "pass fewer queries at a time")
    X, Q = searched_space(X, Q, None, chosen, team, check_references=False)
    lists = as_candidates(candidates, Q.shape[0], X.shape[0], n_neighbors)
    check_candidates(X, lists, chosen, team)
    keys, indices = best_candidates(X, Q, lists, n_neighbors, chosen, team)
    return Neighbors(chosen.to_distances(keys), indices)
