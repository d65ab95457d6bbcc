"""The exact nearest-neighbour searches of other libraries, and the choice of the fastest."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

import fastrp
from benchmarks.race import Contender

Peer = tuple[Callable[[np.ndarray], Any], Callable[[Any, np.ndarray, int], np.ndarray]]


def _peers() -> dict[str, Peer]:
    import faiss
    from sklearn.neighbors import NearestNeighbors

    workers = fastrp.info()["workers"]
    usual = faiss.cvar.distance_compute_blas_threshold

    def flat(X: np.ndarray) -> Any:
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return index

    def panorama(X: np.ndarray) -> Any:
        d = X.shape[1]
        index = faiss.IndexPreTransform(
            faiss.PCAMatrix(d, d), faiss.IndexFlatL2Panorama(d, min(8, d // 8), 512)
        )
        index.train(X[:: max(1, len(X) // 5000)])
        index.add(X)
        return index

    def search(threshold: int, index: Any, Q: np.ndarray, count: int) -> np.ndarray:
        faiss.cvar.distance_compute_blas_threshold = threshold
        try:
            return index.search(Q, count)[1]
        finally:
            faiss.cvar.distance_compute_blas_threshold = usual

    def estimator(kind: Any) -> Peer:
        return (
            lambda X: kind(algorithm="brute", n_jobs=workers).fit(X),
            lambda model, Q, count: model.kneighbors(Q, count)[1],
        )

    peers = {
        "faiss flat": (flat, partial(search, usual)),
        "faiss flat, BLAS": (flat, partial(search, 1)),
        "faiss Panorama": (panorama, partial(search, usual)),
        "scikit-learn": estimator(NearestNeighbors),
        "cKDTree": (
            partial(cKDTree, balanced_tree=False),
            lambda tree, Q, count: tree.query(Q, count, workers=workers)[1].reshape(len(Q), -1),
        ),
    }
    if find_spec("sklearnex"):  # x86 only
        import sklearnex.neighbors

        peers["scikit-learn-intelex"] = estimator(sklearnex.neighbors.NearestNeighbors)
    return peers


def _contender(peer: Peer, X: np.ndarray, Q: np.ndarray, count: int, scale: float) -> Contender:
    build, query = peer
    return Contender(lambda index: query(index, Q, count), partial(build, X), scale)


def fastest(X: np.ndarray, Q: np.ndarray, count: int, scale: float = 1) -> dict[str, Contender]:
    """Return the peers that a heat on some of the queries puts within a third of the best."""
    peers, heats = _peers(), {}
    for name, peer in peers.items():
        some = Q[: 40 if name == "cKDTree" else max(1000, len(Q) // 8)]
        heats[name] = heat = _contender(peer, X, some, count, scale * len(Q) / len(some))
        while not heat.rounds or (heat.rounds < 2 and heat.total / heat.scale < 0.1):
            heat.rest()
            heat.go()
    alone, total = (min(getattr(h, clock) for h in heats.values()) for clock in ("alone", "total"))
    return {
        name: _contender(peers[name], X, Q, count, scale)
        for name, heat in heats.items()
        if heat.alone < 1.33 * alone or heat.total < 1.33 * total
    }


def ivf(X: np.ndarray, lists: int) -> Any:
    """Build a faiss IVF index, trained on no more points than faiss asks for."""
    import faiss

    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(X.shape[1]), X.shape[1], lists)
    index.train(X[:: max(1, len(X) // (40 * lists))])
    index.add(X)
    return index


def ivf_search(index: Any, Q: np.ndarray, count: int, probes: int) -> np.ndarray:
    index.nprobe = probes
    return index.search(Q, count)[1]


def recall(found: np.ndarray, truth: np.ndarray) -> float:
    """Return the share of the true neighbours that were found."""
    return float((found[:, :, None] == truth[:, None, :]).any(axis=1).mean())
