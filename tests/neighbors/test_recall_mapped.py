"""`recall=` on a memory map that the system's cache cannot hold."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.force_lists import force_lists

from fastrp import nearest
from fastrp._core.runtime import memory
from fastrp.neighbors._approximate import mapped

N, D = 3000, 24


@pytest.fixture
def X(tmp_path, monkeypatch):
    force_lists(monkeypatch)
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((40, D))[rng.integers(40, size=N)] + rng.standard_normal((N, D))
    rows[-200:] = rows[:200]  # copies, which lie in another block than their first row
    np.save(tmp_path / "X.npy", rows.astype(np.float16))
    return np.load(tmp_path / "X.npy", mmap_mode="r")


@pytest.fixture
def reads(X, monkeypatch):
    """Leave room for half of X, and list the blocks that are read."""
    monkeypatch.setattr(mapped, "spare_memory", lambda: X.nbytes / 2 / mapped._CACHED_SHARE)
    monkeypatch.setattr(mapped, "_LEAST_BLOCK_BYTES", 1)
    monkeypatch.setattr(mapped, "_ROWS_A_QUERY", 1)
    blocks, read_in_turn = [], mapped._read_in_turn

    def listing(*arguments):
        for block in read_in_turn(*arguments):
            blocks.append((block.start, block.stop))
            yield block

    monkeypatch.setattr(mapped, "_read_in_turn", listing)
    return blocks


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("filter", [{}, {"groups": np.arange(N) % 7, "where": np.arange(N) > 99}])
def test_a_graph_reads_its_blocks_in_order_and_finds_the_same(X, reads, metric, filter):
    options = {"recall": 0.9, "rng": 0, "metric": metric, **filter}
    expected = nearest(np.array(X), None, 5, **options)
    assert expected.recall is not None and not reads
    assert_array_equal(nearest(X, None, 5, **options), expected)
    quarters = [(start, start + N // 4) for start in range(0, N, N // 4)]
    assert reads == [block for queries in quarters for block in [queries, *quarters]]


def test_a_batch_reads_the_map_once(X, reads):
    Q = np.array(X) + np.float32(0.25)
    expected = nearest(np.array(X), Q, 5, recall=0.9, rng=0)
    assert_array_equal(nearest(X, Q, 5, recall=0.9, rng=0), expected)
    assert len(reads) == 1 + 4


def test_codes_that_memory_cannot_hold_are_refused_with_a_pointer_to_dask(X, monkeypatch):
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "memory_limit", lambda: N * 200)
    with pytest.raises(
        ValueError, match=r"more than memory holds; pass it to fastrp\.dask\.nearest"
    ):
        nearest(X, None, 5, recall=0.9)
