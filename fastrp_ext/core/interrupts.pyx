"""Lets a kernel that runs without the GIL be stopped."""

cimport cython

cdef enum:
    CYCLES_BETWEEN_CHECKS = 30_000_000  # about 10 ms: prompt, yet taking the GIL costs nothing


@cython.final
cdef class Interrupts:
    """Calls `checkpoint`, which raises to stop the kernel, after every so much work."""

    def __init__(self, checkpoint):
        self.checkpoint = checkpoint

    cdef int allow_after(self, int64_t cycles) except -1 nogil:
        """Count work that took roughly this many clock cycles."""
        self.cycles += cycles
        if self.cycles > CYCLES_BETWEEN_CHECKS:
            self.cycles = 0
            with gil:
                self.checkpoint()
        return 0
