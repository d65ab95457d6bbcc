"""The checked arguments of one call of `analyze`."""

from dataclasses import dataclass
from typing import Any

from fastrp._core.runtime.team import Team
from fastrp._core.seeds import MatrixSpec, projection_spec
from fastrp.neighbors._metrics import Metric


@dataclass(frozen=True)
class Settings:
    """The arguments that the measurements and the advised code share."""

    ks: list[int]
    kind_options: dict[str, Any]  # the kind that the user named, with its density and nonzeros
    metric: Metric
    team: Team
    seed: int
    has_groups: bool

    def options_of(self, kind: str) -> dict[str, Any]:
        """Return the options of a kind: the user's for the one named, and else the defaults."""
        defaults = {"kind": kind, "density": None, "nonzeros": None}
        return self.kind_options if kind == self.kind_options["kind"] else defaults

    def spec(self, kind: str, d: int, k: int) -> MatrixSpec:
        """Describe the one matrix of this kind and shape that is both measured and advised."""
        return projection_spec(d, k, **self.options_of(kind), seed=0)
