"""What every part of fastrp uses. Each of these imports only those below it.

estimate      `Estimate`, the mean of some trials with its error
info          `info`, which reports the instruction set and the threads
numerics/     products, norms, copies and blocks of rows
seeds         from a seed to the variates of a random matrix
inputs/       checks and conversions of arrays, tables and labels
bits          `Bits`, rows of packed bits
runtime/      threads, memory and costs
scalars       checks of scalar arguments
messages      parts of error messages
former_paths  modules that only stored pickles name
version       the version
"""

__all__ = [
    "bits",
    "estimate",
    "former_paths",
    "info",
    "inputs",
    "messages",
    "numerics",
    "runtime",
    "scalars",
    "seeds",
    "version",
]
