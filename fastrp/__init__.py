"""Compiled kernels for random projection, and the theory of what learning loses by it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

try:
    import_module("fastrp_ext.core.isa")
except ModuleNotFoundError as error:
    raise ImportError(
        "fastrp's compiled extension is not built. In the source folder, with a C compiler "
        "installed, run: python -m pip install -e ."
    ) from error

from fastrp._core.bits import Bits
from fastrp._core.estimate import Estimate
from fastrp._core.former_paths import restore_former_paths
from fastrp._core.info import info
from fastrp._core.version import __version__ as __version__
from fastrp.dimensions import gordon_dim, jl_dim
from fastrp.flips import FlipRate, cosines, flip_probability, flip_rate
from fastrp.neighbors import NeighborIndex, Neighbors, class_distances, nearest, nn_margin, rerank
from fastrp.nets import Net, Traversal, farthest_first, gamma_net, separated_subset
from fastrp.projection import Projection, project
from fastrp.width import (
    DistanceRatios,
    distance_ratios,
    gaussian_width,
    secant_width,
    support_width,
)
from fastrp_ext import numba_hook as _numba_hook

if TYPE_CHECKING:
    from fastrp.distortion import compressive_distortion, distortion_bound, rademacher_complexity
    from fastrp.report import Report
    from fastrp.report._analysis import analyze

# Loaded on first use, since they bring in more of SciPy, or an extra.
_LAZY_MODULES: tuple[str, ...] = (
    "bounds",
    "dask",
    "datasets",
    "distortion",
    "learn",
    "random_projection",
)
_LAZY_NAMES: dict[str, str] = {
    "Report": "report",
    "analyze": "report._analysis",
    "compressive_distortion": "distortion",
    "distortion_bound": "distortion",
    "rademacher_complexity": "distortion",
}

__all__ = [
    "Bits",
    "DistanceRatios",
    "Estimate",
    "FlipRate",
    "NeighborIndex",
    "Neighbors",
    "Net",
    "Projection",
    "Report",
    "Traversal",
    "analyze",
    "class_distances",
    "compressive_distortion",
    "cosines",
    "distance_ratios",
    "distortion_bound",
    "farthest_first",
    "flip_probability",
    "flip_rate",
    "gamma_net",
    "gaussian_width",
    "gordon_dim",
    "info",
    "jl_dim",
    "nearest",
    "nn_margin",
    "project",
    "rademacher_complexity",
    "rerank",
    "secant_width",
    "separated_subset",
    "support_width",
]

restore_former_paths()

_numba_hook.register()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _LAZY_MODULES:
            return import_module(f"fastrp.{name}")
        if name in _LAZY_NAMES:
            return getattr(import_module(f"fastrp.{_LAZY_NAMES[name]}"), name)
        raise AttributeError(f"module 'fastrp' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY_NAMES})  # help() would import any module listed
