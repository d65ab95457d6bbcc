"""The reductions of the Monte Carlo estimates: flips, widths and losses."""
