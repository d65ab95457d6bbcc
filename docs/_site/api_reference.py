"""Keeps the API reference whole and fastrp's own, and links the manual's code spans to it."""

import pkgutil
from importlib import import_module

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util import logging
from sphinx.util.nodes import make_refnode

import fastrp

_FOUND = [found.name for found in pkgutil.iter_modules(fastrp.__path__)]
# Only Numba calls what `fastrp.jit` offers.
PUBLIC_MODULES = ["fastrp"] + [f"fastrp.{x}" for x in _FOUND if x[0] != "_" and x != "jit"]
# The pages call their objects by these names.
VARIABLES = {"R": "Projection", "index": "NeighborIndex", "report": "Report"}


def skip_foreign_member(
    app: Sphinx, owner: str, name: str, member: object, skip: bool, options: object
) -> bool | None:
    """Leave out what a class inherits from scikit-learn or from a builtin."""
    definition = member.fget if isinstance(member, property) else member
    module = getattr(definition, "__module__", None) or ""
    return None if module.startswith("fastrp") else True


def report_missing_names(app: Sphinx, env: BuildEnvironment) -> None:
    """Warn of each public object that the reference has under none of its names."""
    listed = [
        pkgutil.resolve_name(name)
        for name, entry in env.domains.python_domain.objects.items()
        if entry.objtype in ("class", "function") and not entry.aliased
    ]
    for module in map(import_module, PUBLIC_MODULES):
        for name in getattr(module, "__all__", ()):
            if getattr(module, name) not in listed:
                logging.getLogger(__name__).warning(f"docs/api lacks {module.__name__}.{name}")


def full_names(code: str) -> list[str]:
    """Return the public names for which a span such as `index.query(Q)` may stand."""
    first, dot, rest = code.removeprefix("fastrp.").partition("(")[0].partition(".")
    name = VARIABLES.get(first, first) + dot + rest if dot else first
    return [f"{module}.{name}" for module in PUBLIC_MODULES]


def link_code_spans(app: Sphinx, doctree: nodes.document, page: str) -> None:
    objects = app.env.domains.python_domain.objects
    for span in list(doctree.findall(nodes.literal)):
        if isinstance(span.parent, nodes.reference | nodes.title):
            continue
        for name in full_names(span.astext()):
            entry = objects.get(name)
            # A bare `distortion` is an argument or a method, and not the module.
            if entry and (entry.objtype != "module" or name == span.astext()):
                link = make_refnode(
                    app.builder, page, entry.docname, entry.node_id, span.deepcopy()
                )
                span.replace_self(link)
                break


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_foreign_member)
    app.connect("env-check-consistency", report_missing_names)
    app.connect("doctree-resolved", link_code_spans)
