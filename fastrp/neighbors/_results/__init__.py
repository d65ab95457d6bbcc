"""What a search may find, and what it has found.

filters      which rows each query may find
best_so_far  the arrays that hold each query's nearest rows
"""

__all__ = ["best_so_far", "filters"]
