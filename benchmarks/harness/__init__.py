"""How a row is measured and kept.

- `race`: times fastrp and its rivals in turn.
- `record`: keeps the rows of several runs in one file.
- `serial_share`: measures the work that only one thread can do.
"""
