"""The screen for rows of packed bits.

walk  counts bits for a block of rows at a time, and offers those that are near enough
"""

__all__ = ["walk"]
