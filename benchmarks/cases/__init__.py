"""The rows. Each `bench_` file holds pytest cases, and its first line names their rows.

- `bench_projection`, with `_shapes` and `_numba`: projections.
- `bench_search`, with `_embeddings`, `_sparse`, `_metrics` and `_awkward`: searches of a batch.
- `bench_recall`: searches at a promised recall.
- `bench_single_query` and `bench_index`: one query at a time, and an index's other methods.
- `bench_nets` and `bench_monte_carlo`: nets, classes, flips and widths.
- `bench_scaling`: fastrp against itself.
- `bars`: the bars that depend on the CPU or on another row.
"""
