"""The input of the rows.

- `fixtures`: the data sets that several rows share, as pytest fixtures.
- `vectors`: makes and caches the real embeddings and image descriptors.
- `awkward`: distributions that are hard for one search or another.
"""
