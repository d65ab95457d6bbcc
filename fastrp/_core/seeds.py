"""Which matrix a seed stands for: the kinds, their options and the independent streams."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastrp._core.inputs.arrays import Array
from fastrp._core.messages import quoted
from fastrp._core.scalars import as_choice, as_count, as_real
from fastrp_ext.core import draws

MAX_D = 2**40
MAX_K = 2**24
MAX_TRIALS = 2**24
_LEAST_DENSITY = 1e-9
_DEFAULT_NONZEROS = 8  # in each column of an "sjlt" matrix


class Purpose(IntEnum):
    """The last word of every Philox counter, so that no two uses of a seed share a draw.

    These numbers are part of the seed format.
    """

    GAUSSIAN = 1
    SIGN = 2
    SPARSE = 3
    SJLT = 4
    SRHT = 5
    GAUSSIAN_WIDTH = 6
    SECANT_WIDTH = 7
    FLIP_DIRECTION = 8
    FLIP_TRIAL = 9
    DISTORTION = 10
    RADEMACHER = 11
    SUPPORT_WIDTH = 12


# Each kind of projection, with its stream. `draws.Variates` turns that into entries.
_KIND_PURPOSES = {
    "gaussian": Purpose.GAUSSIAN,
    "sign": Purpose.SIGN,
    "sparse": Purpose.SPARSE,
    "sjlt": Purpose.SJLT,
    "srht": Purpose.SRHT,
}
KINDS = tuple(_KIND_PURPOSES)


class MatrixSpec(NamedTuple):
    """Everything that a matrix's entries depend on."""

    kind: str
    d: int
    k: int
    seed: int
    purpose: int
    density: float | None = None
    nonzeros: int | None = None
    # A part of a matrix has the d columns from `first`, of the `whole_d` that the matrix has.
    first: int = 0
    whole_d: int | None = None

    def part(self, start: int, stop: int) -> "MatrixSpec":
        """Return the spec of some of these columns."""
        if stop - start == self.d:
            return self
        whole_d = self.whole_d or self.d
        return self._replace(d=stop - start, first=self.first + start, whole_d=whole_d)

    @property
    def weight(self) -> float:
        """The mean sum of a column's squared variates."""
        return self.nonzeros or self.k * (self.density or 1)

    @property
    def scale(self) -> float:
        """What a variate is multiplied by to give an entry."""
        return 1 / math.sqrt(self.weight)

    @property
    def is_sparse(self) -> bool:
        """Whether an option says how many of the entries are not zero."""
        return self.density is not None or self.nonzeros is not None

    def variates(self) -> draws.Variates:
        """Return the generator of the unscaled entries."""
        fields = self._asdict()
        fields["d"] = fields.pop("whole_d") or self.d
        return draws.Variates(**fields)


def check_kind(
    d: int, k: int, kind: str, density: float | None, nonzeros: int | None
) -> tuple[str, float | None, int | None]:
    """Check a kind and its options, and fill in the default of the one that it takes."""
    kind = as_choice(kind, "kind", KINDS)
    for name, value, owner in ("density", density, "sparse"), ("nonzeros", nonzeros, "sjlt"):
        if value is not None and kind != owner:
            raise ValueError(
                f"{name}={quoted(value)} belongs to kind={owner!r}, not {kind!r}; drop one of them."
            )
    if kind == "sparse":
        density = 1 / math.sqrt(d) if density is None else density
        return kind, as_real(density, "density", _LEAST_DENSITY, 1, "[]"), None
    if kind == "sjlt":
        if nonzeros is None:
            return kind, None, min(_DEFAULT_NONZEROS, k)
        return kind, None, as_count(nonzeros, "nonzeros", 1, k)
    return kind, None, None


def projection_spec(
    d: int, k: int, kind: str, density: float | None, nonzeros: int | None, seed: int
) -> MatrixSpec:
    """Check the arguments that describe a projection."""
    d, k = as_count(d, "d", 1, MAX_D), as_count(k, "k", 1, MAX_K)
    kind, density, nonzeros = check_kind(d, k, kind, density, nonzeros)
    return MatrixSpec(kind, d, k, seed, _KIND_PURPOSES[kind].value, density, nonzeros)


def trial_seeds(seed: int, purpose: Purpose, n_trials: int) -> Array:
    """Return a 64-bit seed for each trial. Trial t's is the same whatever `n_trials` is."""
    low, high = draws.words(seed, purpose, 0, np.arange(n_trials))[:2].astype(np.uint64)
    return low | high << 32
