"""Search data over four times a Dask cluster's memory, and check the result bit for bit.

Writes 3.6 GB to a temporary folder, and deletes it at the end.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastrp

D, K, NEIGHBORS = 256, 32, 10
WORKERS, WORKER_BYTES = 2, 400_000_000


def draw(n: int, seed: int) -> np.ndarray:
    """Return normal points whose j-th coordinate has variance 1/j."""
    points = np.random.default_rng(seed).standard_normal((n, D), np.float32)
    return np.divide(points, np.sqrt(np.arange(1, D + 1, dtype=np.float32)), out=points)


def read(folder: Path, block_id: tuple[int, int] = (0, 0)) -> np.ndarray:
    return np.load(folder / f"{block_id[0]}.npy", mmap_mode="r")


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def run(client: Client, folder: Path, n_chunks: int, rows: int, m: int) -> None:
    workers = client.run(os.getpid)
    writes = [
        dask.delayed(np.save)(folder / f"{i}.npy", dask.delayed(draw)(rows, i))
        for i in range(n_chunks)
    ]
    dask.compute(writes, scheduler="threads")
    chunks = (rows,) * n_chunks, (D,)
    X = da.map_blocks(read, folder, chunks=chunks, meta=np.empty((0, 0), np.float32))
    parts = [dask.delayed(draw)(m // 4, n_chunks + i) for i in range(4)]
    Q = da.concatenate([da.from_delayed(part, (m // 4, D), np.float32) for part in parts])
    R = fastrp.Projection(D, K, rng=0)
    print(f"X: {len(X):,} x {D}, {X.nbytes / 1e9:.2f} GB in {n_chunks} chunks; {m:,} queries")
    print(f"X is {X.nbytes / (WORKERS * WORKER_BYTES):.2f} times the workers' total memory limit")

    R(X.blocks[:WORKERS]).compute()  # the workers import fastrp
    start = time.perf_counter()
    R(X).max().compute()
    print(f"Dask, read and project:          {time.perf_counter() - start:5.1f} s")

    start = time.perf_counter()
    found = dask.compute(*fastrp.dask.nearest(X, Q, NEIGHBORS, projection=R))
    print(f"Dask, read, project and search:  {time.perf_counter() - start:5.1f} s")
    print(f"Largest worker at its peak:      {max(client.run(peak_bytes).values()) / 1e6:5.0f} MB")
    if client.run(os.getpid) != workers:
        raise SystemExit("A worker was restarted.")

    queries = Q.compute()
    start = time.perf_counter()
    projected = np.concatenate([R(read(folder, (i, 0))) for i in range(n_chunks)])
    expected = fastrp.nearest(projected, R(queries), NEIGHBORS, workers=WORKERS)
    print(f"One process, no limit on memory: {time.perf_counter() - start:5.1f} s")
    if not all(map(np.array_equal, found, expected)):
        raise SystemExit("The results differ.")
    print("The distances and indices are identical.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a problem that fits in memory")
    sizes = (6, 2000, 200) if parser.parse_args().quick else (70, 50_000, 10_000)
    no_spilling = {f"distributed.worker.memory.{stage}": False for stage in ("target", "spill")}
    with (
        tempfile.TemporaryDirectory() as scratch,
        dask.config.set(no_spilling),
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=WORKER_BYTES,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its status pages, too
            local_directory=scratch,
        ) as cluster,
        Client(cluster) as client,
    ):
        run(client, Path(scratch), *sizes)
