"""The approximate libraries, each with the settings that a skilled user would try."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.rivals.threads import WORKERS

_TRAINING_ROWS = 39  # for each centre: the fewest that faiss asks for
_ITERATIONS = 5  # of k-means. The default of 10 or more does not repay itself in one batch
_EARLY, _TO_THE_END = 0.02, 0.001  # values of PyNNDescent's `delta`; the second is its default
_PROBES = [2, 3, 4, 6, 8, 11, 16, 22, 32, 45, 64, 90, 128, 180, 256, 360, 512]


class Index(NamedTuple):
    """`search(build(X), Q, count, effort)` gives indices, and each of the `efforts` finds more."""

    name: str
    build: Callable[[np.ndarray], Any]
    search: Callable[[Any, np.ndarray, int, Any], np.ndarray]
    efforts: Sequence[Any]


def descents(X: np.ndarray, count: int, recall: float) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yield PyNNDescent's graphs of unit rows, from the quickest up. Each row finds itself too.

    A larger `delta` than the default ends the descent sooner, once few neighbours still change.
    """
    from pynndescent import NNDescent

    def descend(rows: np.ndarray, size: int, delta: float) -> np.ndarray:
        options = {"n_neighbors": size, "delta": delta, "random_state": 0, "n_jobs": WORKERS}
        return NNDescent(rows, metric="dot", **options).neighbor_graph[0][:, : count + 1]

    descend(X[:5000], count + 1, _TO_THE_END)  # compiles it
    settings = [(1, _EARLY), (1, _TO_THE_END), (3, _EARLY), (6, _EARLY)]
    if recall >= 0.99:
        settings = [
            (11, _EARLY),
            (15, _EARLY),
            (15, _TO_THE_END),
            (21, _TO_THE_END),
            (30, _TO_THE_END),
        ]
    for extra, delta in settings:
        size = count + extra
        yield f"PyNNDescent; {size} neighbours, delta {delta}", partial(descend, X, size, delta)


def indexes(n: int, d: int) -> list[Index]:
    """Return the indexes to try for one large batch, those with the quickest builds first."""
    lists = 1 << round(np.log2(n) / 2)  # about √n
    recipes = [f"IVF{lists},PQ{d // 2}x4fs,RFlat"]
    if d >= 512:  # images, whose spectrum decays
        recipes += [f"PCA{axes},IVF{lists},Flat,RFlat" for axes in (64, 128)]
    found = [
        Index(
            f"faiss; {recipe}", partial(_faiss, recipe, lists), _search_faiss, _faiss_efforts(lists)
        )
        for recipe in recipes
    ]
    efforts = [10, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320, 448]
    return [
        Index(f"RaBitQ IVF; {lists} lists", partial(_rabitq, lists), _search_rabitq, _PROBES),
        *found,
        Index("SymphonyQG; degree 32", symphony, _search_symphony, efforts),
        Index("PyNNDescent; 30 neighbours", _descent, _search_descent, np.arange(0, 0.45, 0.04)),
    ]


def _training(X: np.ndarray, lists: int) -> np.ndarray:
    return np.ascontiguousarray(X[:: max(1, len(X) // (_TRAINING_ROWS * lists))])


def _faiss_efforts(lists: int) -> list[tuple[int, int]]:
    """Return the lists to probe, and the candidates to rerank for each neighbour."""
    return [(probes, factor) for probes in _PROBES if probes <= lists for factor in (3, 8)]


def _faiss(recipe: str, lists: int, X: np.ndarray) -> Any:
    import faiss

    index = faiss.index_factory(X.shape[1], recipe)
    faiss.extract_index_ivf(index).cp.niter = _ITERATIONS
    index.train(_training(X, lists))
    index.add(X)
    return index


def _search_faiss(index: Any, Q: np.ndarray, count: int, effort: tuple[int, int]) -> np.ndarray:
    import faiss

    faiss.extract_index_ivf(index).nprobe, index.k_factor = effort
    return index.search(Q, count)[1]


def _rabitq(lists: int, X: np.ndarray) -> Any:
    from rabitqlib import IvfIndex

    index = IvfIndex(X.shape[1], lists, nbits=32, seed=0)  # it reranks on the rows themselves
    index.cp.niter = _ITERATIONS
    index.train(_training(X, lists), num_threads=WORKERS)
    index.add(X, num_threads=WORKERS, fast_quantization=True)
    return index


def _search_rabitq(index: Any, Q: np.ndarray, count: int, effort: int) -> np.ndarray:
    return index.search(Q, count, effort, num_threads=WORKERS)[0]


def symphony(X: np.ndarray) -> Any:
    """Return SymphonyQG's index, with the settings that lead the VIBE benchmark."""
    from rabitqlib import SymqgIndex

    index = SymqgIndex(X.shape[1], max_degree=32, ef_construction=200, seed=0)
    index.add(X, num_threads=WORKERS)
    return index


def _search_symphony(index: Any, Q: np.ndarray, count: int, effort: int) -> np.ndarray:
    return index.search(Q, count, effort, num_threads=WORKERS)[0]


def _descent(X: np.ndarray) -> Any:
    from pynndescent import NNDescent

    # The first query prepares the index. That compiles code each time, so it is not charged.
    return NNDescent(X, random_state=0, n_jobs=WORKERS, parallel_batch_queries=True)


def _search_descent(index: Any, Q: np.ndarray, count: int, effort: float) -> np.ndarray:
    return index.query(Q, count, effort)[0]
