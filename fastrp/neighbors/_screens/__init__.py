"""The screens, which let a search skip rows. docs/exact-search.md has their proofs.

choice       `choose_screen`, the one place that picks a screen
layouts      the list of screens, by which they are saved and loaded
codes/       integer codes, for most dense rows
bits         counts of bits, for packed rows
float_tree   a k-d tree on the values themselves, for few columns
kd_tree      what those two trees share
postings     an inverted index, for sparse rows
scan         a floating-point matrix product, for few queries
brute_force  no screening at all
base         `Screen`, the interface
costs        what each step of a search costs
"""

__all__ = [
    "base",
    "bits",
    "brute_force",
    "choice",
    "codes",
    "costs",
    "float_tree",
    "kd_tree",
    "layouts",
    "postings",
    "scan",
]
