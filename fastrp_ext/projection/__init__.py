"""Products with matrices of 0 and ±1."""
