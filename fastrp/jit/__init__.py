"""What Numba code sees of fastrp. `fastrp_ext.numba_hook` says when `register` is called.

- `_projection`, `_index`, `_bits` and `_flips` each teach Numba one public class or function.
- `_calls` lets compiled code call a kernel, or Python for whatever the kernel declines.
- `_handles` lends a Python object to compiled code.
- `_errors` carries Python's exception out through compiled code.
"""

from importlib import import_module

__all__ = ["register"]


def register() -> None:
    """Teach Numba fastrp's types and functions. A second call does nothing."""
    for subject in "_flips", "_index", "_projection":
        import_module(f"fastrp.jit.{subject}")
