"""The run-time choice among the instruction sets."""

import os


cdef extern from "tiles.h":
    const Tiles* fastrp_tiles(int level)


cdef const Tiles* _chosen = NULL


cdef const Tiles* tiles() noexcept nogil:
    return _chosen


cdef const RealTiles* real_tiles(Py_ssize_t size) noexcept nogil:
    return &_chosen.f32 if size == 4 else &_chosen.f64


def available():
    """Return the names of the instruction sets that this CPU runs, the fastest last."""
    cdef int level
    return [fastrp_tiles(level).name.decode() for level in range(3) if fastrp_tiles(level)]


def chosen():
    """Return the name of the instruction set in use."""
    return _chosen.name.decode()


def choose(name):
    """Use the named instruction set from now on."""
    global _chosen
    names = available()
    if name not in names:
        raise ValueError(
            f"FASTRP_ISA must be one of {', '.join(names)} on this CPU, not {name!r}; "
            "unset it to get the fastest."
        )
    _chosen = fastrp_tiles(names.index(name))


choose(os.environ.get("FASTRP_ISA", "").strip().lower() or available().pop())
