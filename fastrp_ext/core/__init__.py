"""What every driver uses.

products         dense rows times a packed matrix
sparse_products  CSR rows times a matrix
packed           what every packed matrix can do
draws            the entries of each kind of random matrix
hashes           hashes of rows, and the sets of equal ones
indices          checked passes over a sparse matrix's indices
points           rows as the kernels read them
memory           checked views of arrays, and aligned workspace
file_watch       notices that a mapped file may have changed
interrupts       lets a kernel be stopped
geometry         the sizes of the tiles
isa              the choice among the instruction sets
"""

__all__ = [
    "draws",
    "file_watch",
    "geometry",
    "hashes",
    "indices",
    "interrupts",
    "isa",
    "memory",
    "packed",
    "points",
    "products",
    "sparse_products",
]
