"""What fastrp races against.

- `libraries`: the searches of other libraries, and the choice of the fastest.
- `approximate`: the approximate libraries, with the settings to try.
- `blas` and `per_class`: the blocked NumPy code that a skilled user would write.
- `numba_loops`: the compiled loops of those two.
- `bit_loops`: a compiled loop for packed bits.
- `threads`: puts them on as many threads as fastrp has.
"""
