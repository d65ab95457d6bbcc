"""Benchmarks beside NumPy and the peers. Run them with `python -m benchmarks`."""
