"""Input is searched as it was meant, or refused. It is never rounded, filled in or misaligned."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import oracles

import fastrp
from fastrp import NeighborIndex, class_distances, nearest, nn_margin, rerank

PEOPLE = {"age": [20, 60], "kg": [60, 20]}
SWAPPED = {"kg": [60, 20], "age": [20, 60]}
tables = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
SEARCHES = {
    "nearest": lambda X, Q: nearest(X, Q),
    "rerank": lambda X, Q: rerank(X, Q, [[0, 1], [0, 1]]),
    "class_distances": lambda X, Q: class_distances(X, [0, 1], Q),
    "nn_margin": lambda X, Q: nn_margin(X, [0, 1], Q),
    "query": lambda X, Q: NeighborIndex(X).query(Q),
    "query_radius": lambda X, Q: NeighborIndex(X).query_radius(Q, 1),
    "add": lambda X, Q: NeighborIndex(X).add(Q),
}
searches = pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)


@tables
@searches
def test_columns_in_another_order_are_refused(search, table):
    with pytest.raises(ValueError, match=r"\['kg', 'age'\] but .* \['age', 'kg'\].*same order"):
        search(table(PEOPLE), table(SWAPPED))
    with pytest.raises(ValueError, match="column 1 is 'lb' and not 'kg'"):
        search(table(PEOPLE), table({"age": [1, 2], "lb": [3, 4]}))
    search(table(PEOPLE), pd.DataFrame(PEOPLE))
    search(table(PEOPLE), np.asarray(table(SWAPPED)))


def test_an_index_keeps_its_column_names(tmp_path):
    frame, index = pd.DataFrame(PEOPLE), NeighborIndex([[0, 0]])
    swapped = frame[["kg", "age"]]
    index.add(frame)
    index.remove([0])
    index.save(tmp_path / "index")
    for each in index, NeighborIndex.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)):
        assert each.query(frame).indices.tolist() == [[1], [2]]
        assert each.query(frame.iloc[1]).indices.tolist() == [2]
        for Q in swapped, swapped[:1], swapped.iloc[0], [swapped.iloc[0]]:
            with pytest.raises(ValueError, match="column 0 is 'kg' and not 'age'"):
                each.query(Q)


def test_numbered_columns_go_with_any_but_themselves_reordered():
    named, numbered = pd.DataFrame(PEOPLE), pd.DataFrame([[20, 60], [60, 20]])
    assert nearest(named, numbered).indices.tolist() == [[0], [1]]
    with pytest.raises(ValueError, match="same order"):
        nearest(numbered, numbered[[1, 0]])


@tables
def test_the_name_of_a_column_of_vectors_does_not_matter(table):
    found = nearest(table({"text": [[0, 1], [5, 5]]}), table({"question": [[4, 4]]}))
    assert found.indices.tolist() == [[1]]


def test_labels_and_filters_whose_index_is_in_another_order_are_refused():
    X, flags = pd.DataFrame(PEOPLE), pd.Series([True, False])
    for call in [
        lambda values: nearest(X, X, where=values),
        lambda values: nearest(X, groups=values),
        lambda values: nearest(X, X, groups=flags, query_groups=values),
        lambda values: NeighborIndex(X).query(X, groups=flags, query_groups=values),
        lambda values: class_distances(X, values),
        lambda values: fastrp.separated_subset(X, values, 1),
    ]:
        call(flags)
        call(flags.set_axis([7, 8]))
        with pytest.raises(ValueError, match="in another order"):
            call(flags[::-1])


TIME = 17 * 10**17  # in nanoseconds; float64 holds it, and then only every 256th integer
INEXACT = {
    "int64": np.array([[TIME, 0], [TIME + 100, 0]]),
    "uint64": np.array([[0, 0], [2**64 - 1, 0]], np.uint64),
    "list with a float": [[TIME, 0.5], [TIME + 100, 0.5]],
    "list beyond int64": [[0, -1], [2**63 + 1, 0]],
    "Decimal": np.array([[Decimal("0.1"), 0], [Decimal(TIME + 100), 0]]),
    "pandas": pd.DataFrame({0: [TIME, TIME + 100], 1: [0.5, 0.5]}),
    "polars": pl.DataFrame({"0": [TIME, TIME + 100], "1": [0.5, 0.5]}),
    "Arrow": pa.table({"0": [TIME, TIME + 100], "1": [0.5, 0.5]}),
    "CSR": sparse.csr_array(np.array([[TIME, 0], [TIME + 100, 0]])),
    "sparse frame": pd.DataFrame({0: pd.arrays.SparseArray([0, TIME + 100]), 1: [0.5, 0.5]}),
}
if np.finfo(np.longdouble).eps < np.finfo(float).eps:
    INEXACT["long double"] = np.array([[TIME, 0], [TIME + 100, 0]], np.longdouble)


@searches
@pytest.mark.parametrize("X", INEXACT.values(), ids=INEXACT)
def test_values_that_float64_would_round_are_refused(X, search):
    for arguments in (X, np.eye(2)), (np.eye(2), X):
        with pytest.raises(ValueError, match="in row 1, which float64 cannot hold exactly"):
            search(*arguments)


def test_they_are_refused_on_the_quick_paths_too():
    X = np.zeros((5000, 20), np.int64)
    X[4000, 3] = TIME + 100
    for call in [
        lambda: nearest(X, X[:1]),
        lambda: NeighborIndex(X[:9]).query(X[4000]),
        lambda: fastrp.gamma_net(X, 1),
        lambda: nearest(X, projection=fastrp.Projection(20, 3)),
        lambda: nearest(X, metric=lambda x, q: x[3] != q[3]),
    ]:
        with pytest.raises(ValueError, match="float64 cannot hold exactly"):
            call()


def test_large_integers_that_float64_holds_are_searched():
    for X in np.array([[TIME], [TIME + 256]]), [[TIME, 0.5], [TIME + 256, 0.5]]:
        assert nearest(X).distances.tolist() == [[256], [256]]


@pytest.mark.parametrize("container", [list, tuple, pd.Series, lambda x: np.array(x, object)])
def test_groups_and_labels_never_pass_through_floats(container):
    h, X = 0xF00DF00DF00DF00D, [[0], [1], [2], [3]]
    for other in 7, -7, h + 1:
        groups = container([h, h, other, other])
        assert nearest(X, [[0]], groups=groups, query_groups=container([h])).indices == 2
        found = nearest(X, [[0], [3]], groups=groups, query_groups=container([h, other]))
        assert found.indices.tolist() == [[2], [1]]
    assert class_distances(X, container([7, h, h + 1, h + 1]), [[0]]).tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("other_column", [0, 1])
@searches
def test_rows_whose_squares_underflow_are_refused(search, other_column, form):
    X = form(np.array([[3e-170, other_column], [1e-170, other_column]]))
    with pytest.raises(ValueError, match="squares underflow, so rescale it"):
        search(X, X)


def test_they_are_refused_by_scans_nets_and_the_inner_product_too():
    X = np.random.default_rng(0).random((5000, 20)) * 1e-170
    for call in [
        lambda: nearest(X, X[:1]),
        lambda: nearest(X, np.zeros(20)),
        lambda: nearest(X, metric="inner_product"),
        lambda: fastrp.gamma_net(X, 1e-170),
        lambda: fastrp.farthest_first(X, 3),
        lambda: NeighborIndex(np.eye(20)).add(X[0]),
    ]:
        with pytest.raises(ValueError, match="squares underflow"):
            call()
    for metric in "cosine", "manhattan":  # which square no such value
        assert_array_equal(nearest(X, X[:9], metric=metric).indices[:, 0], np.arange(9))


def test_tiny_values_beside_ordinary_ones_are_harmless():
    X = np.random.default_rng(0).random((300, 5))
    X[:, 2] = X[:, 2] ** 900
    X[7] = X[3]
    assert_array_equal(nearest(X, None, 3), oracles.nearest(X, None, 3))


def test_a_null_in_a_categorical_arrow_column_is_named(tmp_path):
    import pyarrow.parquet

    table = pa.table({"animal": pa.array(["cat", None, "dog"]).dictionary_encode()})
    pyarrow.parquet.write_table(table, tmp_path / "animals")
    table = pyarrow.parquet.read_table(tmp_path / "animals")
    for y in table, table["animal"], table["animal"].chunk(0):
        with pytest.raises(ValueError, match="y lacks a label in row 1"):
            class_distances([[0], [1], [2]], y)
    sizes = pa.array([1.0, None, 3.0]).dictionary_encode()
    with pytest.raises(ValueError, match="null value in row 1"):
        nearest(pa.table({"weight": [1.0, 2, 3], "size": sizes}))


def test_a_dask_array_keeps_its_mask():
    import dask.array as da

    X = da.ma.masked_equal(da.arange(6.0).reshape(3, 2), 3)
    with pytest.raises(ValueError, match="X has a masked value in row 1"):
        nearest(X)
    with pytest.raises(ValueError, match="y lacks a label in row 1"):
        class_distances(np.eye(3), X[:, 1])


@tables
@pytest.mark.parametrize("when", [datetime.datetime(2020, 1, 1), datetime.timedelta(3)])
def test_a_column_of_times_is_named(table, when):
    with pytest.raises(TypeError, match="column 'when' of X holds dates or times"):
        nearest(table({"size": [1, 2], "when": [when, when]}))


def test_a_wide_frame_of_small_integers_is_not_read_a_column_at_a_time(monkeypatch):
    frame, read = pl.DataFrame(np.eye(50, dtype=np.int64)).with_columns(share=0.5), []
    to_series = pl.DataFrame.to_series
    monkeypatch.setattr(pl.DataFrame, "to_series", lambda X, j: read.append(j) or to_series(X, j))
    assert_array_equal(nearest(frame), nearest(frame.to_numpy()))
    assert read == [0, 50]


def test_other_columns_that_polars_would_convert_are_named():
    frame = pl.DataFrame({"size": [1.0, 2.0], "born": [datetime.date(2020, 1, 1)] * 2})
    for X in frame, frame.to_struct(), frame.with_columns(born=datetime.time(6)):
        with pytest.raises(TypeError, match="column 'born' of X holds dates"):
            nearest(X)
    with pytest.raises(TypeError, match=r"cannot read column 'born' of X.*cast it"):
        nearest(frame.cast({"born": pl.Int128}))


@pytest.mark.parametrize("flags", [[1, 1], [0, 1, 0], [0, 0, 1, 0]])
def test_flags_are_not_taken_for_ids(flags):
    index = NeighborIndex(np.eye(len(flags) + 1))
    index.remove([len(flags)])  # so there is a flag for each row, but not for each id
    with pytest.raises(ValueError, match=r"for a mask use \.astype\(bool\)"):
        index.remove(flags)
    assert len(index) == len(flags)


def test_far_too_many_queries_are_refused_at_once():
    X, Q = np.eye(2), np.broadcast_to(np.ones(2), (10**11, 2))
    for name in SEARCHES.keys() - {"rerank"}:
        with pytest.raises(ValueError, match="more than memory holds"):
            SEARCHES[name](X, Q)
    with pytest.raises(ValueError, match="more than memory holds"):
        rerank(X, Q, np.broadcast_to(0, (len(Q), 1)))
    for call in [
        lambda: nearest(Q, X, where=[0]),
        lambda: class_distances(Q, np.broadcast_to(0, len(Q)), X),
        lambda: nearest(Q, X, groups=np.broadcast_to(0, len(Q)), query_groups=[1, 2]),
    ]:
        with pytest.raises(ValueError, match="more than memory holds"):
            call()
