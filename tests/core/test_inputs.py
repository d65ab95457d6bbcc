"""Odd input thrown at every kernel: the clean copy's answer or a clear error, and no change."""

import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from odd import DTYPES, FAULTS, FORMATS, LAYOUTS, SPARSE_LAYOUTS, broken, filled, working_type
from scipy import sparse

import fastrp
from fastrp import Projection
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
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "'x' in row 0"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None])}), "in row 1"),
    ],
)
def test_what_is_no_real_matrix_is_refused(name, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CALLS[name](X)
