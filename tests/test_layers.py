"""The rules on imports that import-linter, which `./run lint` runs, cannot check."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CYTHON_FILES = sorted([*ROOT.glob("fastrp_ext/*/*.pyx"), *ROOT.glob("fastrp_ext/*/*.pxd")])


def own_modules_named(source):
    """Return what a Cython source imports from fastrp, fastrp_ext or a relative path."""
    named = re.findall(r"^\s*from\s+(\S+)\s+c?import\b", source, re.M)
    for listed in re.findall(r"^\s*c?import\s+([^#\n]+)", source, re.M):
        named += [each.split()[0] for each in listed.split(",")]
    return [name for name in named if name.startswith(("fastrp", "."))]


def test_every_form_of_import_is_seen():
    source = "from fastrp.a cimport b\n    import os, fastrp_ext.c as c\nfrom ..d import e\n"
    assert own_modules_named(source) == ["fastrp.a", "..d", "fastrp_ext.c"]


@pytest.mark.skipif(not CYTHON_FILES, reason="a wheel's tests run without the sources")
def test_a_cython_file_imports_only_its_own_folder_and_core():
    for file in CYTHON_FILES:
        allowed = ["fastrp_ext", "core"], ["fastrp_ext", file.parent.name]
        for name in own_modules_named(file.read_text(encoding="utf-8")):
            assert name.split(".")[:2] in allowed, (file, name)
