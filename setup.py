"""Builds the extension modules; everything else is in pyproject.toml."""

import os
import subprocess
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SIMD = Path("fastrp_ext/simd")
# Contraction into fused multiply-adds would change the random bits and the exact distances.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]
# Python's own flags make signed integers wrap, which puts index arithmetic into every tile's loop.
FLAGS += ["-fno-wrapv", "-fstrict-overflow"]
# Cython generates this module, to hold the memoryview code that each driver would repeat.
SHARED = "fastrp_ext.core.cython_support"


def extension(driver: Path) -> Extension:
    """Describe one Cython driver. The tiles are linked into `isa`, which lends them to the rest."""
    has_tiles = driver.stem == "isa"
    return Extension(
        ".".join(driver.with_suffix("").parts),
        [str(path) for path in (driver, *(sorted(SIMD.glob("*.c")) if has_tiles else ()))],
        depends=[str(path) for path in sorted(SIMD.glob("*.h" if has_tiles else "tiles.h"))],
        include_dirs=[str(SIMD)],
        extra_compile_args=FLAGS,
    )


class BuildExtensions(build_ext):
    """Uses every core, and leaves out AVX-VNNI where binutils is older than 2.36."""

    def build_extensions(self) -> None:
        probe = [*self.compiler.compiler_so, "-x", "c", "-c", "-o", os.devnull, "-"]
        source = b'__asm__("{vex} vpdpbusd %ymm0, %ymm1, %ymm2");'
        if subprocess.run(probe, input=source, capture_output=True).returncode:
            self.compiler.define_macro("FASTRP_NO_AVXVNNI")
        self.parallel = os.cpu_count()
        super().build_extensions()


if __name__ == "__main__":  # on macOS, Cython's worker processes import this file again
    setup(
        ext_modules=cythonize(
            [
                Extension(SHARED, ["build/cython/cython_support.c"], extra_compile_args=["-g0"]),
                *(extension(driver) for driver in sorted(Path("fastrp_ext").rglob("*.pyx"))),
            ],
            nthreads=os.cpu_count(),
            build_dir="build/cython",
            shared_utility_qualified_name=SHARED,
            compiler_directives={
                "language_level": 3,
                "boundscheck": False,
                "wraparound": False,
                "initializedcheck": False,
                "cdivision": True,
                "auto_pickle": False,
                # No module changes its own state after import, but for the tests' `isa.choose`.
                "freethreading_compatible": True,
            },
        ),
        cmdclass={"build_ext": BuildExtensions},
    )
