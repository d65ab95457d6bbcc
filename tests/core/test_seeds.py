"""A seed is a file format: the stream, each kind's entries, and stored objects."""

import hashlib
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.oracles import KINDS

import fastrp
from fastrp import Projection
from fastrp._core import seeds
from fastrp._core.seeds import Purpose
from fastrp_ext.core.draws import words

# From Random123's tests/kat_vectors (D. E. Shaw Research, BSD 3-clause): counter, key, output.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
SEED = 0x0123456789ABCDEF
PURPOSES = {"gaussian": 1, "sign": 2, "sparse": 3, "sjlt": 4, "srht": 5}
# These pin every stored seed, so they must never change.
GOLDEN = {
    "gaussian": "8f925f6e344d2f410a64c87b",
    "sign": "10a1f93859c617bc46a01060",
    "achlioptas": "e15c790c0de16c8702f0b0ca",
    "thin": "dc377df04266f733fbc1d671",
    "sjlt": "b82a8ee8133cba1c7d747db7",
    "srht": "3b581d21512aa7ad306a0559",
    "trials": [3.7841823160648347, 1.4122079449715697, 0.315, 0.29],
}


def philox(seed, purpose, block, column):
    c, key = [block, column % 2**32, column >> 32, purpose], [seed % 2**32, seed >> 32]
    for _ in range(10):
        a, b = 0xD2511F53 * c[0], 0xCD9E8D57 * c[2]
        c = [b >> 32 ^ c[1] ^ key[0], b % 2**32, a >> 32 ^ c[3] ^ key[1], a % 2**32]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return c


@pytest.mark.parametrize("line", KNOWN_ANSWERS)
def test_philox_known_answers(isa, line):
    c0, c1, c2, c3, k0, k1, *expected = (int(word, 16) for word in line.split())
    column, seed = c1 | c2 << 32, k0 | k1 << 32
    assert philox(seed, c3, c0, column) == expected
    for lane in range(17):
        columns = np.where(np.arange(17) == lane, np.uint64(column), 0).view(np.int64)
        assert words(seed, c3, c0, columns)[:, lane].tolist() == expected


def specified_column(R, j):
    """One column of variates, as docs/seeds.md describes it."""
    (k, d), purpose = R.shape, PURPOSES[R.kind]

    def word(i):
        return philox(R.seed, purpose, i // 4, j)[i % 4]

    def draw(i):
        return word(2 * i) | word(2 * i + 1) << 32

    def normal(i):
        a, b = word(i - i % 2), word(i - i % 2 + 1)
        u = float(np.float32(a // 2) + np.float32(0.5)) / 2**31
        angle = ((b & ~3 | 2) - 2**32 * (b >> 31)) * math.pi / 2**33
        turn = math.sin if i % 2 != b >> 1 & 1 else math.cos
        return (-1) ** b * math.sqrt(-2 * math.log(u)) * turn(angle)

    if R.kind == "gaussian":
        return [normal(i) for i in range(k)]
    if R.kind == "sign":
        return [(-1) ** (word(i // 32) >> i % 32) for i in range(k)]
    if R.kind == "srht":
        order = list(range(1 << (max(d, k) - 1).bit_length()))
        for i in range(k):
            low, high = philox(R.seed, purpose, 1, i)[:2]
            other = i + ((low | high << 32) * (len(order) - i) >> 64)
            order[i], order[other] = order[other], order[i]
        return [(-1) ** (word(0) + (row & j).bit_count()) for row in order[:k]]
    if R.kind == "sparse" and R.density >= 1 / 8:
        return [(-1) ** word(i) * (word(i) // 2 < round(R.density * 2**31)) for i in range(k)]
    column, row = [0] * k, -1
    for i in range(R.nonzeros or k):
        if R.kind == "sjlt":
            top = k - R.nonzeros + i
            row = (draw(i) & ~1) * (top + 1) >> 64
            row = top if column[row] else row
        else:
            row += 1 + int(math.log((draw(i) >> 11) / 2**53) / math.log(1 - R.density))
            if row >= k:
                break
        column[row] = 1 - 2 * (draw(i) & 1)
    return column


@pytest.mark.parametrize("kind", KINDS)
def test_entries_follow_the_specification(isa, kind):
    R = Projection(300, 141, **KINDS[kind], rng=SEED)
    variates = R.matrix() * math.sqrt(R.nonzeros or 141 * (R.density or 1))
    for j in 0, 17, 299:
        assert_allclose(variates[:, j], specified_column(R, j), atol=3e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_golden_matrices(isa, kind):
    M = Projection(1000, 141, **KINDS[kind], rng=SEED).matrix()
    assert hashlib.sha256(M.astype("<f8").tobytes()).hexdigest()[:24] == GOLDEN[kind]


def test_every_kind_is_pinned():
    assert set(seeds.KINDS) == set(PURPOSES) == {options["kind"] for options in KINDS.values()}


def test_golden_trials(isa):
    X, options = np.arange(20.0).reshape(5, 4) ** 2 % 7 - 3, {"n_trials": 40, "rng": SEED}
    found = [
        fastrp.gaussian_width(X, **options).value,
        fastrp.secant_width(X, **options).value,
        fastrp.flip_rate(X, [1, 2, 0, -1.5], 3, **options).value,
        fastrp.flip_rate(X, [1, 2, 0, -1.5], 3, "sign", **options).value,
    ]
    assert_allclose(found, GOLDEN["trials"], rtol=1e-12)


def test_purposes_share_no_draws():
    draws = [words(0, purpose, 0, np.arange(64)) for purpose in Purpose.__members__.values()]
    assert len(np.unique(draws)) == np.size(draws)


def test_every_way_to_give_a_seed():
    for make in np.random.SeedSequence, np.random.default_rng, np.uint64:
        R = Projection(5, 3, rng=make(7))
        assert R == Projection(5, 3, rng=make(7)) == Projection(5, 3, rng=R.seed)
    assert Projection(5, 3, rng=2**64 - 1).seed == 2**64 - 1
    assert Projection(5, 3).seed != Projection(5, 3).seed
    generator = np.random.default_rng(0)
    assert Projection(5, 3, rng=generator) != Projection(5, 3, rng=generator)


def test_the_seed_that_each_form_of_rng_yields():
    def seed(rng):
        return Projection(5, 3, rng=rng).seed

    for entropy in 2**64, 2**127 + 5, [7], (1, 2**70), np.arange(3), range(3):
        assert seed(entropy) == np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0]
    bits = np.random.PCG64(7)
    assert seed(bits) == seed(np.random.default_rng(7)) == np.random.PCG64(7).random_raw()
    assert seed(bits) == np.random.PCG64(7).random_raw(2)[1]
    for bad in -1, [1, -1], [1.5], [[1]], [True], np.ones(2), "7":
        with pytest.raises((ValueError, TypeError), match="rng must be"):
            seed(bad)


def test_objects_stored_in_format_1_open():
    """Never regenerate this file: it stands for what users have on disk."""
    stored = pickle.loads((Path(__file__).parents[1] / "stored" / "format1.pickle").read_bytes())
    kinds = ["gaussian", "sign", "achlioptas", "thin", "sjlt", "srht"]  # those of that release
    assert stored["projections"] == [Projection(50, 9, **KINDS[kind], rng=7) for kind in kinds]
    X = np.array([[0, 0, 0], [3, 4, 0], [3, 0, 0], [0, 1, 1]])
    for index, metric in zip(stored["indexes"], ["euclidean", "cosine"] * 2, strict=True):
        assert_array_equal(index.query(None, 2), fastrp.nearest(X, None, 2, metric=metric))


@pytest.mark.parametrize("value", [Projection(5, 3), fastrp.NeighborIndex([[1]])])
def test_a_later_format_is_refused(value):
    with pytest.raises(ValueError, match="upgrade"):
        value.__setstate__({**value.__getstate__(), "format": value.__getstate__()["format"] + 1})
