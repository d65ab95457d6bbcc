"""Modules that stored pickles name, since they once defined a public class.

Whoever moves the definition of a public class adds its old module here.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# Each former module, and a public one that has its classes.
_MOVED = {
    "fastrp._estimate": "fastrp",
    "fastrp._models": "fastrp.distortion",
    "fastrp._pointwise": "fastrp.distortion",
}


class _FormerModule(ModuleType):
    """Stands in for a module that has moved, and imports nothing until a class is asked for."""

    def __getattr__(self, name: str) -> Any:
        if not name[0].isupper():  # tools that look through every module ask for `__file__`
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MOVED[self.__name__]), name)


def restore_former_paths() -> None:
    """Make the former modules importable."""
    sys.modules.update({name: _FormerModule(name) for name in _MOVED})
