"""Lends a Python object to compiled code, as a handle.

A handle points to a `Loan`, and to the compiled object in it that the kernels take. Numba counts
the references to a handle, so both live as long as compiled code holds one, in a container too.

Numba never releases the references of a function that an exception passes through. So the end of
the call from Python empties the loan, unless compiled code has stored the handle in a container.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

from numba import extending, types
from numba.core import cgutils, imputils
from numba.extending import NativeValue

from fastrp._core.version import __version__
from fastrp.jit._errors import Loan

_LAYOUT = 2  # raise it whenever `_HandleModel` changes, so that cached code is compiled again
SHAPE = types.UniTuple(types.intp, 2)
_constants: list[Loan] = []  # machine code holds their addresses, and Numba never frees that
# The handles among a function's arguments, by the builder of the code that unboxes them.
_arguments: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()


class HandleType(types.Type):
    """The Numba type of a lent object. Each lent class has a subclass."""

    def __init__(self) -> None:
        # With the release in the name, code that Numba cached for other kernels is not loaded.
        lent = type(self).__name__.removesuffix("Type")
        super().__init__(name=f"fastrp-{__version__}-{_LAYOUT}.{lent}")


class _HandleModel(extending.models.StructModel):
    def __init__(self, manager: Any, handle_type: HandleType) -> None:
        members = [
            ("meminfo", types.MemInfoPointer(types.voidptr)),  # owns a reference to the loan
            ("loan", types.voidptr),
            ("owner", types.voidptr),
            ("native", types.voidptr),
            ("flag_address", types.uintp),  # of the loan's `is_stored`, or 0 for a global
            ("shape", SHAPE),
        ]
        super().__init__(manager, handle_type, members)

    def as_data(self, builder: Any, value: Any) -> Any:
        """Set `is_stored`. Numba converts by this method whatever it puts in a container."""
        address = self.get(builder, value, "flag_address")
        with builder.if_then(cgutils.is_not_null(builder, address)):
            builder.store(cgutils.true_byte, builder.inttoptr(address, cgutils.voidptr_t))
        return super().as_data(builder, value)


def register_handle(cls: type, handle_type: type[HandleType], lend: Callable[[Any], Loan]) -> None:
    """Let instances of `cls` be arguments, results and globals of compiled code.

    `lend` is a module's function. It runs each time that an instance is passed, and may raise.
    """
    instance = handle_type()
    extending.typeof_impl.register(cls)(lambda value, context: instance)
    extending.register_model(handle_type)(_HandleModel)
    extending.make_attribute_wrapper(handle_type, "shape", "shape")
    extending.unbox(handle_type)(lambda _, owner, c: _unbox(instance, lend, owner, c))
    extending.box(handle_type)(_box)

    @imputils.lower_constant(handle_type)
    def constant(context: Any, builder: Any, _: HandleType, owner: Any) -> Any:
        return _constant(context, builder, instance, lend(owner))


def _unbox(handle_type: HandleType, lend: Callable[[Any], Loan], owner: Any, c: Any) -> NativeValue:
    handle = c.context.make_helper(c.builder, handle_type)
    function = c.pyapi.unserialize(c.pyapi.serialize_object(lend))
    with ExitStack() as stack:
        with cgutils.early_exit_if_null(c.builder, stack, function):
            pass
        loan = c.pyapi.call_function_objargs(function, [owner])
        c.pyapi.decref(function)
        with cgutils.early_exit_if_null(c.builder, stack, loan):
            pass
        native, shape, address = (
            c.pyapi.object_getattr_string(loan, name)
            for name in ("native", "shape", "flag_address")
        )
        handle.meminfo = c.pyapi.nrt_meminfo_new_from_pyobject(cgutils.voidptr_t(None), loan)
        handle.loan, handle.owner, handle.native = loan, owner, native
        handle.shape = c.unbox(SHAPE, shape).value
        handle.flag_address = c.unbox(types.uintp, address).value
        for reference in (loan, native, shape, address):
            c.pyapi.decref(reference)
    failed = cgutils.is_null(c.builder, handle.loan)
    return NativeValue(handle._getvalue(), is_error=failed, cleanup=lambda: _end_call(handle, c))


def _end_call(handle: Any, c: Any) -> None:
    """Close a loan as the call returns to Python, and fail the call if the loan holds an error."""
    if c.builder.function.function_type.return_type != c.pyapi.pyobj:
        return  # the object came from an `objmode` block, and no call is returning
    handles = _arguments.setdefault(c.builder, [])
    if handle not in handles:
        handles.append(handle)
    with c.builder.if_then(cgutils.is_not_null(c.builder, handle.loan)):
        with c.pyapi.err_push():
            error = c.pyapi.object_getattr_string(handle.loan, "error")
        _close(handle, c)
        has_error = c.builder.icmp_unsigned("!=", error, c.pyapi.borrow_none())
        with cgutils.if_unlikely(c.builder, has_error):
            for other in handles:  # returning from here skips the cleanup of the later arguments
                _close(other, c)
            c.pyapi.err_clear()
            c.pyapi.raise_object(error)
            c.builder.ret(c.pyapi.get_null_object())
        c.pyapi.decref(error)


def _close(handle: Any, c: Any) -> None:
    """Close a loan, if it is open, and empty it if no container holds it."""
    # No Python function runs here, for it would take a pending Ctrl-C and so leak the result.
    with c.builder.if_then(cgutils.is_not_null(c.builder, handle.loan)), c.pyapi.err_push():
        for name in "is_open", "error":
            c.pyapi.object_setattr_string(handle.loan, name, c.pyapi.borrow_none())
        is_stored = c.builder.load(c.builder.inttoptr(handle.flag_address, cgutils.voidptr_t))
        with c.builder.if_then(cgutils.is_null(c.builder, is_stored)):
            for name in "owner", "native":
                c.pyapi.object_setattr_string(handle.loan, name, c.pyapi.borrow_none())
        handle.loan = cgutils.voidptr_t(None)


def _box(handle_type: HandleType, value: Any, c: Any) -> Any:
    """Return the lent object. If its loan has been emptied, the call's arguments still hold it."""
    owner = c.context.make_helper(c.builder, handle_type, value).owner
    c.pyapi.incref(owner)
    c.context.nrt.decref(c.builder, handle_type, value)
    return owner


def _constant(context: Any, builder: Any, handle_type: HandleType, loan: Loan) -> Any:
    loan.is_open = False
    _constants.append(loan)
    handle = context.make_helper(builder, handle_type)
    handle.loan = context.add_dynamic_addr(builder, id(loan), info=handle_type.name)
    handle.owner = context.add_dynamic_addr(builder, id(loan.owner), info=handle_type.name)
    handle.native = context.add_dynamic_addr(builder, id(loan.native), info=handle_type.name)
    handle.shape = context.get_constant_generic(builder, SHAPE, loan.shape)
    return handle._getvalue()
