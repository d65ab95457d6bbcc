"""The exact nearest-neighbour searches of other libraries, and the choice of the fastest."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.harness.race import Contender
from benchmarks.rivals import blas
from benchmarks.rivals.threads import WORKERS

BOTH_CLOCKS = ("alone", "total")

_HEAT_QUERIES = 1000  # enough to hide a call's fixed costs
_TREE_HEAT_QUERIES = 40  # a tree is very slow in many dimensions
_NARROW = 4  # up to this many columns, so few queries would time only the start of its threads
_FEW_PAIRS = 1 << 25  # up to this many, all the distances may be held at once
_CANDIDATES_PER_NEIGHBOR = {64: 12, 128: 5}  # by axes; measured to allow 99.5% recall on Fashion
_QUICK_BUILD_SECONDS = 0.5  # such a build is timed again, as loading its code may be most of that
_CLOSE_HEAT = 2  # a peer within this factor of the best is tried again
_QUICK_HEAT_SECONDS = 2  # so is one this quick, since a single pause can spoil its first try
_MORE_HEATS = 4  # which makes five, as in a race: NumPy's time can nearly double between tries
_FINALIST = 1.15  # the runner-up races too if it is within this factor


class Peer(NamedTuple):
    """`query(build(X), Q, count)` gives the indices of the neighbours, closest first."""

    build: Callable[[np.ndarray], Any]
    query: Callable[[Any, np.ndarray, int], np.ndarray]


def _faiss_peers(unit_rows: bool) -> dict[str, Peer]:
    import faiss

    usual = faiss.cvar.distance_compute_blas_threshold

    def knn(metric: int, threshold: int, X: np.ndarray, Q: np.ndarray, count: int) -> np.ndarray:
        faiss.cvar.distance_compute_blas_threshold = threshold
        try:
            return faiss.knn(Q, X, count, metric)[1]
        finally:
            faiss.cvar.distance_compute_blas_threshold = usual

    def panorama(X: np.ndarray) -> Any:
        d = X.shape[1]
        index = faiss.IndexPreTransform(
            faiss.PCAMatrix(d, d), faiss.IndexFlatL2Panorama(d, min(8, d // 8), 512)
        )
        index.train(X[:: max(1, len(X) // 5000)])
        index.add(X)
        return index

    metrics = {"faiss.knn": faiss.METRIC_L2}
    if unit_rows:
        metrics["faiss.knn, inner product"] = faiss.METRIC_INNER_PRODUCT
    peers = {"faiss Panorama": Peer(panorama, lambda index, Q, count: index.search(Q, count)[1])}
    for name, metric in metrics.items():
        peers[name] = Peer(np.asarray, partial(knn, metric, usual))
        peers[f"{name}, BLAS"] = Peer(np.asarray, partial(knn, metric, 1))
    return peers


def _estimator(kind: Any) -> Peer:
    from sklearn import config_context

    def build(X: np.ndarray) -> Any:
        with config_context(assume_finite=True):
            return kind(algorithm="brute", n_jobs=WORKERS).fit(X)

    def query(model: Any, Q: np.ndarray, count: int) -> np.ndarray:
        with config_context(assume_finite=True):
            return model.kneighbors(Q, count, return_distance=False)

    return Peer(build, query)


def _every_peer(unit_rows: bool) -> dict[str, Peer]:
    from sklearn.neighbors import NearestNeighbors

    def with_halves(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return X, np.full(len(X), 0.5, np.float32) if unit_rows else blas.half_norms(X)

    def handwritten(search: Callable[..., np.ndarray]) -> Peer:
        return Peer(with_halves, lambda built, Q, count: search(*built, Q, count))

    peers = {
        **_faiss_peers(unit_rows),
        "BLAS + Numba": handwritten(blas.nearest_by_blocks),
        "NumPy": handwritten(blas.nearest_at_once),
        "scikit-learn": _estimator(NearestNeighbors),
        "cKDTree": Peer(
            partial(cKDTree, balanced_tree=False),
            lambda tree, Q, count: tree.query(Q, count, workers=WORKERS)[1].reshape(len(Q), -1),
        ),
    }
    if find_spec("sklearnex"):  # x86 only
        import sklearnex.neighbors

        peers["scikit-learn-intelex"] = _estimator(sklearnex.neighbors.NearestNeighbors)
    return peers


def _within(heats: dict[str, Contender], clock: str, factor: float) -> list[str]:
    """Name those within a factor of the best, fastest first."""
    seconds = {name: getattr(heat, clock) for name, heat in heats.items()}
    limit = factor * min(seconds.values())
    return [name for name in sorted(seconds, key=seconds.__getitem__) if seconds[name] <= limit]


class Peers:
    """Every peer's index of X, built once for all the heats on it.

    With `unit_rows`, all three metrics rank alike, so a peer may use whichever is fastest.
    Those `left_out` are not built.
    """

    def __init__(
        self, X: np.ndarray, unit_rows: bool = False, left_out: Collection[str] = ()
    ) -> None:
        every = _every_peer(unit_rows)
        self.X, self._peers = X, {name: every[name] for name in every if name not in left_out}
        self._builds = {
            name: Contender(partial(peer.build, X)) for name, peer in self._peers.items()
        }
        for build in self._builds.values():
            build.go()
            if build.total < _QUICK_BUILD_SECONDS:
                build.go()

    def query(self, name: str, Q: np.ndarray, count: int) -> np.ndarray:
        """Search the named peer's index."""
        return self._peers[name].query(self._builds[name].result, Q, count)

    def _heat(self, name: str, Q: np.ndarray, count: int, scale: float) -> Contender:
        """Time a peer on some of the queries, scaled up to all of them."""
        is_slow_tree = name == "cKDTree" and Q.shape[1] > _NARROW
        some = Q[: _TREE_HEAT_QUERIES if is_slow_tree else _HEAT_QUERIES]
        self.query(name, some[:2], count)  # loads or compiles its code
        heat = Contender(partial(self.query, name, some, count), scale=scale * len(Q) / len(some))
        heat.go()
        heat.total += self._builds[name].total
        return heat

    def fastest(
        self,
        Q: np.ndarray,
        count: int,
        clocks: Sequence[str] = ("total",),
        scale: float = 1,
        is_right: Callable[[np.ndarray], bool] = lambda found: True,
    ) -> dict[str, Contender]:
        """Return the one or two peers that win a heat on each clock, warmed up by it.

        `is_right` judges a peer's neighbours for the first of the queries.
        """
        few = len(Q) * len(self.X) <= _FEW_PAIRS
        names = [name for name in self._peers if name != "NumPy" or few]
        heats = {name: self._heat(name, Q, count, scale) for name in names}
        heats = {name: heat for name, heat in heats.items() if is_right(heat.result)}
        close = {name for clock in clocks for name in _within(heats, clock, _CLOSE_HEAT)}
        quick = {name for name, heat in heats.items() if heat.alone < _QUICK_HEAT_SECONDS}
        for name in close | quick:
            more = [self._heat(name, Q, count, scale) for _ in range(_MORE_HEATS)]
            heats[name] = min(heats[name], *more, key=lambda heat: heat.alone)
        return {
            name: self._finalist(name, Q, count, scale)
            for clock in clocks
            for name in _within(heats, clock, _FINALIST)[:2]
        }

    def _finalist(self, name: str, Q: np.ndarray, count: int, scale: float) -> Contender:
        build, query = self._peers[name]
        return Contender(
            lambda index: query(index, Q, count), partial(build, self.X), scale=scale, warm=True
        )


def ivf(X: np.ndarray, lists: int, axes: int | None = None) -> Any:
    """Build a faiss IVF index, trained on no more points than faiss asks for.

    With `axes`, it searches on that many principal axes and reranks its candidates on all of X.
    """
    import faiss

    recipe = f"PCA{axes},IVF{lists},Flat,RFlat" if axes else f"IVF{lists},Flat"
    index = faiss.index_factory(X.shape[1], recipe)
    index.train(X[:: max(1, len(X) // (40 * lists))])
    index.add(X)
    if axes:
        index.k_factor = _CANDIDATES_PER_NEIGHBOR[axes]
    return index


def ivf_search(index: Any, Q: np.ndarray, count: int, probes: int) -> np.ndarray:
    import faiss

    faiss.extract_index_ivf(index).nprobe = probes
    return index.search(Q, count)[1]


def recall(found: np.ndarray, truth: np.ndarray) -> float:
    """Return the share of the true neighbours that were found."""
    return float((found[:, :, None] == truth[:, None, :]).any(axis=1).mean())
