"""`flip_probability` in compiled code."""

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_allclose, assert_array_equal

import fastrp.jit
from fastrp import flip_probability

fastrp.jit.register()


@numba.njit(nogil=True)
def chance_and_logarithm(cosine, k):
    return fastrp.flip_probability(cosine, k), flip_probability(cosine, k, log=True)


@pytest.mark.parametrize("k", [1, 2, 16, 999, 20_000, 10**9, 7.0])
def test_the_bits_are_those_from_python(k):
    cosines = np.append(np.linspace(-1, 1, 41), [1e-9, 1 - 1e-12, 1 + 1e-9])
    chances, logarithms = np.transpose([chance_and_logarithm(c, k) for c in cosines])
    assert_array_equal(chances, flip_probability(cosines, k))
    assert_array_equal(logarithms, flip_probability(cosines, k, log=True))


def test_one_dimension_gives_the_angle():
    expected = np.arccos(0.3) / np.pi
    assert_allclose(chance_and_logarithm(-0.3, 1), [expected, np.log(expected)], 1e-13)


@pytest.mark.parametrize(
    ("cosine", "k"),
    [(1.1, 4), (np.nan, 4), (-np.inf, 4), (0.5, 0), (0.5, 2**60), (0.5, 2.5), (0.5, np.nan)],
)
def test_bad_input_raises_as_in_python(cosine, k):
    with pytest.raises(ValueError) as from_python:
        flip_probability(cosine, k)
    with pytest.raises(ValueError) as from_compiled:
        chance_and_logarithm(cosine, k)
    assert str(from_compiled.value) == str(from_python.value)


@pytest.mark.parametrize(("cosine", "k", "name"), [(np.ones(2), 4, "cosine"), (0.5, True, "k")])
def test_what_is_not_a_number_does_not_compile(cosine, k, name):
    with pytest.raises(TypingError, match=f"one real number as {name}"):
        chance_and_logarithm(cosine, k)


def test_under_prange_a_bad_cosine_gives_nan_and_spoils_no_other():
    @numba.njit(parallel=True)
    def chances(cosines):
        found = np.zeros(len(cosines))
        for i in numba.prange(len(cosines)):
            found[i] = flip_probability(cosines[i], 16)
        return found

    for bad, value in (0, np.nan), (600, np.nan), (999, 2):  # on the calling thread, and on others
        cosines = np.linspace(0, 1, 1000)
        expected = flip_probability(cosines, 16)
        cosines[bad], expected[bad] = value, np.nan
        with pytest.warns(RuntimeWarning, match="gave NaN.*cosine"):
            assert_array_equal(chances(cosines), expected)
        assert_array_equal(chances(cosines), expected)  # where the warning is an error
