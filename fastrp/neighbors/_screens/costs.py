"""What the steps of a search or a net cost, in the unit of `_core.runtime.costs`.

They choose screens and encodings, and size the threads' tiles. None can change an exact result.
A pair is one row with one query.
"""

# Building.
INDEX_ROW = 10_000  # to index one dense row, apart from its coordinates
INDEX_COORDINATE = 150  # to index one of those
SUBSET_ROW = 5000  # to copy and index one row that a filter allows, apart from its values
SUBSET_VALUE = 750  # to copy and index one of those
SAMPLED_VALUE = 1000  # to plan from one value of a sample that has outgrown the cache
FIND_AXES = 30  # to find all d principal axes, for each of d³
ENCODE_ROW = 1500  # to encode one row, apart from its coordinates
ENCODE_COORDINATE = 40  # to encode one of those, apart from its rotation
ENCODE_BYTE_STAGE = 4000  # to round one stage of a row to bytes, beyond what int16 takes
SORT_INTO_TREE = 5000  # to bring one row or query down a k-d tree

# Searching codes.
CODE_QUERY = 15_000  # to set one query up, and write its result
BYTE_QUERY = 150_000  # beyond that with bytes, for the candidates that it defers or measures anyway
CODE_BOXES = 3  # one pair's share of the tests of the tree's boxes
CODE_STAGE = 12  # to store, bound and test one pair's score after a stage
INT16_COORDINATE = 0.8  # to multiply one coordinate of a pair in int16
BYTE_COORDINATE = 0.45  # to multiply one coordinate of a pair in bytes
UNRESOLVED_PAIR = 100  # to screen in floats a pair that the codes let through, besides its product
RECHECK_ROW = 3000  # to fetch one candidate as it was given, apart from its coordinates
RECHECK_COORDINATE = 15  # to measure one of those

# Searching the other screens.
BRUTE_FORCE_PAIR = 1000  # to estimate one pair's key, apart from its coordinates
BRUTE_FORCE_COORDINATE = 10  # to add one of those to the estimate
SCAN_PAIR = 60  # to bound one pair's key, besides one multiply-add for each coordinate
BIT_PAIR = 3  # to test one pair of rows of bits, apart from its bytes
BIT_BYTE = 0.3  # to compare one of those
FLOAT_TREE_COORDINATE = 15_000  # for each coordinate of a query, since more dimensions prune less
POSTINGS_QUERY = 100_000  # to set one sparse query up, and write its result
POSTING = 50  # to add one posting to a row's inner product

# The distance to each class: by a pass that many classes share, or by a search of one class.
CLASS_PAIR = 10  # to screen one dense pair in that pass, apart from its coordinates
CLASS_COORDINATE = 0.6  # to multiply one of those
CLASS_NEAREST_COORDINATE = 10  # to measure one coordinate of a class's nearest row
SPARSE_CLASS_PAIR = 100  # to screen one sparse pair in that pass
SPARSE_CLASS_NEAREST = 5000  # to measure a class's nearest sparse row
CLASS_SEARCH = 30_000_000  # to set up the search of one class, mostly in Python
CLASS_SEARCH_QUERY = 12_000  # for one query in it if it prunes well, apart from its coordinates
CLASS_SEARCH_COORDINATE = 5000  # for each of those

# Farthest-first traversal in a k-d tree.
FARTHEST_FILL_ROW = 1000  # to put one row into its leaf
FARTHEST_CENTRE = 50_000  # to update the tree for one new centre
FARTHEST_LOWERED_KEY = 1500  # for each row that the centre is expected to come nearest to

# Searching at a recall. These are weighed against BYTE_COORDINATE, and so are set high enough to
# hold on a CPU with VNNI, where a product of bytes is cheapest.
LIST_ROW = 120_000  # to encode one row and find its list, apart from its coordinates
LIST_COORDINATE = 700  # to do so for one of those
LIST_VISIT = 15_000  # to bring a query's code and candidates to one list
LINKED_ROW = 1500  # to meet one row by a link, apart from its coordinates
LINKED_COORDINATE = 4  # to fetch and multiply one of those

# Results.
NEIGHBOR_COORDINATE = 100  # to measure one coordinate of a neighbour, and of those it displaced
SORT_MATCH = 2500  # to sort one match of a radius search into place
