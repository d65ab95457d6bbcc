"""What the steps of a projection cost for one row of X, in the unit of `_core.runtime.costs`.

All but the last choose among the `_methods`, so changing one changes the last bits of some results.
None of them may depend on the instruction set.
"""

STRIPS_PACK_VALUE = 8.0  # to copy one value of X for the product tile

DOTS_ROW = 400  # to call the tile, which takes one row at a time
DOTS_READ_VALUE = 12.5  # to read one value of X
DOTS_TERM = 0.25  # to add one term, most of which is hidden by that read
DOTS_OUTPUT = 150  # to add up one output's lanes

PANEL_LOAD_VALUE = 12  # to transpose one value of X into the panel
PANEL_STORE_OUTPUT = 6  # to transpose one output back
SIGN_TABLE_COLUMN = 28  # to load one column and build its share of a table, for entries ±1
SIGN_LOOKUP_ENTRY = 0.25  # one entry's share of a lookup in that table
TERNARY_TABLE_COLUMN = 36  # to load one column and build its share of a table, for 0 and ±1
TERNARY_LOOKUP_ENTRY = 0.4  # one entry's share of a lookup in that table
GATHER_ENTRY = 2.5  # to load one listed entry's value, and add it in a register
GATHER_RUN = 30  # to start and store one output's runs of entries, even if they are empty
SCATTER_ENTRY = 9  # to add one listed entry's value to a sum that is loaded and stored again
HADAMARD_COLUMN = 30  # to load one column, with its share of the butterflies
HADAMARD_PICK = 4  # to add one chunk's term to one output

FETCH_COLUMN = 100  # to reach the column of R for one entry of a sparse X, anywhere in memory
