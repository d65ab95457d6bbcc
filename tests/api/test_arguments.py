"""Odd values in each argument of each public callable: the clean answer, or a clear error.

The other test files compare the clean answers with oracles.
"""

import copy
import re
import zlib
from fractions import Fraction
from importlib import import_module
from inspect import get_annotations, getsource
from pkgutil import iter_modules

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.concurrent_edits import every_moment, spoil_bounds, spoil_indices
from support.odd_arrays import (
    DTYPES,
    FAULTS,
    FORMATS,
    INTEGER_DTYPES,
    LAYOUTS,
    SPARSE_LAYOUTS,
    broken,
    containers,
    dense,
    filled,
    working_type,
)
from support.public_calls import CALLS, MODULES, RESULTS, D, N, takes_no_targets

import fastrp
from fastrp._core.seeds import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NEVER_VALID = [np.nan, np.float32("nan"), "3", 1j]
EXTREMES = [0, -1, np.inf, -np.inf, 5e-324, 1e-300, 1e308, 2**53, 2**63, 10**400]
NARROW = [np.int8(127), np.int8(-128), np.float16(60000)]
# Flags count by their truth. The rest have tests of their own.
NOT_NUMBERS = {"labels", "dtype", "out", "projection", "limits"}
NOT_NUMBERS |= {"where", "groups", "query_groups"}
NOT_NUMBERS |= {"metric_params"}
POINTS = {"X", "Q", "T", "X_fit", "X_unlabeled"}  # these may always be sparse
# The estimators leave these messages to scikit-learn, whose own checks demand them.
SCIKIT_LEARN = (
    "Complex data|Expected 2D|Found array with|inhomogeneous|Unknown label|n_samples=|to float"
)
EXAMPLES = settings().max_examples


def takes_input(call):
    if "path" in call.parameters:  # an odd one is a file to write; test_saved.py has those
        return False
    return RESULTS.get(call.target, True) and (call.method or call.target not in RESULTS)


TESTED = [call for call in CALLS.values() if takes_input(call)]
ARRAYS = {
    call: [name for name, value in call.arguments().items() if isinstance(value, np.ndarray)]
    for call in TESTED
}
SCALARS = {
    call: [
        name
        for name, parameter in call.parameters.items()
        if name not in ARRAYS[call]
        and name not in NOT_NUMBERS
        and re.search(
            r"\b(int|float|str|Rng)\b", f"{parameter.annotation} {type(call.arguments().get(name))}"
        )
    ]
    for call in TESTED
}


def distinct(table):
    """Keep a parameter that several estimators inherit for the last of them only."""
    last = {}
    for call, names in table.items():
        for name in names:
            bases = getattr(call.function, "__mro__", [])
            owner = next((base for base in bases if name in get_annotations(base)), call.function)
            last[owner, name] = call, name
    return {call: [name for other, name in last.values() if other is call] for call in table}


DISTINCT = distinct(SCALARS)


def each(table):
    return pytest.mark.parametrize("call", [call for call in table if table[call]], ids=repr)


def outcome(call, arguments, names, *shape):
    """Return finite numbers, or None after an error that names one of `names`."""
    try:
        found = call(arguments, *shape)
    except (ValueError, TypeError) as error:
        wanted = rf"\b({'|'.join(names)}|overflows)\b"
        if hasattr(call.target, "fit"):
            wanted += "|" + SCIKIT_LEARN
        assert re.search(wanted, str(error)), (names, error)
        return None
    assert np.isfinite(found).all(), arguments
    return found


@pytest.fixture(autouse=True)
def one_dask_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def seeded(call):
    return np.random.default_rng(zlib.crc32(call.name.encode()))


def test_every_public_argument_is_covered():
    public = {module.name for module in iter_modules(fastrp.__path__) if module.name[0] != "_"}
    for name in public - {*MODULES, "plot", "jit"}:
        module = import_module(f"fastrp.{name}")
        assert set(getattr(module, "__all__", [])) <= set(fastrp.__all__), name
    missing = [
        (call, name)
        for call in TESTED
        for name, parameter in call.parameters.items()
        if name not in {*ARRAYS[call], *SCALARS[call], *NOT_NUMBERS}
        and parameter.annotation not in ("bool", "bool | None")
        and not (name == "y" and takes_no_targets(call.target))
    ]
    assert missing == []


def test_the_source_of_every_public_callable_can_be_read():
    for call in CALLS.values():
        definition = rf"^\s*(class|def) {call.function.__name__}\b"
        assert re.search(definition, getsource(call.function), re.M), call


def test_the_clean_arguments_are_accepted():
    for call in TESTED:
        found = call(call.arguments())
        assert found.size > 0, call
        assert np.isfinite(found).all(), call


@each(DISTINCT)
def test_odd_scalars(call):
    for name in DISTINCT[call]:
        arguments = call.arguments()
        option = {"density": ("sparse", 0.5), "nonzeros": ("sjlt", 2)}.get(name)
        if option and "kind" in call.parameters:
            chosen = arguments | {"kind": option[0], name: option[1]}
            arguments = arguments if outcome(call, chosen, ["kind"]) is None else chosen

        clean = call(arguments)  # so any refusal below is of the odd value alone

        def given(value, name=name, arguments=arguments):
            names = ["loss", "activation"] if name == "function" else [name]
            return outcome(call, arguments | {name: value}, names)

        for value in NEVER_VALID:
            assert given(value) is None, (name, value)
        for value in EXTREMES:
            given(value)
        for value in NARROW:
            assert_array_equal(given(value), given(value.item()), name)
        assert given(True) is None or np.array_equal(given(True), given(1)), name
        usual = arguments.get(name, call.parameters[name].default)
        forms = {int: [np.uint64, np.array], float: [np.longdouble, Fraction, np.array]}
        if type(usual) in forms and usual != np.inf:
            for form in forms[type(usual)]:
                assert_array_equal(given(form(usual)), clean, name)


@each({call: names for call, names in SCALARS.items() if call.name.startswith("bounds.")})
def test_several_extreme_scalars_at_once(call):
    rng, clean = seeded(call), call.arguments()
    values = {int: [1, 2, 10**12, 10**18], float: [0, 5e-324, 1e-200, 1 - 1e-16, 1, 1e200, 1e308]}
    kinds = {name: type(clean.get(name, call.parameters[name].default)) for name in SCALARS[call]}
    n_answered = 0
    for _ in range(2 * EXAMPLES):
        changed = {
            name: values[kind][rng.integers(len(values[kind]))]
            for name, kind in kinds.items()
            if kind in values and rng.random() < 0.5
        }
        found = outcome(call, clean | changed, call.parameters)
        n_answered += found is not None and bool(changed)
    assert n_answered > 0


def holds_exactly(dtype, values):
    with np.errstate(invalid="ignore"):
        return np.array_equal(values.astype(dtype), values)


def is_answered_as_plain(call, name, values, layout, shape):
    """Say whether the values in this layout are accepted; they must fare as a plain array does."""
    arguments, dtype = call.arguments(*shape), values.dtype
    form = layout(values.reshape(len(values), -1).copy())
    form = form if values.ndim == 2 else np.asarray(form)[:, 0]
    plain = sparse.csr_array(values) if sparse.issparse(form) else values
    if arguments[name].dtype.kind == "f" and (dtype.itemsize > 2 and dtype != np.float32):
        plain = plain.astype(float)
    if call.name.startswith("dask.") and isinstance(form, np.ndarray):
        form = da.from_array(form, chunks=5)
    before, names = copy.deepcopy(form), [*call.parameters, "prediction"]
    found, expected = (outcome(call, arguments | {name: A}, names, *shape) for A in (form, plain))
    assert (found is None) == (expected is None), (name, dtype)
    if found is not None:
        assert_allclose(
            found, expected, 1e-9, 1e-12 * np.abs(expected).max(), err_msg=f"{name} {dtype}"
        )
    assert_array_equal(dense(form), dense(before))
    return found is not None


@pytest.mark.usefixtures("tiny_rows_allowed")
@each(ARRAYS)
def test_odd_arrays(call):
    rng = seeded(call)
    for name in ARRAYS[call] * (EXAMPLES // 8):
        shape = [(24, 6), (24, 6), (9, 1), (17, 33)][rng.integers(4)]
        usual, dtype = call.arguments(*shape)[name], np.dtype(rng.choice(list(DTYPES)))
        values = filled(rng, usual.shape, dtype, rng.random() < 0.5)
        if usual.dtype.kind == "i":  # labels and row numbers
            values = usual.astype(dtype)
        layouts = LAYOUTS + SPARSE_LAYOUTS * (usual.ndim == 2 and dtype != np.float16)
        is_answered_as_plain(call, name, values, layouts[rng.integers(len(layouts))], shape)

    # Random values may be refused. The clean ones may not, in any type that holds them.
    for name in ARRAYS[call]:
        usual = call.arguments()[name]
        dtypes = INTEGER_DTYPES if usual.dtype.kind == "i" else DTYPES
        dtype = rng.choice([each for each in dtypes if holds_exactly(each, usual)])
        layout = LAYOUTS[rng.integers(len(LAYOUTS))]
        assert is_answered_as_plain(call, name, usual.astype(dtype), layout, (N, D)), (name, dtype)
        if name in POINTS:
            layout = SPARSE_LAYOUTS[rng.integers(len(SPARSE_LAYOUTS))]
            assert is_answered_as_plain(call, name, usual, layout, (N, D)), name


@each(ARRAYS)
def test_bad_arrays(call):
    rng, arguments = seeded(call), call.arguments()
    call(arguments)  # so any refusal below is of the bad array alone
    for name in ARRAYS[call]:
        usual = arguments[name]
        bad = [[[0], [0, 1]], np.ma.masked_array(usual, usual == usual.max())]
        bad += [usual * 1j] * (name != "y")  # any values that can be sorted make labels
        for value in np.nan, np.inf, None:
            bad.append(usual.astype(float if value else object))
            bad[-1].flat[-1] = value
        if usual.ndim == 2:
            bad += [broken(usual + 9, rng.choice(FORMATS), fault, 1) for fault in FAULTS]
        for value in bad:
            assert outcome(call, arguments | {name: value}, [name]) is None, (name, value)
        shapes = [usual[:0], usual[:1], usual[..., :-1], usual[0], usual[None, None]]
        for value in *shapes, 0 * usual, 1e-170 * usual, "text":
            outcome(call, arguments | {name: value}, [*call.parameters, "X"])


def once_each(parameters):
    """Return each call with each of its parameters, but an inherited method only once."""
    found = {(call.function, name): call for call in TESTED for name in parameters(call)}
    return [(call, name) for (_, name), call in found.items()]


def test_points_may_come_in_any_container():
    forms = containers()
    for call, name in once_each(lambda call: POINTS & set(ARRAYS[call])):
        arguments = call.arguments()
        rows = arguments[name].astype(np.float32)
        expected = call(arguments | {name: rows})
        for form in "pandas column", "pandas sparse frame", "bfloat16", "DLPack":
            found = call(arguments | {name: forms[form](rows)})
            assert_allclose(found, expected, 1e-3, 1e-3, err_msg=f"{call} {name} {form}")


@pytest.mark.parametrize(("form", "edit"), [("csr", spoil_bounds), ("bsr", spoil_indices)])
def test_sparse_indices_may_be_edited_during_any_call(form, edit):
    for call, name in once_each(lambda call: POINTS & set(ARRAYS[call])):
        arguments = call.arguments()
        X, expected = sparse.csr_array(arguments[name]).asformat(form), call(arguments)

        def on(X, call=call, arguments=arguments, name=name):
            return call(arguments | {name: X})

        for found in every_moment(on, X, edit, most=EXAMPLES // 10):
            if found is not None:
                assert_allclose(found, expected, 1e-3, 1e-3, err_msg=f"{call} {name}")


def test_no_message_quotes_a_long_argument():
    for call, name in once_each(lambda call: set(call.parameters) - {"progress"}):
        for value in "word " * 200, list(np.arange(200) / -7):
            try:
                call(call.arguments() | {name: value})
            except (ValueError, TypeError) as error:
                assert len(str(error)) < 400, (call, name)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", LAYOUTS + SPARSE_LAYOUTS)
def test_the_operator_is_the_matrix(kind, layout):
    rng, R = np.random.default_rng(0), fastrp.Projection(33, 9, kind, rng=0)
    for operator, M in (R.as_operator(), R.matrix()), (R.as_operator().H, R.matrix().T):
        for dtype in "?Blfg":
            V = filled(rng, (M.shape[1], 3), dtype, False)
            expected = M @ V.astype(float)
            assert_allclose(operator @ layout(V.copy()), expected, atol=1e-5)
            assert_allclose(operator @ V[:, 1], expected[:, 1], atol=1e-5)
        with pytest.raises(ValueError, match="holds NaN"):
            operator @ np.full(M.shape[1], np.nan)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_out_in_any_layout_is_filled_or_refused(kind, layout, form):
    R = fastrp.Projection(33, 9, kind, rng=0)
    for dtype in "Bd":
        X = filled(np.random.default_rng(0), (17, 33), dtype, False)
        out = layout(np.full((17, 9), np.nan, working_type(X)))
        if isinstance(out, np.ndarray) and out.flags.writeable and out.dtype.isnative:
            assert R(form(X), out=out) is out
            assert_array_equal(out, R(form(X)))
        else:
            with pytest.raises((ValueError, TypeError), match=r"^out "):
                R(form(X), out=out)


@pytest.mark.parametrize("limits", [0, "ab", (0,), (0, 9, 9), (np.nan, 9), (0, -np.inf), (2, 9)])
def test_odd_limits_are_refused(limits):
    with pytest.raises((ValueError, TypeError), match=r"^limits"):
        fastrp.Estimate([1, 2], limits=limits)


@pytest.mark.parametrize("name", ["dtype", "projection"])
@pytest.mark.parametrize("value", [np.nan, 3, "text", np.eye(6), np.int64])
def test_what_is_no_dtype_or_projection_is_refused(name, value):
    calls = [call for call in TESTED if name in call.parameters]
    assert calls
    for call in calls:
        assert outcome(call, call.arguments() | {name: value}, [name]) is None, call
