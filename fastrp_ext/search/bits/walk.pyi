from fastrp_ext.aliases import Checkpoint
from fastrp_ext.search.collect.collectors import Collector
from fastrp_ext.search.walk.descent import Descent

def bit_walk(collector: Collector, checkpoint: Checkpoint) -> Descent: ...
