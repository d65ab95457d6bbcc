"""The rules on imports that import-linter, which `./run lint` runs, cannot check."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import fastrp

ROOT = Path(__file__).parents[2]
EXTENSION = ROOT / "fastrp_ext"
CYTHON_FILES = sorted([*EXTENSION.rglob("*.pyx"), *EXTENSION.rglob("*.pxd")])
# From the bottom up. The folders of one line do not import each other.
CYTHON_LAYERS = [
    ["core"],
    ["search.metrics", "projection", "montecarlo"],
    ["search.collect"],
    ["search.walk"],
    ["search.bits", "search.codes", "search.float_tree", "search.postings"],
    ["search.approximate", "search.per_class"],
    ["search.single"],
    ["nets"],
]


def own_modules_named(source):
    """Return what a Cython source imports from fastrp, fastrp_ext or a relative path."""
    named = re.findall(r"^\s*from\s+(\S+)\s+c?import\b", source, re.M)
    for listed in re.findall(r"^\s*c?import\s+([^#\n]+)", source, re.M):
        named += [each.split()[0] for each in listed.split(",")]
    return [name for name in named if name.startswith(("fastrp", "."))]


def test_every_form_of_import_is_seen():
    source = "from fastrp.a cimport b\n    import os, fastrp_ext.c as c\nfrom ..d import e\n"
    assert own_modules_named(source) == ["fastrp.a", "..d", "fastrp_ext.c"]


def test_a_cython_file_imports_only_its_own_folder_and_those_below():
    levels = {folder: level for level, line in enumerate(CYTHON_LAYERS) for folder in line}
    folders = {file: ".".join(file.parent.relative_to(EXTENSION).parts) for file in CYTHON_FILES}
    assert set(folders.values()) == set(levels)
    for file, own in folders.items():
        for name in own_modules_named(file.read_text(encoding="utf-8")):
            module = name.removeprefix("fastrp_ext.")
            folder = module if module in levels else module.rpartition(".")[0]
            assert folder == own or levels[folder] < levels[own], (file, name)


def test_every_package_has_a_map_of_its_files_and_says_what_it_offers():
    for init in [*ROOT.glob("fastrp/*/**/__init__.py"), *EXTENSION.glob("*/**/__init__.py")]:
        source = init.read_text(encoding="utf-8")
        words = set(re.findall(r"\w+", re.split(r"(?m)^(from|import|__all__) ", source)[0]))
        files = [*init.parent.glob("*.py"), *init.parent.glob("*.pyx")]
        names = {file.stem for file in files} | {p.parent.name for p in init.parent.glob("*/*.py")}
        assert names - {"__init__"} <= words and "__all__" in source, init


def imported_at_run_time(node, modules):
    """Yield those of `modules` that a syntax tree imports, other than for type checking."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names if alias.name in modules)
    if isinstance(node, ast.ImportFrom) and node.module in modules:
        for alias in node.names:
            submodule = f"{node.module}.{alias.name}"
            yield submodule if submodule in modules else node.module
    for child in ast.iter_child_nodes(node):
        yield from imported_at_run_time(child, modules)


def test_no_file_imports_a_package_that_imports_it():
    """import-linter compares siblings only, and a folder's `__init__` is not its files' sibling."""
    package, files = Path(fastrp.__file__).parent, {}
    for file in package.rglob("*.py"):
        dotted = ".".join(file.relative_to(package.parent).with_suffix("").parts)
        files[dotted.removesuffix(".__init__")] = file
    imports = {
        module: set(imported_at_run_time(ast.parse(file.read_bytes()), files))
        for module, file in files.items()
    }
    order = list(TopologicalSorter(imports).static_order())  # raises CycleError, naming the cycle
    assert order.index("fastrp._core.inputs.arrays") < order.index("fastrp.projection")
