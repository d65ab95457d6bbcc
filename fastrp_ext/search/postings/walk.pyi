from collections.abc import Callable

from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.postings.index import Postings

def walk_postings(
    postings: Postings, collector: Collector, checkpoint: Callable[[], None]
) -> None: ...
