"""What the tests share.

oracles           plain versions of every kernel, and awkward points to try them on
index_model       brute force on the living rows of an index that changes
force_screen      builders of one chosen screen
force_lists       makes `recall=` use lists and links on few rows
force_links       makes `tune` build links on few rows
lazy_arrays       small inputs and exact comparisons for the tests of Dask
user_metrics      distances as a user would write them
odd_arrays        every dtype, layout and container
concurrent_edits  stands in for a thread that edits an array during a call
public_calls      finds every public callable, and calls it with clean arguments
"""

__all__ = [
    "concurrent_edits",
    "force_links",
    "force_lists",
    "force_screen",
    "index_model",
    "lazy_arrays",
    "odd_arrays",
    "oracles",
    "public_calls",
    "user_metrics",
]
