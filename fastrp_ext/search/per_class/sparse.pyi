from fastrp_ext.aliases import Checkpoint, Float64s, Int64s
from fastrp_ext.search.metrics.comparers import Comparer
from fastrp_ext.search.postings.index import Postings

def scan_postings(
    postings: Postings,
    comparer: Comparer,
    sizes: Int64s,
    groups: Int64s | None,
    queries: slice,
    *,
    query_groups: Int64s | None,
    columns: Int64s,
    keys: Float64s,
    checkpoint: Checkpoint,
) -> None: ...
