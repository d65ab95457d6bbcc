"""Measures the entries of the tables of costs, on one thread and through the real kernels.

shared      the measurements for `fastrp._core.runtime.costs`
projection  those for `fastrp.projection._costs`
search      those for `fastrp.neighbors._screens.costs`
timing      the clock, and the fit of several costs at once
"""

from collections.abc import Iterator

from . import projection, search, shared
from .timing import multiply_seconds


def report() -> Iterator[str]:
    """Yield a line for each entry: its name, its value, the measured one and their ratio."""
    for module in shared, projection, search:
        table = module.costs
        measured = {name: cost for each in module.MEASUREMENTS for name, cost in each().items()}
        if table is shared.costs:
            measured["MULTIPLY_SECONDS"] = multiply_seconds()
        yield f"\n{table.__name__:36} {'constant':>10} {'measured':>10} {'ratio':>7}"
        for name in filter(str.isupper, vars(table)):
            constant, cost = getattr(table, name), measured[name]
            yield f"{name:36} {constant:10.3g} {cost:10.3g} {cost / constant:7.2f}"
