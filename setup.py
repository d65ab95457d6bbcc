"""Builds the extension modules; everything else is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SIMD = Path("fastrp_ext/simd")
# Contraction into fused multiply-adds would change the random bits and the exact distances.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]
# Python's own flags make signed integers wrap, which puts index arithmetic into every tile's loop.
FLAGS += ["-fno-wrapv", "-fstrict-overflow"]


def extension(driver: Path) -> Extension:
    """Describe one Cython driver. The tiles are linked into `isa`, which lends them to the rest."""
    has_tiles = driver.stem == "isa"
    return Extension(
        f"fastrp_ext.{driver.stem}",
        [str(path) for path in (driver, *(sorted(SIMD.glob("*.c")) if has_tiles else ()))],
        depends=[str(path) for path in sorted(SIMD.glob("*.h" if has_tiles else "tiles.h"))],
        include_dirs=[str(SIMD)],
        extra_compile_args=FLAGS,
    )


setup(
    ext_modules=cythonize(
        [extension(driver) for driver in sorted(Path("fastrp_ext").glob("*.pyx"))],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
