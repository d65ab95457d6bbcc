"""Rows G1, G2, C6 and C7: nets, condensing, thousands of classes and farthest-first traversal."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastrp
from benchmarks.rivals import blas, per_class
from benchmarks.rivals.libraries import Peers

BAR = 0.8
CLASSES = pytest.mark.parametrize("n_classes", [20, 200, 2000, "uneven"])


def labelled(n, d, n_classes):
    """Unit normal rows about their classes' centres, which are half as spread out.

    "uneven" is 2,000 classes whose shares fall as 1 / rank.
    """
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, 2001) if n_classes == "uneven" else np.ones(n_classes)
    y = rng.choice(len(shares), n, p=shares / shares.sum())
    centres = rng.standard_normal((len(shares), d), np.float32) / 2
    return centres[y] + rng.standard_normal((n, d), np.float32), y


@CLASSES
def test_C6_class_distances(race, n_classes):
    X, y = labelled(52_000, 64, n_classes)
    X, y, Q = X[2000:], y[2000:], X[:2000]
    found = race(
        lambda: fastrp.class_distances(X, y, Q),
        {"BLAS + Numba": lambda: per_class.class_distances(X, y, Q)},
    )
    assert_allclose(found, race.answer, rtol=1e-4)
    error = np.abs(found / race.answer - 1).max()
    race.report("C6", f"class_distances, {n_classes} classes", BAR, f"its error {error:.0e}")


@CLASSES
@pytest.mark.parametrize(("d", "separation"), [(3, 0.1), (64, 9.0)], ids=["3d", "64d"])
def test_C6_separated_subset(race, d, separation, n_classes):
    X, y = labelled(30_000, d, n_classes)
    rival, name = (per_class.tree_pairs, "cKDTree") if d == 3 else (per_class.blas_pairs, "BLAS")
    kept = race(
        lambda: fastrp.separated_subset(X, y, separation),
        {f"{name} + Numba": lambda: per_class.greedy_subset(rival(X, separation), y)},
    )
    share = (np.isin(np.arange(len(X)), kept) == np.isin(np.arange(len(X)), race.answer)).mean()
    assert share > 0.99  # BLAS rounds in float32, and one other pair changes some later ones
    work = f"separated_subset, d = {d}, {n_classes} classes"
    race.report("C6", work, BAR, f"keeps {len(kept)}; {share:.2%} same")


def test_C7_farthest_first(race, need):
    need("fpsample")
    import fpsample

    X, count = np.random.default_rng(0).random((100_000, 3), np.float32), 50_000
    rivals = {"fpsample, k-d tree": partial(fpsample.bucket_fps_kdtree_sampling, X, count, 0)}
    for height in 7, 9:
        sample = partial(fpsample.bucket_fps_kdline_sampling, X, count, height, 0)
        rivals[f"fpsample, k-d line of height {height}"] = sample
    _, radii = race(lambda: fastrp.farthest_first(X, count), rivals)
    # It starts from a row of its own order, so only the covering radii can be compared.
    ratio = fastrp.nearest(X[race.answer], X).distances.max() / radii[-1]
    assert ratio == pytest.approx(1, abs=0.02)
    race.report("C7", "farthest_first", BAR, f"radius ratio {ratio:.4f}")


def test_G1_gamma_net(race, need, fashion):
    need("faiss", "sklearn")
    X = fashion["X64"]
    members = blas.gamma_net(X, 1400)

    def baseline(peer):
        found = blas.gamma_net(X, 1400)
        peer.off_the_clock()  # assigns the other rows to the same members
        return found

    assigners = Peers(X[members]).fastest(np.delete(X, members, axis=0), 1)
    rivals = {f"Numba net, {name}": partial(baseline, peer) for name, peer in assigners.items()}
    net = race(lambda: fastrp.gamma_net(X, 1400), rivals)
    share = np.isin(net.indices, race.answer).mean()
    assert share > 0.9
    race.report("G1", f"γ-net of {len(net.indices)}", 4, f"{share:.2%} same")


def test_G2_condensing(race, fashion):
    rows = np.isin(fashion["y"], [0, 6])
    X, y = fashion["X64"][rows], fashion["y"][rows]
    kept = race(
        lambda: fastrp.separated_subset(X, y, 2000),
        {"BLAS + Numba matching": lambda: blas.fewest_drops(X[y == 0], X[y == 6], 2000)},
    )
    assert len(X) - len(kept) == pytest.approx(race.answer, abs=2)
    race.report("G2", "condensing", 4, f"drops {len(X) - len(kept)} and {race.answer}")
