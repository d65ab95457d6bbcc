"""Odd input thrown at every kernel: the clean copy's answer or a clear error, and no change."""

import copy
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.odd_arrays import (
    DTYPES,
    FAULTS,
    FORMATS,
    LAYOUTS,
    SPARSE_LAYOUTS,
    OnlyDLPack,
    broken,
    containers,
    filled,
    sparse_frame,
    working_type,
)

import fastrp
from fastrp import Projection
from fastrp._core.inputs.arrays import as_matrix
from fastrp._core.inputs.labels import as_labels
from fastrp._core.seeds import KINDS

pytestmark = pytest.mark.filterwarnings("ignore:About .* of the rows")


def labels(X, count=2):
    return np.arange(np.shape(X)[0]) % count


def normal(X):
    return np.cos(np.arange(np.shape(X)[-1]))


def trials(function, *arguments):
    return function(*arguments, n_trials=3, rng=0).samples


def index_of_ones(X):
    return fastrp.NeighborIndex(np.tri(12, np.shape(X)[-1]))


# The other test files compare each of these with an oracle on clean input.
CALLS = {
    **{kind: lambda X, kind=kind: fastrp.project(X, 70, kind, rng=0) for kind in KINDS},
    "adjoint": lambda X: Projection(9, np.shape(X)[-1], rng=0).adjoint(X),
    "nearest": lambda X: fastrp.nearest(X),
    "cosine": lambda X: fastrp.NeighborIndex(X, metric="cosine").query(X),
    "queries": lambda X: index_of_ones(X).query(X, 2),
    "radius": lambda X: index_of_ones(X).query_radius(X, 30).toarray(),
    "rerank": lambda X: fastrp.rerank(X, X, labels(X)[:, None]),
    "class_distances": lambda X: fastrp.class_distances(X, labels(X, 3), X),
    "nn_margin": lambda X: fastrp.nn_margin(X, labels(X), X),
    "gamma_net": lambda X: fastrp.gamma_net(X, 4).distances,
    "farthest_first": lambda X: fastrp.farthest_first(X),
    "separated_subset": lambda X: fastrp.separated_subset(X, labels(X), 4),
    "cosines": lambda X: fastrp.cosines(X, normal(X)),
    "flip_rate": lambda X: trials(fastrp.flip_rate, X, normal(X), 4),
    "sign_flips": lambda X: trials(fastrp.flip_rate, X, normal(X), 41, "sign"),
    "gaussian_width": lambda X: trials(fastrp.gaussian_width, X),
    "secant_width": lambda X: trials(fastrp.secant_width, X),
    "distance_ratios": lambda X: fastrp.distance_ratios(X, labels(X, 5)[:, None]),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@st.composite
def arrays(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    shape = draw(st.sampled_from([1, 2, 5, 17, 70])), draw(st.sampled_from([1, 2, 15, 33, 257]))
    return filled(rng, shape, draw(st.sampled_from(DTYPES)), draw(st.booleans()))


def outcome(call, X):
    try:
        return np.array(call(X), float)
    except ValueError as error:
        assert any(word in str(error) for word in ("rows", "classes", "overflows")), error
        return None


@pytest.mark.usefixtures("tiny_rows_allowed")
@every_call
@given(X=arrays(), choice=st.integers(0, 12))
def test_any_layout_gives_the_clean_answer(call, X, choice):
    working = working_type(X)
    if choice < len(LAYOUTS) or X.dtype == np.float16:
        form, plain = LAYOUTS[choice % len(LAYOUTS)](X.copy()), X.astype(working)
    else:
        form = SPARSE_LAYOUTS[choice - len(LAYOUTS)](X)
        plain = sparse.csr_array(X).astype(working)
    before = copy.deepcopy(form)
    found, expected = outcome(call, form), outcome(call, plain)
    assert_array_equal(found, expected)
    assert found is None or np.isfinite(found).all()
    if sparse.issparse(form):
        assert_array_equal(getattr(form, "indices", 0), getattr(before, "indices", 0))
        form, before = form.toarray(), before.toarray()
    assert_array_equal(form, before)


@every_call
def test_sparse_and_dense_agree(call):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((90, 40)) * (rng.random((90, 40)) < 0.3)
    X[:, 5] = X[3] = 0
    assert_allclose(call(sparse.csr_array(X)), call(X), atol=1e-9)


@every_call
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.csc_array])
@pytest.mark.parametrize(("bad", "name"), [(np.nan, "NaN"), (np.inf, "infinity"), (-2e150, "-2e")])
def test_bad_values_name_the_first_row(call, form, bad, name):
    X = np.ones((40, 6)).cumsum(axis=0)
    X[31, 0] = X[17, 5] = bad
    with pytest.raises(ValueError, match=f"holds {name}.* in row 17"):
        call(form(X))


@every_call
@given(
    form=st.sampled_from(FORMATS),
    fault=st.sampled_from(FAULTS),
    at=st.integers(1, 5),
)
def test_broken_sparse_structures_are_refused(call, form, fault, at):
    X = broken(np.tri(7), form, fault, at)
    with pytest.raises(ValueError, match=f"is a broken {form.upper()} matrix"):
        call(X)


@pytest.mark.parametrize("name", ["gaussian", "nearest", "gamma_net", "secant_width"])
@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 2], [3]], "not rectangular"),
        ([["1", "2"], ["3", "4"]], "real numbers"),
        (np.ones((2, 2), complex), "real numbers"),
        (None, "real numbers"),
        (np.ones((2, 2, 2)), "must be 2-D"),
        (np.ones((2, 0)), "at least one column"),
        ([[1, 2], [3, None]], "None in row 1"),
        ([[1, 2], [3, 10**400]], "above 1e150"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), "masked value in row 1"),
        (list(np.ma.masked_equal([[1, 2], [3, 4]], 4)), "masked value in row 1"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "'x' in row 0"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None])}), "in row 1"),
    ],
)
def test_what_is_no_real_matrix_is_refused(name, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CALLS[name](X)


def test_other_libraries_containers_give_the_matrix_in_its_own_type():
    X = np.random.default_rng(0).integers(-3, 4, (9, 5)).astype(np.float32)
    R = Projection(5, 4, rng=0)
    for name, form in containers().items():
        found = as_matrix(form(X), "X")
        assert sparse.issparse(found) == ("sparse" in name)
        assert_array_equal(found.toarray() if "sparse" in name else found, X, name, strict=True)
        assert_array_equal(fastrp.nearest(form(X), form(X), 3), fastrp.nearest(X, X, 3), name)
        assert_allclose(R(form(X)), X @ R.matrix().T, atol=1e-5, err_msg=name)


def test_a_bad_column_of_vectors_names_its_row():
    import polars as pl
    import pyarrow as pa

    for cells, message in [
        ([[1, 2], [3, 4], None], "(None instead of a vector|null value) in row 2"),
        ([None, [3, 4]], "(None instead of a vector|null value) in row 0"),
        ([[1, 2], [3, 4], [5]], "2 values until row 2, which has 1"),
        ([[1, 2], [3, None]], "(None|NaN) in row 1"),
    ]:
        for column in pd.Series, pa.array, pl.Series:
            with pytest.raises(ValueError, match=message):
                fastrp.nearest(column(cells))
    with pytest.raises(ValueError, match="masked value in row 1"):
        fastrp.nearest(pd.Series(list(np.ma.masked_equal([[1, 2], [3, 4]], 4))))


def test_a_tensor_that_numpy_cannot_read_is_refused_by_name():
    with pytest.raises(TypeError, match="cannot read Q, a OnlyDLPack"):
        fastrp.nearest([[1]], OnlyDLPack(np.ones((1, 1), ">f4")))


def test_a_sparse_frame_is_never_dense():
    X = sparse.eye_array(200_000, 50, format="csc")
    frame = pd.DataFrame.sparse.from_spmatrix(X).fillna(0).assign(dense=0.0)
    tracemalloc.start()
    found, peak = as_matrix(frame, "X"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6  # the whole would take 80 MB
    assert found.shape == (200_000, 51) and (found[:, :50] != X).nnz == 0


def test_a_sparse_frame_means_its_fill_value():
    X = np.array([[1.0, 0], [1, 2], [3, 1]])
    for fill in 1, np.nan:
        frame = pd.DataFrame(X).astype(pd.SparseDtype(float, fill))
        assert_array_equal(as_matrix(frame, "X").toarray(), X)
    with pytest.raises(ValueError, match=r"NaN in row 1 .* call \.fillna\(0\)"):
        as_matrix(frame.where(X != 2), "X")
    with pytest.raises(ValueError, match="NaN in row 1"):
        fastrp.nearest(sparse_frame(np.where(X == 2, np.nan, X)))


def test_the_advice_for_three_dimensions_keeps_the_last():
    with pytest.raises(ValueError, match=r"use X\.reshape\(-1, 64\) .* X\.reshape\(100, -1\)"):
        Projection(64, 8)(np.ones((100, 20, 64)))


@pytest.mark.parametrize(
    "y",
    [
        *(np.array(["a", na, "b"], np.dtypes.StringDType(na_object=na)) for na in (np.nan, None)),
        np.array(["a", pd.NA, "b"], np.dtypes.StringDType(na_object=pd.NA)),
        list(np.ma.masked_equal([1, 2, 3], 2)),
        list(np.ma.masked_equal([[1], [2], [3]], 2)),
        np.array(["a", np.ma.masked, "b"], object),
        np.array([1, np.nan, 1j]),
        np.array(["2020", "NaT", "2021"], "M8[Y]"),
        pd.Categorical(["a", None, "b"]),
    ],
)
def test_a_missing_label_names_its_row(y):
    with pytest.raises(ValueError, match="y lacks a label in row 1"):
        as_labels(y, 3)


@pytest.mark.parametrize("name", ["X", "n_neighbors", "metric", "workers"])
def test_no_message_quotes_more_than_a_line(name):
    vectors = list(np.random.default_rng(0).random((50, 99)))
    texts = pd.DataFrame({"text": ["word " * 999] * 2})
    for value in dict(enumerate(vectors)), iter(vectors), texts, [[vectors, 1]], -(10**999):
        with pytest.raises((ValueError, TypeError), match=name) as caught:
            fastrp.nearest(**{"X": [[0], [1]], name: value})
        assert len(str(caught.value)) < 230 and "\n" not in str(caught.value)
