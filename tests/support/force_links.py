"""Makes `tune` link rows so few that it would leave them to the exact search."""

from fastrp.neighbors._approximate import finder
from fastrp.neighbors._index import retuning
from fastrp.neighbors._serving import linking, tuning


def force_links(monkeypatch, most_links=6):
    """With so few links, walks among so few rows still miss some."""
    monkeypatch.setattr(retuning, "_LEAST_LINKED", 100)
    monkeypatch.setattr(retuning, "_LONE_QUERY", 1e9)
    monkeypatch.setattr(finder, "LIST_ROWS", 32)
    monkeypatch.setattr(linking, "_MOST_LINKS", most_links)
    monkeypatch.setattr(tuning, "_LEAST_SAMPLE", 400)
