"""Registers fastrp with Numba in a program that imports both, and costs other programs nothing.

Numba imports this module, by an entry point, in every program that compiles anything. That is why
it lies outside the package `fastrp`, whose import is slow.
"""

import sys
from importlib import import_module
from typing import Any


def register() -> None:
    """Register if both are imported. Numba's first compilation and `import fastrp` call this."""
    if sys.modules.get("fastrp") and sys.modules.get("numba"):
        import_module("fastrp.jit").register()


def numba_type(value: Any) -> Any:
    """Return a value's `_numba_type_`, which `numba.typed.List` may ask before any compilation."""
    register()
    if not sys.modules.get("numba"):
        raise AttributeError("_numba_type_")
    return sys.modules["numba"].typeof(value)
