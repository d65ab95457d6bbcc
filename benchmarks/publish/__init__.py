"""How the rows are shown.

- `__main__`: writes the record's figures into the README and the manual.
- `table` and `chart`: the rows as Markdown, and as a picture.
- `headlines`: the rows that a newcomer is shown.
"""
