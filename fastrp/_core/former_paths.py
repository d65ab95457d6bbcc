"""Modules that have moved. A pickle names a class or function by the module that defined it.

So whoever moves the definition of a public name adds its old module here.
"""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# Each former module of fastrp: a public module that has its names now, and those names.
_MOVED = {
    "_analysis": ("fastrp", ["analyze"]),
    "_estimate": ("fastrp", ["Estimate"]),
    "_info": ("fastrp", ["info"]),
    "_models": (
        "fastrp.distortion",
        ["Linear", "Lipschitz", "NearestNeighbor", "Network", "Quadratic"],
    ),
    "_pointwise": ("fastrp.distortion", ["Activation", "Loss"]),
}


class _FormerModule(ModuleType):
    """Stands in for a module that has moved, and imports nothing until a name is asked for."""

    def __getattr__(self, name: str) -> Any:
        present, names = _MOVED[self.__name__.removeprefix("fastrp.")]
        if name not in names:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(import_module(present), name)


def restore_former_paths() -> None:
    """Make the former modules importable."""
    for name in _MOVED:
        module = sys.modules[f"fastrp.{name}"] = _FormerModule(f"fastrp.{name}")
        setattr(sys.modules["fastrp"], name, module)
