"""Benchmarks beside NumPy and other libraries. Run them with `python -m benchmarks`.

`cases` holds the rows, which race fastrp against the `rivals` on the `data`. `harness` times and
keeps them, and `publish` shows them. `conftest` joins all this to pytest.
"""
