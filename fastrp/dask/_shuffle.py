"""Sends parcels from any task to any other, by the shuffle of Dask's DataFrames.

On a cluster that shuffle goes from worker to worker and through their disks, so it takes little
memory and few tasks. A frame has one row for each parcel.
"""

import pickle
from collections.abc import Iterable
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.highlevelgraph import HighLevelGraph

from fastrp._core.inputs.dask_arrays import Lazy


def packed(parcels: Iterable[tuple[int, Any]]) -> pd.DataFrame:
    """Return the frame of some parcels, each with the number of the partition that it goes to."""
    places, contents = [], []
    for place, parcel in parcels:
        places.append(place)
        contents.append(pickle.dumps(parcel, pickle.HIGHEST_PROTOCOL))
    column = pd.arrays.ArrowExtensionArray(pa.array(contents, pa.large_binary()))
    return pd.DataFrame({"place": np.array(places, np.int64), "parcel": column})


def unpacked(partition: pd.DataFrame) -> list[Any]:
    """Return the parcels that were delivered to a partition, in no fixed order."""
    return [pickle.loads(each.as_buffer()) for each in pa.array(partition["parcel"])]


def gathered(*arrays: Lazy) -> Any:
    """Return one Dask DataFrame, from Dask arrays whose chunks are each `packed` parcels."""
    graph = HighLevelGraph.merge(*(each.__dask_graph__() for each in arrays))
    keys = [key for each in arrays for [key] in each.__dask_keys__()]
    return dd.from_graph(graph, packed([]), (None,) * (len(keys) + 1), keys, "parcels")


def delivered(frame: Any, n_places: int) -> Any:
    """Return a Dask DataFrame whose partition i has the parcels for place i."""
    return frame.set_index("place", divisions=list(range(n_places + 1)))
