"""Products with matrices of 0 and ±1, and with sparse rows.

rows          one row, with no Python on the way
panels        a few dense rows, with no multiplication
column_order  sparse rows, a column at a time
"""

__all__ = ["column_order", "panels", "rows"]
