"""`R(x)` and `R.signs(x)` in compiled code."""

from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import overload, overload_method
from numba.np.numpy_support import as_dtype

from fastrp._core.inputs.arrays import FLOAT32, FLOAT64, SAFE_SQUARES, Array, working_type
from fastrp._core.runtime.team import Team
from fastrp.jit._bits import new_bits
from fastrp.jit._calls import in_python, is_row, kernel
from fastrp.jit._errors import Loan
from fastrp.jit._handles import SHAPE, HandleType, register_handle
from fastrp.projection import Projection
from fastrp.projection._plan import kept_plan, plan_for
from fastrp_ext.projection.rows import RowProjector, tile_type


class ProjectionType(HandleType, types.Callable):
    """A call of one is a call of `_project`, with the projection as its first argument."""

    def get_call_type(self, context: Any, args: tuple[Any, ...], kws: dict[str, Any]) -> Any:
        if kws or len(args) != 1 or not is_row(args[0]):
            given = ", ".join([*map(str, args), *(f"{name}=" for name in kws)])
            raise TypingError(
                f"In compiled code, R(x) takes only a 1-D array of real numbers, not ({given}); "
                "project one row at a time, or call R from Python."
            )
        function = context.resolve_value_type(_project)
        return function.get_call_type(context, (self, *args), {}).as_method()

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True  # none is fixed in advance

    def get_impl_key(self, signature: Any) -> Any:
        return cpu_target.typing_context.resolve_value_type(_project).get_impl_key(signature)


def _lend(R: Projection) -> Loan:
    """Lend R with any matrix that is cached. Else the first row, whose type decides, draws one."""
    projector = RowProjector(SAFE_SQUARES)
    for dtype in FLOAT32, FLOAT64:
        plan = kept_plan(R._spec, dtype)
        if plan is not None and plan.drawn_product is not None:
            projector.keep(plan.drawn_product)
    return Loan(R, projector, R.shape)


def _project_declined(loan: Loan, x: Array, y: Array) -> None:
    """Check and project a row that the kernel declined, and give it the matrix if that fits."""
    y[:] = np.nan
    y[:] = loan.owner(x, workers=1)
    product = plan_for(loan.owner._spec, y.dtype).row_product(Team(1))
    if product is not None:
        loan.native.keep(product)


register_handle(Projection, ProjectionType, _lend)
_project_row = kernel("fastrp_ext.projection.rows", "project_row")
_project_in_python = in_python(_project_declined)


def _project(R: Projection, x: Array) -> Array:
    """Give Numba a Python function to which it can attach the overload below."""
    return R(x)


@overload(_project)
def _compile_project(R: Any, x: Any) -> Any:
    given = as_dtype(x.dtype)
    working = working_type(np.empty(0, given))
    type_number, size, working_size = tile_type(given), given.itemsize, working.itemsize

    def in_place(R: Any, x: Any) -> Any:
        y = np.empty(R.shape[0], working)
        if not _project_row(R, x, len(x), type_number, size, y, working_size):
            _project_in_python(R, x, y)
        return y

    def from_copy(R: Any, x: Any) -> Any:
        row = np.empty(len(x), working)
        for j in range(len(x)):
            row[j] = x[j]
        return _project(R, row)

    return in_place if x.is_c_contig and x.aligned and type_number >= 0 else from_copy


@infer_getattr
class _Shape(AttributeTemplate):
    """A callable type's methods must be keyed by its instance, and that hides its class's shape."""

    key = ProjectionType()

    def resolve_shape(self, R: Any) -> Any:
        return SHAPE


@overload_method(ProjectionType(), "signs")
def _compile_signs(R: Any, X: Any) -> Any:
    if not is_row(X):
        raise TypingError(
            f"In compiled code, R.signs takes only a 1-D array of real numbers, not {X}; "
            "take one row at a time, or call it from Python."
        )

    def signs(R: Any, X: Any) -> Any:
        y = R(X)
        packed = np.zeros((len(y) + 7) // 8, np.uint8)
        for j in range(len(y)):
            packed[j >> 3] |= (y[j] > 0) * (128 >> (j & 7))
        return new_bits(packed, len(y))

    return signs
