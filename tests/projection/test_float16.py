"""The tiles read float16 where it lies, and must see exactly its float32 values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastrp

PATTERNS = np.arange(2**16, dtype=np.uint16).view(np.float16)
FINITE = PATTERNS[np.isfinite(PATTERNS)]
# In the order of its patterns a row's values are alike, so none is lost in the rounding of a sum.
ALIKE = FINITE.reshape(-1, 31)
SHUFFLED = np.random.default_rng(0).permutation(FINITE).reshape(-1, 992)
LAYOUTS = {
    "short rows": ALIKE,
    "long rows": SHUFFLED,
    "rows apart": SHUFFLED[:, 3:-2],
    "one row": FINITE[None],
}
every_layout = pytest.mark.parametrize("X", LAYOUTS.values(), ids=LAYOUTS)
KINDS = ["gaussian", "sign", "sparse", "sjlt", "srht"]


def assert_same_bits(found, expected):
    assert found.dtype == expected.dtype
    unsigned = f"u{found.itemsize}"
    assert_array_equal(found.view(unsigned), expected.view(unsigned))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_finite_value_comes_through_a_projection_exactly(isa, dtype):
    R = fastrp.Projection(1, 1, "sign", rng=0)
    assert_array_equal(R(FINITE[:, None], dtype=dtype), FINITE[:, None] * R.matrix(dtype))


@every_layout
@pytest.mark.parametrize("k", [3, 130])
@pytest.mark.parametrize("kind", KINDS)
def test_a_projection_gives_the_bits_of_float32(isa, kind, k, X):
    R = fastrp.Projection(X.shape[1], k, kind, rng=0)
    assert_same_bits(R(X), R(X.astype(np.float32)))


@every_layout
@pytest.mark.parametrize("kind", ["gaussian", "sign"])
def test_flips_give_the_bits_of_float32(isa, kind, X):
    h = np.random.default_rng(1).standard_normal(X.shape[1])
    found = fastrp.flip_rate(X, h, 4, kind, n_trials=40, rng=0)
    expected = fastrp.flip_rate(X.astype(np.float32), h, 4, kind, n_trials=40, rng=0)
    assert_same_bits(found.samples, expected.samples)
    assert_same_bits(found.per_point, expected.per_point)


@pytest.mark.parametrize("X", [ALIKE, SHUFFLED, SHUFFLED[:, 3:-2]], ids=["short", "long", "apart"])
@pytest.mark.parametrize("width", [fastrp.gaussian_width, fastrp.secant_width])
def test_widths_give_the_bits_of_float32(isa, width, X):
    found = width(X, n_trials=40, rng=0)
    assert_same_bits(found.samples, width(X.astype(np.float32), n_trials=40, rng=0).samples)


CALLS = {
    **{kind: lambda X, kind=kind: fastrp.project(X, 130, kind, rng=0) for kind in KINDS},
    "few outputs": lambda X: fastrp.project(X, 3, rng=0),
    "flips": lambda X: fastrp.flip_rate(X, np.ones(X.shape[1]), 4, n_trials=1, rng=0),
    "gaussian_width": lambda X: fastrp.gaussian_width(X, n_trials=2, rng=0),
    "secant_width": lambda X: fastrp.secant_width(X, n_trials=2, rng=0),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_nan_and_infinity_are_refused_with_their_row(isa, call):
    infinities, nans = [0x7C00, 0xFC00], [0x7C01, 0x7E00, 0xFFFF]
    for pattern in infinities + nans:
        for row, column in [(0, 0), (17, 500), (63, 990)]:
            X = SHUFFLED[:, :991].copy()
            X.view(np.uint16)[row, column] = pattern
            with pytest.raises(ValueError, match=rf"[Rr]ow {row}\b"):
                call(X)


def test_every_pattern_that_is_not_finite_is_refused(isa):
    R, X = fastrp.Projection(40, 3, rng=0), np.zeros((2, 40), np.float16)
    for at, value in enumerate(PATTERNS[~np.isfinite(PATTERNS)]):
        X[1] = 0
        X[1, at % 40] = value
        with pytest.raises(ValueError, match=r"[Rr]ow 1\b"):
            R(X)
