"""The lines of the memory table in docs/promises.md that concern projections."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.oracles import KINDS, peak_bytes

from fastrp import Projection, project
from fastrp._core.inputs import sparse_copies
from fastrp.projection import _cache, _column_order, _sparse

every_kind = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)
pytestmark = pytest.mark.filterwarnings("ignore:About .* of the rows")
MIB = 1 << 20
ENTRY_BYTES = 32  # for each entry of a batch of X


@pytest.fixture
def no_cache(monkeypatch):
    monkeypatch.setattr(_cache, "LIMIT", 0)
    _cache.clear()


def beyond_result(call):
    result, peak = peak_bytes(call)
    return peak - result.nbytes


def scattered(n, d, a_row):
    indices = np.sort(np.random.default_rng(0).integers(0, d, (n, a_row), np.int32)).ravel()
    indptr = np.arange(n + 1, dtype=np.int32) * a_row
    return sparse.csr_array((np.ones(n * a_row, np.float32), indices, indptr), (n, d))


@every_kind
@pytest.mark.parametrize("form", ["f4", "u1", ">f4", "fortran"])
def test_no_whole_copy_of_dense_input(options, form):
    X = np.ones((1000, 5000), "f4").T if form == "fortran" else np.ones((5000, 1000), form)
    assert beyond_result(lambda: project(X, 40, **options, rng=0, workers=2)) < 9e6


@every_kind
def test_dense_input_never_holds_the_matrix(no_cache, options):
    X, k = np.ones((2, 8192), np.float32), 4096  # R would take 128 MiB
    R = Projection(8192, k, **options, rng=0)
    assert beyond_result(lambda: R(X, workers=1)) < 40 * MIB + 512 * k


@every_kind
def test_huge_d_takes_little_memory(options):
    X = sparse.csr_array((np.ones(10), np.arange(10) * 999_999, np.arange(11)), (10, 10**7))
    Y, peak = peak_bytes(lambda: project(X, 256, **options, rng=0))
    assert peak < 100e6
    assert np.mean(Y**2) * 256 == pytest.approx(1, abs=0.3)


WIDE = {  # the shape, the entries in a row, and the projection
    "long lists": ((20_000, 2**20), 60, 4096, {"kind": "sparse", "density": 0.1}),
    "many columns": ((130_000, 2**30), 60, 32, {}),
    "many batches": ((500_000, 2**24), 60, 8, {"kind": "sjlt"}),
}


@pytest.mark.parametrize("shrink", [64, pytest.param(1, marks=pytest.mark.huge)])
@pytest.mark.parametrize(
    ("case", "form"),
    [*((case, "csr") for case in WIDE), ("many batches", "csc"), ("many batches", "coo")],
)
def test_sparse_input_holds_a_batch_and_a_part_of_the_matrix(
    monkeypatch, no_cache, case, form, shrink
):
    """The quick runs shrink the input and each allowance alike."""
    for name in "_BATCH", "_WORKSPACE", "_MOST_COLUMNS", "_MOST_FLAGS":
        monkeypatch.setattr(_sparse, name, getattr(_sparse, name) // shrink)
    monkeypatch.setattr(sparse_copies, "_SCANNED", sparse_copies._SCANNED // shrink)
    monkeypatch.setattr(_column_order, "_PART_ENTRIES", _column_order._PART_ENTRIES // shrink)
    (n, d), a_row, k, options = WIDE[case]
    X = scattered(n // shrink, d // shrink, a_row).asformat(form)
    R = Projection(X.shape[1], k, **options, rng=0)
    allowed = (128 * MIB + ENTRY_BYTES * min(n * a_row, 2**23)) / shrink + 256 * k
    assert beyond_result(lambda: R(X, workers=1)) < allowed


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_batches_follow_the_entries_and_not_the_rows(form):
    X = sparse.vstack([scattered(100, 10**6, 50), sparse.csr_array((900, 10**6))], format=form)
    cuts = [(rows.start, rows.stop) for rows in sparse_copies.row_batches(X, 2000)]
    assert cuts == [(0, 40), (40, 80), (80, 1000)]


def test_the_cache_stays_bounded_under_threads():
    X = np.random.default_rng(0).standard_normal((3, 3072), np.float32)

    def run(seed):
        return Projection(3072, 256, rng=seed % 30)(X, workers=1)  # 90 MiB in all

    def fill():
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(run, range(60)))
        return results, tracemalloc.get_traced_memory()[0]

    _cache.clear()
    (results, held), _ = peak_bytes(fill)
    assert_array_equal(results, [run(seed) for seed in range(30)] * 2)
    assert 60 * MIB < held < 65 * MIB


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{"kind": "srht"}, {"kind": "sparse", "density": 1e-4}])
def test_the_cache_counts_the_tables_of_a_tall_matrix(monkeypatch, convert, options):
    monkeypatch.setattr(_cache, "LIMIT", 2 * MIB)
    _cache.clear()

    def held_afterwards():
        for seed in range(20):  # whose tables take 5 MiB in all
            project(convert(np.ones((1, 1), np.float32)), 1 << 15, **options, rng=seed)
        return tracemalloc.get_traced_memory()[0]

    assert peak_bytes(held_afterwards)[0] < 1.1 * _cache.LIMIT
