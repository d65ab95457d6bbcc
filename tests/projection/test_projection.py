import binascii
import itertools
import pickle
import struct

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from support.oracles import KINDS, dense

from fastrp import Projection, project
from fastrp.projection import _cache, _sparse
from fastrp.projection._plan import plan_for

every_kind = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
pytestmark = pytest.mark.filterwarnings("ignore:About .* of the rows")


def assert_product(Y, X, M, dtype):
    """The bound of docs/projection.md. A table or a transform mixes in columns that M skips."""
    X = dense(X)
    bound = (X.shape[1] + 16) * np.finfo(dtype).eps * (np.abs(X) @ np.abs(M).T)
    assert Y.dtype == dtype and Y.shape == bound.shape
    assert (np.abs(Y - X @ M.T) <= bound).all()


@every_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [
        (1, 1, 1),
        (35, 7, 2),
        (13, 257, 9),
        (50, 41, 17),
        (19, 1001, 131),
        (7, 3, 300),
    ],
)
def test_product_and_adjoint(isa, options, dtype, n, d, k):
    check_product_and_adjoint(options, dtype, n, d, k)


@every_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_product_and_adjoint_in_several_blocks(options, dtype):
    check_product_and_adjoint(options, dtype, n=49, d=66_000, k=35)


def check_product_and_adjoint(options, dtype, n, d, k):
    rng = np.random.default_rng(0)
    X, Z = rng.standard_normal((n, d), dtype), rng.standard_normal((n, k), dtype)
    R = Projection(d, k, **options, rng=1)
    M, Y, back = R.matrix(), R(X), R.adjoint(Z)
    assert_product(Y, X, M, dtype)
    assert_product(back, Z, M.T, dtype)
    X[rng.random((n, d)) < 0.9] = 0
    assert_product(R(sparse.csr_array(X)), X, M, dtype)
    assert np.vdot(dense(R(X)), Z) == pytest.approx(np.vdot(dense(X), back), abs=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("method", "d", "k", "options"),
    [
        *(("dots", 2200 + k, k, {}) for k in range(1, 13)),
        ("strips", 8, 257, {}),
        ("strips", 64, 2100, {}),
        ("strips", 1600, 19, {}),
        *(("lookup", d, k, {"kind": "sign"}) for d, k in [(84, 256), (85, 257), (127, 600)]),
        ("lookup", 73, 513, {"kind": "sparse", "density": 1 / 3}),
        ("lookup", 96, 256, {"kind": "sparse", "density": 1}),
        ("gather", 2063, 90, {"kind": "sjlt"}),
        ("scatter", 61, 257, {"kind": "sjlt"}),
        ("scatter", 700, 300, {"kind": "sparse", "density": 1e-3}),
        ("hadamard", 527, 90, {"kind": "srht"}),
    ],
)
def test_each_method_at_its_edges(isa, method, d, k, options, dtype):
    R, rng = Projection(d, k, **options, rng=2), np.random.default_rng(0)
    assert plan_for(R._spec, np.dtype(dtype)).method.name == method
    X = rng.standard_normal((37, d), dtype)
    Y = R(X)
    assert_product(Y, X, R.matrix(), dtype)
    assert_array_equal([R(x) for x in X[:13]], Y[:13])
    for limits in map(np.iinfo, "bBhHil"):
        narrow = rng.integers(limits.min, limits.max, (37, d), limits.dtype, endpoint=True)
        assert_array_equal(R(narrow[::-1], dtype=dtype), R(narrow[::-1].astype(dtype)))
    for column in 0, d - 1:
        broken = X.copy()
        broken[20, column] = np.nan
        with pytest.raises(ValueError, match="NaN in row 20"):
            R(broken)


@every_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_identity_projects_to_the_matrix(isa, options, dtype):
    R = Projection(300, 70, **options, rng=1)
    for eye in np.eye(300, dtype=dtype), sparse.eye_array(300, dtype=dtype):
        assert_array_equal(R(eye), R.matrix(dtype).T)


@every_kind
@pytest.mark.parametrize(("n", "d", "k"), [(10_000, 50, 5), (700, 790, 67), (50, 2300, 50)])
def test_a_row_has_the_same_bits_however_the_work_is_cut(isa, options, n, d, k, monkeypatch):
    check_same_bits(options, n, d, k, monkeypatch)


@every_kind
def test_a_row_has_the_same_bits_in_several_blocks(options, monkeypatch):
    check_same_bits(options, 50, 66_000, 50, monkeypatch)


def check_same_bits(options, n, d, k, monkeypatch):
    X = np.random.default_rng(0).standard_normal((n, d), np.float32)
    R = Projection(d, k, **options, rng=1)
    Y = R(X, workers=1)
    assert_array_equal(R(X, workers=3), Y)
    assert_array_equal(R(X[7]), Y[7])
    for count in 2, 5, 17, 48:
        assert_array_equal(R(X[1 : count + 1]), Y[1 : count + 1])
    assert_array_equal(R.adjoint(Y[3]), R.adjoint(Y[:9])[3])
    S = sparse.csr_array(X * (X > 2))
    from_sparse = R(S)
    assert_array_equal(R(S[[3]]), from_sparse[[3]])
    monkeypatch.setattr(_cache, "LIMIT", 0)
    monkeypatch.setattr(_sparse, "_BATCH", S.nnz // 3)
    monkeypatch.setattr(_sparse, "_WORKSPACE", 4 * d)
    _cache.clear()
    assert_array_equal(R(X), Y)
    assert_array_equal(R(X[:3]), Y[:3])
    for form in S, S.tocsc(), S.tocoo():
        assert_array_equal(R(form), from_sparse)


@every_kind
def test_arrays_come_as_they_are(isa, options, tmp_path):
    X = np.random.default_rng(0).integers(0, 100, (37, 300)).astype(np.float32)
    R = Projection(300, 70, **options, rng=1)
    single, double = R(X), R(X.astype(np.float64))
    np.save(tmp_path / "X.npy", X)
    unaligned = np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for form in (
        *(X.astype(dtype) for dtype in ("u1", "i1", "u2", "i2", "f2", ">f4", ">i2")),
        np.asfortranarray(X),
        X.repeat(2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        pd.DataFrame(X),
        np.ma.array(X),
        unaligned,
    ):
        assert_array_equal(R(form), single, strict=True)
    for form in (
        X.tolist(),
        X.astype("i4"),
        X.astype(">u8"),
        X.astype("g"),
        pd.DataFrame(X, dtype="Int64"),
    ):
        assert_array_equal(R(form), double, strict=True)
    assert_array_equal(R(X, dtype=np.float64), double, strict=True)
    assert_array_equal(R(X.astype(int), dtype="float32"), single, strict=True)
    assert_array_equal(R(X > 50), R((X > 50).astype(np.float32)), strict=True)
    assert R(X[:0]).shape == (0, 70)


@every_kind
def test_sparse_arrays_come_as_they_are(options):
    rng = np.random.default_rng(0)
    S = sparse.csr_array(rng.random((30, 80)) * (rng.random((30, 80)) < 0.1))
    R = Projection(80, 20, **options, rng=1)
    order = np.lexsort((rng.random(S.nnz), S.tocoo().row))
    parts = (S.data[order] / 2).repeat(2), S.indices[order].repeat(2), 2 * S.indptr
    messy, wide = sparse.csr_matrix(parts, S.shape), S.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for array in messy.data, messy.indices, messy.indptr:
        array.flags.writeable = False
    for form in messy, wide, *map(S.asformat, ("csc", "coo", "lil", "dok", "bsr", "dia")):
        assert_array_equal(R(form), R(S))
    assert messy.nnz == 2 * S.nnz
    assert not R(sparse.csr_array((3, 80))).any()


@every_kind
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_out(options, convert, tmp_path):
    X = convert(np.random.default_rng(0).standard_normal((40, 100), np.float32))
    R = Projection(100, 50, **options, rng=1)
    mapped = np.memmap(tmp_path / "Y", np.float32, "w+", shape=(40, 50))
    for out in mapped, np.empty((40, 50), np.float32, "F"), np.empty((40, 100), np.float32)[:, ::2]:
        assert R(X, out=out) is out
        assert_array_equal(out, R(X))


def test_bad_out():
    R, X = Projection(4, 4, rng=0), np.ones((2, 4))
    for out, message in [
        (np.empty((2, 5)), "shape"),
        (np.empty((2, 4), np.float32), "dtype="),
        (np.broadcast_to(0.0, (2, 4)), "read-only"),
        (X, "overlaps"),
    ]:
        with pytest.raises(ValueError, match=message):
            R(X, out=out)
    assert_array_equal(R(X[0], out=np.empty(4)), R(X)[0])


@every_kind
def test_a_projection_is_a_value(options):
    R = Projection(10**9, 500, **options)
    stored = pickle.dumps(R)
    assert len(stored) < 1000
    assert {R} == {
        pickle.loads(stored),
        eval(repr(R)),
        Projection(10**9, 500, **options, rng=R.seed),
    }
    assert Projection(10**9, 500, **options, rng=R.seed ^ 1) != R
    with pytest.raises(AttributeError):
        R.seed = 0


@pytest.mark.parametrize(
    "damage",
    [
        *({"seed": seed} for seed in (-1, 2**64, 0.5, None, "1")),
        *({name: value} for name in ("d", "k", "kind") for value in (0, None, 2**50)),
        {"density": np.nan},
        {"nonzeros": 3},
        {"format": None},
        {"other": 1},
    ],
    ids=str,
)
def test_a_damaged_projection_is_refused_on_loading(monkeypatch, damage):
    R = Projection(9, 4, "sparse", rng=0)
    state = R.__getstate__()
    lacking = {key: state[key] for key in state if key not in damage and key != "seed"}
    for damaged in state | damage, lacking, [*state]:
        monkeypatch.setattr(Projection, "__getstate__", lambda _, damaged=damaged: damaged)
        with pytest.raises(ValueError, match="stored Projection is damaged"):
            pickle.loads(pickle.dumps(R))


def test_any_flipped_bit_of_a_pickled_value_is_refused():
    R = Projection(30_000, 77, "sparse", density=0.3, rng=0x0123456789ABCDEF)
    stored = pickle.dumps(R)
    format_at = stored.index(b"format") + len(b"format") + 2  # past the two opcodes between
    places = [format_at]
    for layout, value in ("<Q", R.seed), ("<H", 30_000), ("B", 77), (">d", 0.3), ("6s", b"sparse"):
        start = stored.rindex(struct.pack(layout, value))
        places += range(start, start + struct.calcsize(layout))
    assert len(places) == 26 and stored[format_at] == 2
    for place, bit in itertools.product(places, range(8)):
        damaged = bytearray(stored)
        damaged[place] ^= 1 << bit
        with pytest.raises(ValueError):
            pickle.loads(damaged)
    with pytest.raises(ValueError, match="checksum"):
        pickle.loads(stored[:format_at] + b"\1" + stored[format_at + 1 :])


def test_the_checksum_is_part_of_the_format():
    text = b"format=2 kind=sparse d=9 k=4 seed=7 density=0.25 nonzeros=None"
    state = Projection(9, 4, np.str_("sparse"), density=np.float32(0.25), rng=7).__getstate__()
    assert state["checksum"] == binascii.crc32(text)


@every_kind
def test_a_wide_matrix_has_the_same_bits_however_it_is_drawn(options, monkeypatch):
    rng, R = np.random.default_rng(0), Projection(10**9, 40, **options, rng=1)
    for n_columns in 50, 5000:
        indices = rng.choice(rng.choice(10**9, n_columns), 600)
        X = sparse.csr_array((rng.standard_normal(600), indices, np.arange(61) * 10), (60, 10**9))
        expected = R(X)
        with monkeypatch.context() as patch:
            patch.setattr(_sparse, "_MOST_COLUMNS", 64)
            patch.setattr(_sparse, "_WORKSPACE", 500)
            assert_array_equal(R(X), expected)
            assert_array_equal(R(X, out=np.empty((60, 40), order="F")), expected)


@every_kind
def test_other_views_of_the_matrix(options):
    R, X = Projection(30, 8, **options, rng=1), np.random.default_rng(0).standard_normal((30, 3))
    M, operator = R.matrix(), R.as_operator()
    assert_allclose(operator @ X, M @ X, atol=1e-12)
    assert_allclose(operator @ X[:, 0], M @ X[:, 0], atol=1e-12)
    assert_allclose(operator.T @ X[:8], M.T @ X[:8], atol=1e-12)
    assert_allclose(operator.rmatvec(X[:8, :1]), M.T @ X[:8, :1], atol=1e-12)
    assert_array_equal(project(X.T, 8, **options, rng=1), R(X.T))
    R.matrix()[:] = 0
    assert_array_equal(R.matrix(workers=1), M)
    if R.kind in ("sparse", "sjlt"):
        assert_array_equal(R.sparse_matrix().toarray(), M)


@every_kind
def test_growing_d_or_k_keeps_what_was_there(options):
    small = Projection(100, 16, **options, rng=3).matrix()
    wider = Projection(128 if options["kind"] == "srht" else 1000, 16, **options, rng=3)
    assert_array_equal(wider.matrix()[:, :100], small)
    if options["kind"] in ("gaussian", "sign"):
        assert_array_equal(Projection(100, 256, **options, rng=3).matrix()[:16] * 4, small)


def test_normals_are_normal(isa):
    z = Projection(4000, 256, rng=0).matrix().ravel() * 16
    assert stats.kstest(z, "norm").pvalue > 1e-3
    assert (
        stats.binomtest(int((np.abs(z) > 3.5).sum()), z.size, 2 * stats.norm.sf(3.5)).pvalue > 1e-3
    )
    assert abs(np.mean(z**4) - 3) < 4 * (96 / z.size) ** 0.5


@pytest.mark.parametrize("density", [1, 1 / 3, 1 / 8, 0.1, 0.002])
def test_sparse_columns_are_binomial(density):
    M = Projection(20_000, 60, "sparse", density=density, rng=0).matrix()
    assert_allclose(np.abs(M[M != 0]), (60 * density) ** -0.5)
    counts = np.count_nonzero(M, axis=0)
    assert stats.binomtest(int(counts.sum()), M.size, density).pvalue > 1e-3
    assert counts.var() == pytest.approx(60 * density * (1 - density), rel=0.08)
    assert stats.chisquare(np.count_nonzero(M, axis=1)).pvalue > 1e-3


@pytest.mark.parametrize("nonzeros", [1, 3, 7])
def test_sjlt_picks_every_subset_alike(nonzeros):
    M = Projection(20_000, 7, "sjlt", nonzeros=nonzeros, rng=0).matrix()
    assert (np.count_nonzero(M, axis=0) == nonzeros).all()
    counts = np.unique(2 ** np.arange(7) @ (M != 0), return_counts=True)[1]
    assert len(counts) == {1: 7, 3: 35, 7: 1}[nonzeros]
    assert nonzeros == 7 or stats.chisquare(counts).pvalue > 1e-3


def test_srht_rows_are_orthogonal():
    M = Projection(512, 100, "srht", rng=0).matrix()
    assert_allclose(M @ M.T, np.eye(100) * 512 / 100, atol=1e-12)


@every_kind
def test_entries_are_uncorrelated_across_rows_columns_and_seeds(isa, options):
    M = (
        np.array([Projection(64, 32, **options, rng=seed).matrix() for seed in range(400)])
        * 32**0.5
    )

    def assert_mean(values, expected):  # seeds give the independent samples
        means = values.mean(axis=(1, 2))
        assert abs(means.mean() - expected) <= 4.5 * means.std() / 20 + 1e-12

    assert_mean(M, 0)
    assert_mean(M**2, 1)
    for axis in range(3):
        for lag in 1, 2, 4, 16:
            other = np.roll(M, lag, axis)
            assert_mean(M * other, 0)
            if (options["kind"], axis) != ("sjlt", 1):  # whose column has a fixed count
                assert_mean(M**2 * other**2, 1)


@every_kind
@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e151])
def test_bad_values_name_the_first_row(isa, options, bad):
    R = Projection(600, 64, **options, rng=1)
    unread = np.abs(R.matrix()).sum(axis=0).argmin()
    X = np.ones((3000, 600), np.float64 if bad == 1e151 else np.float32)
    X[2900, 0] = X[1234, unread] = bad
    for form in X, np.asfortranarray(X), sparse.coo_array(X[:, ::-1]):
        with pytest.raises(ValueError, match=r"X holds .* in row 1234"):
            R(form)
    with pytest.raises(ValueError, match="row 0"):
        R(X[1234])


@every_kind
def test_overflow_is_refused_and_large_values_are_not(options):
    R = Projection(2000, 40, **options, rng=1)
    X = np.sign(R.matrix(np.float32)[:2]) * np.float32([[1e25], [3e38]])
    for form in X, sparse.csr_array(X):
        with pytest.raises(ValueError, match="Row 1 of X overflows float32"):
            R(form)
        assert np.isfinite(R(form[:1])).all() and np.isfinite(R(form, dtype=np.float64)).all()
    with pytest.raises(ValueError, match="overflows"):
        R(np.full(2000, 1e100), dtype=np.float32)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((5, 0), {}, "k must be from 1"),
        ((5, 2.5), {}, "k must be an integer"),
        ((5, True), {}, "k must be an integer"),
        ((5, 2**24 + 1), {}, "k must be from"),
        ((0, 2), {}, "d must be"),
        ((5, 2, "normal"), {}, "kind must be one of 'gaussian'"),
        ((5, 2), {"density": 0.5}, "belongs to kind='sparse'"),
        ((5, 2, "sparse"), {"nonzeros": 1}, "belongs to kind='sjlt'"),
        ((5, 2, "sparse"), {"density": 0}, "density must lie in"),
        ((5, 2, "sparse"), {"density": np.nan}, "density must lie in"),
        ((5, 2, "sjlt"), {"nonzeros": 3}, "nonzeros must be from 1 to 2"),
        ((5, 2), {"rng": -1}, "rng must be"),
        ((5, 2), {"rng": np.random.RandomState(0)}, "default_rng"),
    ],
)
def test_bad_arguments(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Projection(*arguments, **options)


def test_lost_rows_point_to_sjlt():
    eye = sparse.eye_array(10_000)
    with pytest.warns(UserWarning, match="sjlt"):
        lost = ~project(eye, 50, "sparse", rng=0).any(axis=1)
    assert lost.mean() == pytest.approx(0.99**50, abs=0.02)
    assert_allclose(np.linalg.norm(project(eye, 50, "sjlt", rng=0), axis=1), 1)


@pytest.mark.huge
@every_kind
def test_past_two_billion_entries(options, tmp_path):
    X = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(2**21 + 1, 1024))
    X[-1] = np.arange(1024) % 251
    R = Projection(1024, 48, **options, rng=0)
    Y = R(X)
    assert_product(Y[-1:], X[-1:], R.matrix(), np.float32)
    assert not Y[:-1].any()
