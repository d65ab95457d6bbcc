"""`Bits` in compiled code: its `packed` bytes, `shape`, `len` and `bits[i]`."""

import operator
from typing import Any

import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, overload, overload_attribute

from fastrp._core.bits import Bits
from fastrp._core.inputs.bit_rows import as_bits


class BitsType(types.Type):
    """Rows of bits, or with one axis a single point. Its bytes are read-only and in C order."""

    def __init__(self, ndim: int) -> None:
        self.ndim, self.packed = ndim, types.Array(types.uint8, ndim, "C", readonly=True)
        super().__init__(name=f"fastrp.Bits({ndim}d)")


@extending.register_model(BitsType)
class _BitsModel(extending.models.StructModel):
    def __init__(self, manager: Any, bits_type: BitsType) -> None:
        super().__init__(manager, bits_type, [("packed", bits_type.packed), ("n_bits", types.intp)])


extending.typeof_impl.register(Bits)(lambda bits, context: BitsType(bits.packed.ndim))
extending.make_attribute_wrapper(BitsType, "packed", "packed")
extending.make_attribute_wrapper(BitsType, "n_bits", "_n_bits")


def _parts(bits: Bits) -> tuple[Any, int]:
    return np.ascontiguousarray(as_bits(bits, "Bits").packed), bits.shape[-1]


def _call(function: Any, argument: Any, c: Any) -> Any:
    """Return the result of a Python function of the items in a tuple, or NULL after an error."""
    callee = c.pyapi.unserialize(c.pyapi.serialize_object(function))
    result = c.pyapi.call(callee, argument)
    for reference in callee, argument:
        c.pyapi.decref(reference)
    return result


@extending.unbox(BitsType)
def _unbox(bits_type: BitsType, owner: Any, c: Any) -> NativeValue:
    bits = c.context.make_helper(c.builder, bits_type)
    parts = _call(_parts, c.pyapi.tuple_pack([owner]), c)
    failed = cgutils.is_null(c.builder, parts)
    with c.builder.if_then(c.builder.not_(failed)):
        bits.packed = c.unbox(bits_type.packed, c.pyapi.tuple_getitem(parts, 0)).value
        bits.n_bits = c.unbox(types.intp, c.pyapi.tuple_getitem(parts, 1)).value
        # The array's memory keeps its Python object alive, so the tuple may go.
        c.pyapi.decref(parts)
    return NativeValue(bits._getvalue(), is_error=failed)


@extending.box(BitsType)
def _box(bits_type: BitsType, value: Any, c: Any) -> Any:
    bits = c.context.make_helper(c.builder, bits_type, value)
    parts = types.Tuple([bits_type.packed, types.intp])
    both = c.context.make_tuple(c.builder, parts, [bits.packed, bits.n_bits])
    return _call(Bits, c.box(parts, both), c)


@intrinsic
def new_bits(typing_context: Any, packed: Any, n_bits: Any) -> Any:
    """Wrap bytes in C order, whose padding is 0."""
    bits_type = BitsType(packed.ndim)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = context.make_helper(builder, bits_type)
        bits.packed, bits.n_bits = arguments
        context.nrt.incref(builder, bits_type.packed, bits.packed)
        return bits._getvalue()

    return bits_type(bits_type.packed, types.intp), generate


@overload_attribute(BitsType, "shape")
def _compile_shape(bits: Any) -> Any:
    def shape(bits: Any) -> Any:
        return bits.packed.shape[:-1] + (bits._n_bits,)  # noqa: RUF005, as Numba compiles no star

    return shape


@overload(len)
def _compile_len(bits: Any) -> Any:
    def length(bits: Any) -> Any:
        return bits.shape[0]

    return length if isinstance(bits, BitsType) else None


@overload(operator.getitem)
def _compile_row(bits: Any, row: Any) -> Any:
    def one_row(bits: Any, row: Any) -> Any:
        return new_bits(bits.packed[row], bits._n_bits)

    has_rows = isinstance(bits, BitsType) and bits.ndim == 2
    return one_row if has_rows and isinstance(row, types.Integer) else None
