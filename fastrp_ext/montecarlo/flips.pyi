from fastrp_ext.aliases import Array, Checkpoint

def sign_grams(
    seeds: Array, purpose: int, k: int, columns: Array, h: Array, checkpoint: Checkpoint
) -> Array: ...
def listed_gram(k: int, indptr: Array, codes: Array, h: Array) -> Array: ...
def hadamard_transform(values: Array) -> None: ...
def tally(
    products: Array,
    signs: Array,
    along: Array,
    slack: Array,
    slopes: Array,
    offsets: Array,
    per_point: Array,
    per_trial: Array,
) -> int: ...
