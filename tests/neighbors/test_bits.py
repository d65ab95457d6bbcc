"""The Hamming and Jaccard distances against SciPy's, in every search and at every width."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from support import oracles
from support.index_model import Model, random_filter

import fastrp
from fastrp import Bits, NeighborIndex, nearest

both_metrics = pytest.mark.parametrize("metric", ["hamming", "jaccard"])


def rows(n, n_bits, share=0.4, seed=0):
    """Return booleans with near and equal rows, and rows of all zeros and all ones."""
    rng = np.random.default_rng(seed)
    X = (np.random.default_rng(9).random((7, n_bits)) < share)[rng.integers(7, size=n)]
    X ^= rng.random((n, n_bits)) < share * rng.choice([0, 0.1, 1], (n, 1))
    X[3::41], X[4::41] = False, True
    return X


def packed(X):
    return Bits(np.packbits(X, axis=-1), X.shape[-1])


@both_metrics
@pytest.mark.parametrize("n_bits", [1, 7, 64, 65, 128, 250, 256, 512, 1024, 1037])
def test_every_width_in_batches_and_alone(isa, n_bits, metric):
    X, Q = rows(600, n_bits), rows(45, n_bits, seed=1)
    index = NeighborIndex(packed(X), metric=metric)
    for count in 3, 20:
        expected = np.array(oracles.nearest(X, Q, count, metric))
        assert_array_equal(nearest(packed(X), packed(Q), count, metric=metric), expected)
        assert_array_equal(index.query(Q[:5], count), expected[:, :5])
        assert_array_equal(index.query(packed(Q)[4], count), expected[:, 4])
    assert_array_equal(nearest(X, None, 2, metric=metric), oracles.nearest(X, None, 2, metric))


@both_metrics
@pytest.mark.parametrize(("n_bits", "share"), [(2048, 0.002), (16_000, 0.9), (70_001, 0.9)])
def test_rows_that_share_no_bit_and_rows_whose_counts_are_large(isa, n_bits, share, metric):
    X, Q = rows(280 if share < 0.5 else 50, n_bits, share), rows(10, n_bits, share, seed=1)
    for count in 4, 45:
        assert_array_equal(
            nearest(X, Q, count, metric=metric), oracles.nearest(X, Q, count, metric)
        )


def test_a_very_heavy_row_that_shares_one_bit_is_nearer_than_one_that_shares_none():
    X = np.zeros((2, 140_000), bool)
    X[0, 1], X[1] = True, True
    assert nearest(X, np.arange(140_000) == 0, metric="jaccard").indices == 1


def test_reranking_reads_only_the_candidates_of_a_large_matrix():
    X = np.full((20_000, 64), np.nan, np.float32)
    X[[5, 700]] = [[1], [2]]
    assert fastrp.rerank(X, np.full((1, 64), 3), [[700, -1, 5]]).indices == 700
    with pytest.raises(ValueError, match="X holds NaN in row 900"):
        fastrp.rerank(X, X[5:6], [[700, 900, 5]])


@both_metrics
def test_an_index_through_changes_filters_and_storage(metric, tmp_path):
    rng, X, Q = np.random.default_rng(0), rows(2500, 21), rows(30, 21, seed=1)
    index, model = NeighborIndex(X[:0], metric=metric), Model(X[:0], metric)
    for step, some in enumerate(np.split(X, [700, 701, 900, 2300])):
        index.add(packed(some) if step % 2 else some)
        model.add(some)
        gone = rng.permutation(model.ids)[: len(some) // 3]
        for each in index, model:
            each.remove(gone)
        for m in 1, 30:
            filter = random_filter(rng, len(model.X), m)
            model.assert_nearest(index.query(Q[:m], 5, **filter), Q[:m], 5, **filter)
            for inclusive in False, True:
                options = {"inclusive": inclusive, **filter}
                model.assert_radius(
                    index.query_radius(Q[:m], 1 / 3, **options), Q[:m], 1 / 3, **options
                )
        index.save(tmp_path / "index")
        index = NeighborIndex.load(tmp_path / "index", mmap=True)
        index = pickle.loads(pickle.dumps(index)) if step % 2 else index
        assert (index.shape, index.metric) == ((len(model.ids), 21), metric)
        assert_array_equal(index.rows(model.ids), X[model.ids])
    index.tune(0.9, 5)
    model.assert_nearest(index.query(Q, 5, recall=0.9), Q, 5)


def test_an_index_holds_the_bits_and_little_more(tmp_path):
    X = rows(20_000, 512)
    NeighborIndex(X, metric="jaccard").save(tmp_path / "index")
    assert (tmp_path / "index").stat().st_size < len(X) * 65


@both_metrics
def test_classes_reranking_and_nets(metric):
    X, Q, y = rows(700, 45), rows(20, 45, seed=1), np.arange(700) % 2
    table, B, options = cdist(Q, X, metric), packed(X), {"metric": metric}
    by_class = np.column_stack([table[:, y == label].min(axis=1) for label in (0, 1)])
    assert_array_equal(fastrp.class_distances(B, y, Q, **options), by_class)
    assert_array_equal(fastrp.nn_margin(B, y, Q, **options), (by_class[:, 0] - by_class[:, 1]) / 2)
    found = fastrp.rerank(B, Q, np.tile(np.arange(50), (20, 1)), 4, **options)
    assert_array_equal(found, oracles.nearest(X[:50], Q, 4, metric))
    assert_array_equal(
        fastrp.gamma_net(B, 0.2, **options).indices, oracles.gamma_net(X, 0.2, metric)
    )
    assert_array_equal(fastrp.farthest_first(B, **options), oracles.farthest_first(X, 0, metric))
    kept = fastrp.separated_subset(B, y, 0.2, **options)
    assert cdist(X[kept[y[kept] == 0]], X[kept[y[kept] == 1]], metric).min() >= 0.2
    as_function = fastrp.separated_subset(X, y, 9, metric="manhattan")
    assert metric != "hamming" or np.array_equal(kept, as_function)


def test_bits_in_every_form_give_the_same_rows(tmp_path):
    X, Q = rows(300, 128), rows(20, 128, seed=1)
    words, expected = np.packbits(X, axis=1), oracles.nearest(X, Q, 3, "jaccard")
    np.save(tmp_path / "words", words)
    for form in [
        *(X.astype(dtype) for dtype in ("u1", "i8", "f4")),
        X.astype(int).tolist(),
        pd.DataFrame(X),
        sparse.csc_array(X),
        *(Bits(words.view(dtype)) for dtype in ("u1", "u2", "u4", "u8")),
        Bits(words.view("<u8").astype(">u8")),
        Bits(np.asfortranarray(words)),
        Bits(np.load(tmp_path / "words.npy", mmap_mode="r")),
        Bits([bytes(row) for row in words]),
        Bits(pd.Series(map(bytes, words))),
        Bits(pd.Series(list(words))),
        Bits(np.hstack([words, 0 * words]), 128),
    ]:
        assert_array_equal(nearest(form, Q, 3, metric="jaccard"), expected)


def test_each_64_bit_hash_is_a_point():
    hashes = np.array([0, 2**64 - 1, 5, 2**63 + 5], np.uint64)
    bits = Bits(hashes)
    assert (bits.shape, len(bits), bits[2].shape, bits[[1, 2]].shape) == (
        (4, 64),
        4,
        (64,),
        (2, 64),
    )
    found = nearest(bits, bits[2], 4, metric="hamming")
    assert_array_equal(found, [np.array([0, 1, 2, 62]) / 64, [2, 3, 0, 1]])


def test_bits_unpack_and_pickle():
    X = rows(9, 13)
    for bits in packed(X), pickle.loads(pickle.dumps(packed(X))):
        assert_array_equal(np.asarray(bits), X, strict=True)
        assert_array_equal(bits[X[:, 0]], X[X[:, 0]])
        assert_array_equal(list(bits), X)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X: Bits(np.ones((2, 2), "i1")), TypeError, r"binary.*view\(numpy.uint8\) \^ 128"),
        (lambda X: Bits([1, 2]), TypeError, "numpy.uint8 for bytes.*numpy.uint64"),
        (lambda X: Bits(X), TypeError, "numpy.packbits"),
        (lambda X: Bits(np.ones((2, 2), "u1"), 9), ValueError, "set bits beyond its first 9"),
        (lambda X: Bits(np.ones((2, 2), "u1"), 17), ValueError, "n_bits"),
        (lambda X: Bits(np.ones((2, 2, 2), "u1")), ValueError, "one point a row"),
        (lambda X: packed(X)[:, :3], IndexError, "whole points"),
        (lambda X: nearest(packed(X)), TypeError, "X is Bits.*metric='hamming'"),
        (lambda X: NeighborIndex(X).query(packed(X)[0]), TypeError, "Q is Bits"),
        (lambda X: fastrp.project(packed(X), 2), TypeError, r"numpy.asarray\(X\)"),
        (lambda X: nearest(packed(X).packed, metric="hamming"), ValueError, r"fastrp.Bits\(X\)"),
        (lambda X: nearest(X * np.nan, metric="jaccard"), ValueError, "holds nan in row 0"),
        (lambda X: nearest(X, X[:, 1:], metric="hamming"), ValueError, "Q has 12 bits a row"),
        (lambda X: NeighborIndex(X, metric="hamming").add(X[:, 1:]), ValueError, "X has 12 bits"),
        (
            lambda X: nearest(X, metric="hamming", projection=fastrp.Projection(13, 4)),
            ValueError,
            r"projection.signs\(X\)",
        ),
        (lambda X: fastrp.analyze(X, metric="hamming"), ValueError, "takes bits"),
    ],
)
def test_a_mistake_gets_its_way_out(call, error, message):
    with pytest.raises(error, match=message):
        call(rows(9, 13))
