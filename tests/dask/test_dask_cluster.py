import asyncio
import os
import signal
import time
from itertools import chain
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, Event
from numpy.testing import assert_array_equal
from support import oracles
from support.lazy_arrays import SMALL_BATCHES, assert_neighbors, same, tied

import fastrp
import fastrp.dask
from fastrp import Projection
from fastrp.dask import _graphs, class_distances, nearest
from fastrp.neighbors._search import searcher

DEFAULT_WORKERS = fastrp.info()["workers"]
pytestmark = pytest.mark.filterwarnings("error::FutureWarning")


def test_the_smallest_of_many_workers_decides():
    class Cluster:
        def get(self):
            """Stand in for the scheduler."""

        def scheduler_info(self, n_workers=5):
            limits = [900, 800, 700, 600, 500, 400, 300][: None if n_workers < 0 else n_workers]
            return {"workers": {limit: {"memory_limit": limit} for limit in limits}}

    with dask.config.set(scheduler=Cluster().get):
        assert _graphs._worker_bytes() == 300


def test_several_batches_under_an_asynchronous_client():
    X, Q = tied(60, 5), tied(150, 5, 1)

    async def search():
        async with Client(
            asynchronous=True,
            processes=False,
            n_workers=1,
            protocol="inproc",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as client:
            return await client.gather(client.compute([*nearest(da.from_array(X, 30), Q, 3)]))

    with mock.patch.dict(os.environ), dask.config.set(SMALL_BATCHES, scheduler=None):
        assert_array_equal(asyncio.run(search()), oracles.nearest(X, Q, 3))


def test_a_cluster_gives_the_local_bits_although_a_worker_dies(client, tmp_path):
    X, Q, y = tied(6000, 24).astype(np.float32), tied(300, 24, 1), np.arange(6000) % 7
    R, victim = Projection(24, 8, "sign", rng=0), tmp_path / "victim"
    references, queries = da.from_array(X, (250, 16)), da.from_array(Q, 70)
    workers = set(client.run(os.getpid).values())
    assert len(workers - {os.getpid()}) == 2

    def read(block, block_id=None):
        if block_id == (12, 0) and not victim.exists():
            victim.write_text(str(os.getpid()))
            Event("halfway").set()
            time.sleep(60)
        return block

    fragile = references.map_blocks(read, meta=X[:0])
    with dask.config.set({"array.chunk-size": "250 kB"}):  # several batches; `nearest` has one
        classes = class_distances(fragile, y)
    lazy = [*nearest(fragile, queries, 5, projection=R), classes, R(fragile)]
    running = client.compute(lazy)
    assert Event("halfway").wait(30)
    assert int(victim.read_text()) in workers
    os.kill(int(victim.read_text()), signal.SIGKILL)
    expected = [*fastrp.nearest(X, Q, 5, projection=R), fastrp.class_distances(X, y), R(X)]
    for future, wanted in zip(running, expected, strict=True):
        same(future.result(timeout=30), wanted)

    # Chunks that live on the workers, in several batches of queries.
    with dask.config.set({"array.chunk-size": "30 kB"}):
        found = nearest(references.persist(), queries.persist(), 5)
    assert_neighbors(found, fastrp.nearest(X, Q, 5))

    X[777, 3] = np.nan
    with pytest.raises(ValueError, match=r"^X holds NaN in row 777;"):
        R(da.from_array(X, (250, 16))).compute()


def test_a_cluster_indexes_a_chunk_at_most_once_in_each_worker(client):
    def count_builds(dask_worker):
        dask_worker.built, build = [], searcher.Searcher.__init__

        def record(self, screen):
            dask_worker.built.append(screen.points.n)
            build(self, screen)

        searcher.Searcher.__init__ = record

    def builds(size):
        client.run(lambda dask_worker: dask_worker.built.clear())
        with dask.config.set({"array.chunk-size": size}):
            assert_neighbors(nearest(da.from_array(X, (sizes, -1)), None, 5), expected)
        return list(client.run(lambda dask_worker: dask_worker.built).values())

    sizes = tuple(range(500, 506))
    X = tied(sum(sizes), 24)
    expected = fastrp.nearest(X, None, 5)
    assert fastrp.info()["workers"] == DEFAULT_WORKERS  # although Dask has set OMP_NUM_THREADS
    assert [info["workers"] for info in client.run(fastrp.info).values()] == [1, 1]
    client.run(count_builds)
    client.amm.stop()  # or a spare copy could be dropped, and later fetched again
    assert sorted(chain(*builds("128 MiB"))) == [*sizes]
    by_worker = builds("100 kB")  # nine batches
    assert set(chain(*by_worker)) == {*sizes}
    assert all(len(built) == len(set(built)) for built in by_worker)
