"""Makes `recall=` use lists and links on rows so few that it would search them exactly."""

from fastrp.neighbors._approximate import finder, lists, search


def force_lists(monkeypatch, list_rows=32):
    """Small lists make so few rows hard, and are many enough to be put into groups."""
    monkeypatch.setattr(search, "budget", lambda X, m, *_: 1e12 if m else 0)
    monkeypatch.setattr(finder, "LIST_ROWS", list_rows)
    monkeypatch.setattr(lists, "_MOST_UNGROUPED", 64)
    monkeypatch.setattr(lists, "_GROUP_CENTRES", 12)
