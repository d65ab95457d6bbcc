"""`R.signs`, and the law of the Hamming distance between two sketches."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from support import oracles

from fastrp import Projection, flip_probability, nearest
from fastrp.projection import _signs

X = np.random.default_rng(0).standard_normal((300, 70)) * (np.arange(70) % 3 > 0)
X[5] = 0


@pytest.mark.filterwarnings("ignore:About .* of the rows were projected to zero")
@pytest.mark.parametrize("options", oracles.KINDS.values(), ids=oracles.KINDS)
@pytest.mark.parametrize("k", [1, 64, 77])
def test_they_are_those_of_the_projection_for_any_input(isa, k, options, tmp_path, monkeypatch):
    monkeypatch.setattr(_signs, "_DENSE_BYTES", 4000)
    monkeypatch.setattr(_signs, "_SPARSE_BYTES", 9000)
    R = Projection(70, k, **options, rng=0)
    np.save(tmp_path / "X", X.astype("f4"))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for form in X, mapped, (9 * X).astype("i1"), sparse.coo_array(X), X[7], X[7:8], X[:0]:
        bits = R.signs(form)
        assert_array_equal(bits.packed, np.packbits(R(form) > 0, axis=-1), strict=True)
        assert bits.shape == (*form.shape[:-1], k)


def test_a_dask_array_gives_lazy_bits():
    R = Projection(70, 77, rng=0)
    for rows, chunks in (X, (64, 30)), (X[0], 30):
        bits = R.signs(da.from_array(rows, chunks))
        assert isinstance(bits.packed, da.Array) and bits.shape == R.signs(rows).shape
        assert_array_equal(bits.packed.compute(), R.signs(rows).packed)


def test_the_projection_is_never_held():
    rows, R = np.ones((100_000, 4), np.float32), Projection(4, 512, rng=0)
    bits, peak = oracles.peak_bytes(lambda: R.signs(rows))
    assert peak - bits.packed.nbytes < 30e6 < len(rows) * 512 * 4 / 6


def test_a_bad_value_is_named_by_its_row(monkeypatch):
    monkeypatch.setattr(_signs, "_DENSE_BYTES", 4000)
    with pytest.raises(ValueError, match="X holds NaN in row 250"):
        Projection(70, 64).signs(np.where(np.arange(300)[:, None] == 250, np.nan, X))


@pytest.mark.parametrize("degrees", [10, 60, 90, 170])
def test_the_bits_that_differ_at_an_angle_are_binomial(degrees):
    k, angle, n_trials = 24, np.radians(degrees), 1500
    plane = np.linalg.qr(X[:70, 1:3])[0].T
    pair = np.array([[1, 0], [np.cos(angle), np.sin(angle)]]) @ plane * [[3], [0.01]]
    sketches = (Projection(70, k, rng=seed).signs(pair) for seed in range(n_trials))
    counts = [round(k * nearest(each, metric="hamming").distances[0, 0]) for each in sketches]
    assert flip_probability(np.cos(angle), 1) == pytest.approx(min(angle, np.pi - angle) / np.pi)
    seen = np.bincount(counts, minlength=k + 1).cumsum() / n_trials
    # By the Dvoretzky–Kiefer–Wolfowitz inequality, a larger gap has a chance under 0.001.
    assert np.abs(seen - stats.binom.cdf(range(k + 1), k, angle / np.pi)).max() < 0.051
