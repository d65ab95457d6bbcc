"""The one definition of each distance, and the bounds on it.

leaf_distances      a query against a transposed leaf of rows
user_function       the comparer for a user's function
user_function_loop  the Numba loop around that function
bit_comparers       the metrics on bits
comparers           the other built-in metrics
sums                sums over two rows
"""

__all__ = [
    "bit_comparers",
    "comparers",
    "leaf_distances",
    "sums",
    "user_function",
    "user_function_loop",
]
