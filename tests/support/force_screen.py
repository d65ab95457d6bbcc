"""Builders of one chosen screen, which a test can put in the place of fastrp's own choice."""

from functools import partial

from fastrp import NeighborIndex
from fastrp.neighbors._screens import choice
from fastrp.neighbors._screens.codes.encoding import Encoder
from fastrp.neighbors._screens.codes.planning import Survey
from fastrp.neighbors._screens.codes.tree import CodeTreeScreen

LEAST_FORCED = 512  # distinct rows; fewer are too small a sample to find axes from
choose_screen = choice.choose_screen


def force_screen(monkeypatch, builder):
    """Index all rows by this builder, in every search from now on."""
    monkeypatch.setattr(choice, "choose_screen", lambda rows, workload: builder)


def force(monkeypatch, turned, in_bytes):
    """Choose one kind of code wherever the rows can have it, and else the usual screen."""

    def choose(rows, workload):
        if rows.points.sparse or len(rows.copies.distinct) < LEAST_FORCED:
            return choose_screen(rows, workload)
        planner, ordered = Survey(rows, workload).planner, rows.points.d <= 24
        encoding = planner.turned(in_bytes) if turned else planner.unturned(ordered, in_bytes)
        return partial(CodeTreeScreen.build, encoder=Encoder(encoding))

    monkeypatch.setattr(choice, "choose_screen", choose)


def two_kinds(case_number):
    """Return (turned, in bytes) for int16 and for bytes. Which one is turned goes by the case."""
    return (case_number % 2 == 0, False), (case_number % 2 == 1, True)


def screen_of(index):
    """Return the screen of an index that has never changed."""
    (segment,) = index._contents.segments
    return segment.searcher.screen


def encoding_of(index):
    return screen_of(index).encoding


def kind_of(index):
    """Return whether the index is turned, and whether it is in bytes."""
    return encoding_of(index).axes is not None, encoding_of(index).steps is not None


def forced_index(monkeypatch, X, turned, in_bytes, metric="euclidean"):
    force(monkeypatch, turned, in_bytes)
    index = NeighborIndex(X, metric=metric)
    if len(set(map(bytes, X + 0.0))) >= LEAST_FORCED:
        assert kind_of(index) == (turned, in_bytes)
    return index
