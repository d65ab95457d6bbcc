from typing import Any

import numpy as np

from fastrp_ext.aliases import Array, Float64s, Int64s
from fastrp_ext.core.file_watch import FileWatch
from fastrp_ext.search.approximate.link_walk import LinkWalk
from fastrp_ext.search.single.encode import QueryEncoder
from fastrp_ext.search.walk.descent import Descent

class SegmentWalk:
    following: SegmentWalk | None
    encoder: QueryEncoder | None
    link_walk: LinkWalk | None
    def __init__(
        self,
        walk: Descent,
        *,
        encoder: QueryEncoder | None = None,
        far_walk: Descent | None = None,
        far: float = ...,
        too_far: float = ...,
    ) -> None: ...

class Workspace:
    def __init__(
        self,
        first: SegmentWalk,
        *,
        keys: Float64s,
        indices: Int64s,
        size: int,
        fewest: int,
        largest: float,
        tiny: float,
        lift: int,
        follows_links: bool,
    ) -> None: ...

class WorkspaceList:
    d: int
    most: int
    tuned_neighbors: int
    tuned_recall: float
    def __init__(self, d: int, most: int, watch: FileWatch | None) -> None: ...
    def new_workspace(self, dtype: np.dtype[Any], k: int, follows_links: bool) -> Workspace: ...
    def search(self, x: Array, k: int, recall: float) -> tuple[Float64s, Int64s] | None: ...
