"""What common operations cost on one core. The projection and the search have tables of their own.

Every table counts multiply-adds of the float32 product tile. The entries are constants, so that no
choice depends on the machine's load; `tools/calibrate` prints a measured value beside each.
"""

MULTIPLY_SECONDS = 2e-11  # the unit of all costs

READ_VALUE = 12  # to bring one value from memory
WRITE_OUTPUT = 20  # to store one result of a product, and check or reduce it
COPY_VALUE = 50  # to copy or convert one value, with the faults of fresh pages
NUMPY_PASSES = 200  # to take one float64 value through a few NumPy operations
EXACT_TERM = 30  # to add one term to a float64 sum that is taken in column order
DIFFERENCE_TERM = 1.5  # to add one squared difference to a distance, in the tile
SPARSE_TERM = 5  # a multiply-add for a CSR row, which loads each operand to use it once
SCALAR_TERM = 40  # to add one term to an output without vector instructions
SPARSE_PRODUCT_TERM = 500  # one term of SciPy's product of two sparse matrices
HASH_ROW = 250  # to hash one row, apart from its values
HASH_VALUE = 15  # to hash one value
INCOMPLETE_BETA = 50_000  # to evaluate the incomplete beta function once
SECANT_TRIAL = 0.5  # to scan one pair of rows in one trial of the secant width
SIGN_ENTRY = 5  # to draw and use one entry of a "sign" matrix, which is a single bit
MATRIX_TRIAL = 1_000_000  # to set up one trial's matrix from Python
# The ratio of these two chooses how "srht" flips are summed, and so decides their last bits.
DRAW_VARIATE = 50  # to draw one random entry of a matrix
HADAMARD_VALUE = 200  # to take one value through a Hadamard transform and back


def in_seconds(cost: float, itemsize: int = 4) -> float:
    """Return the time of `cost` multiply-adds. A vector holds half as many float64 as float32."""
    return cost * MULTIPLY_SECONDS * itemsize / 4
