"""What a search keeps of the rows that a walk offers.

many_nearest  the nearest rows, where a heap would be slow
collectors    the interface, the nearest rows, and all within a radius
entries       making kept keys exact, and sorting them
"""

__all__ = ["collectors", "entries", "many_nearest"]
