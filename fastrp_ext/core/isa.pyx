"""The run-time choice among the instruction sets."""

import os


cdef extern from "tiles.h":
    ctypedef struct InstructionSet:
        const char* name
        unsigned needs
        const Tiles* tiles
        const ScreenTiles* screen
        const BitTiles* popcount

    const InstructionSet fastrp_instruction_sets[]
    unsigned fastrp_cpu_features()


cdef const InstructionSet* _chosen = NULL


cdef const Tiles* tiles() noexcept nogil:
    return _chosen.tiles


cdef const ScreenTiles* screen_tiles() noexcept nogil:
    return _chosen.screen


cdef const BitTiles* quickest_bit_tiles() noexcept nogil:
    return _chosen.popcount if _chosen.popcount else &_chosen.tiles.bits


cdef const RealTiles* real_tiles(Py_ssize_t size) noexcept nogil:
    return &_chosen.tiles.f32 if size == 4 else &_chosen.tiles.f64


cdef dict _runnable():
    """Return the place in the table of each instruction set whose needs this CPU meets."""
    cdef unsigned features = fastrp_cpu_features()
    cdef int place = 0
    places = {}
    while fastrp_instruction_sets[place].name:
        if fastrp_instruction_sets[place].needs & ~features == 0:
            places[fastrp_instruction_sets[place].name.decode()] = place
        place += 1
    return places


def available():
    """Return the names of the instruction sets that this CPU runs, the fastest last."""
    return list(_runnable())


def chosen():
    """Return the name of the instruction set in use."""
    return _chosen.name.decode()


def choose(name):
    """Use the named instruction set from now on."""
    global _chosen
    places = _runnable()
    if name not in places:
        raise ValueError(
            f"FASTRP_ISA must be one of {', '.join(places)} on this CPU, not {name!r}; "
            "unset it to get the fastest."
        )
    _chosen = &fastrp_instruction_sets[<int>places[name]]


choose(os.environ.get("FASTRP_ISA", "").strip().lower() or available().pop())
