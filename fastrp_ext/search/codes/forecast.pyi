from fastrp_ext.aliases import Float32s, Int32s

def count_within(
    products: Float32s,
    limits: Float32s,
    *,
    row_squares: Float32s,
    row_tails: Float32s,
    probe_tails: Float32s,
) -> Int32s: ...
