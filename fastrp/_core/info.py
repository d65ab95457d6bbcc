"""What this installation runs on."""

from __future__ import annotations

import platform
from typing import Any

import numpy as np
import scipy

from fastrp._core.runtime.thread_limits import default_workers
from fastrp._core.version import __version__
from fastrp_ext.core import isa


def info() -> dict[str, Any]:
    """Report the instruction set in use, the default thread count and the versions.

    The environment variable FASTRP_ISA, read at import, forces one of `available_isas`.

    Examples
    --------
    >>> info()["available_isas"][0]
    'baseline'
    """
    return {
        "version": __version__,
        "isa": isa.chosen(),
        "available_isas": isa.available(),
        "workers": default_workers(),
        "machine": platform.machine(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "scipy": scipy.__version__,
    }
