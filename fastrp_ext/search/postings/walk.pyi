from fastrp_ext.aliases import Checkpoint
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.postings.index import Postings

def walk_postings(postings: Postings, collector: Collector, checkpoint: Checkpoint) -> None: ...
