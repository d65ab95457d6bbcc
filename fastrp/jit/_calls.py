"""Calls from compiled code: to a kernel, and to Python for what the kernel declines.

A kernel never raises. It returns whether it has done the work, and declines bad input. The same
arguments then go to a Python function, which does the work in the general way or raises, so every
check and every message exists once:

    if not project_row(R, x, len(x), y):
        project_in_python(R, x, y)
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from fastrp.jit._errors import Waiting, fails
from fastrp.jit._handles import HandleType


def is_row(x: Any) -> bool:
    """Say whether a Numba type is that of a 1-D array of real numbers."""
    real = types.Float | types.Integer | types.Boolean
    return isinstance(x, types.Array) and x.ndim == 1 and isinstance(x.dtype, real)


def kernel(module: str, name: str, result: Any = types.intc) -> Any:
    """Return a Cython `cdef api ... noexcept nogil` function, for compiled code to call.

    A handle arrives as a `void*` to its native object, an array as a pointer to its first element,
    an integer or boolean as `Py_ssize_t`, and a float as `double`. The call goes by name and not by
    address, so that Numba can cache the caller on disk.
    """
    symbol = f"{module}.{name}"
    binding.add_symbol(symbol, get_cython_function_address(module, name))

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        values = [_in_c(context, builder, *each) for each in _unpacked(builder, signature, packed)]
        c_type = ir.FunctionType(context.get_value_type(result), [each.type for each in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, c_type, symbol), values)

    return _variadic(result, generate)


def in_python(function: Callable[..., object]) -> Any:
    """Return a module's function for compiled code to call, with or without the GIL.

    A handle, which must come first, arrives as its `Loan`. The function writes its results into the
    arrays that it is given, and what it raises is raised by the compiled code. Where `prange` would
    drop that, the compiled code goes on, so the function must first fill the arrays with NaN.
    """

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        python = context.get_python_api(builder)
        environment = context.get_env_manager(builder)
        gil = python.gil_ensure()
        with python.err_push(keep_new=True):  # an earlier `prange` loop may have left an error set
            objects = [python.unserialize(python.serialize_object(f)) for f in (fails, function)]
            for numba_type, value in _unpacked(builder, signature, packed):
                if isinstance(numba_type, HandleType):
                    objects.append(context.make_helper(builder, numba_type, value).loan)
                    python.incref(objects[-1])
                else:
                    context.nrt.incref(builder, numba_type, value)  # boxing takes a reference
                    objects.append(python.from_native_value(numba_type, value, environment))
            answer = python.call_function_objargs(objects[0], objects[1:])
            false = python.bool_from_bool(cgutils.false_bit)
            failed = builder.icmp_unsigned("!=", answer, false)
            for reference in (*objects, answer, false):
                python.decref(reference)
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, answer)):
            context.call_conv.return_exc(builder)  # Ctrl-C came before `fails` could catch it
        with cgutils.if_unlikely(builder, failed):
            context.call_conv.return_user_exc(builder, Waiting)
        return context.get_dummy_value()

    return _variadic(types.none, generate)


def _variadic(result: Any, generate: Callable[..., Any]) -> Any:
    def typed(typing_context: Any, *arguments: Any) -> Any:
        return result(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(typed)


def _unpacked(builder: Any, signature: Any, packed: Any) -> list[tuple[Any, Any]]:
    """Return the type and the value of each argument of a `_variadic` function."""
    return list(zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True))


def _in_c(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    if isinstance(numba_type, HandleType):
        return context.make_helper(builder, numba_type, value).native
    if isinstance(numba_type, types.Array):
        data = context.make_array(numba_type)(context, builder, value).data
        return builder.bitcast(data, cgutils.voidptr_t)
    c_type = types.float64 if isinstance(numba_type, types.Float) else types.intp
    return context.cast(builder, value, numba_type, c_type)
