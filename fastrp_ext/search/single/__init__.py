"""One query at a time.

search  workspaces that threads take turns with
encode  one query's code
"""

__all__ = ["encode", "search"]
