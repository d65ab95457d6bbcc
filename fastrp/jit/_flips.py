"""`flip_probability` in compiled code."""

import math
from typing import Any

from numba import types
from numba.core.errors import TypingError
from numba.extending import overload

from fastrp.flips import LARGEST_COSINE, LARGEST_K, flip_probability
from fastrp.jit._calls import in_python, kernel

_flip_chance = kernel("fastrp_ext.montecarlo.chances", "flip_chance", types.float64)
_refuse = in_python(flip_probability)


@overload(flip_probability)
def _compile_flip_probability(cosine: Any, k: Any, log: Any = False) -> Any:
    for name, given in ("cosine", cosine), ("k", k):
        if not isinstance(given, types.Float | types.Integer):
            raise TypingError(
                f"In compiled code, flip_probability takes one real number as {name}, "
                f"not {given}; call it for each value."
            )

    def compiled(cosine: Any, k: Any, log: Any = False) -> Any:
        magnitude = abs(types.float64(cosine))
        if not (magnitude <= LARGEST_COSINE and 1 <= k <= LARGEST_K and k == int(k)):
            _refuse(cosine, k)
            return math.nan  # reached only in a `prange` loop
        return _flip_chance(min(magnitude, 1.0), types.float64(k), bool(log))

    return compiled
