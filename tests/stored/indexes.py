"""A small index for each screen and each form of code, and some that have been changed.

`PYTHONPATH=tests python tests/stored/indexes.py FOLDER` saves them with the
installed release. A saved file stands for what users have on disk, so it is never written again: a
new format, or a new layout of a screen, gets a new folder.
"""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from support.force_links import force_links
from support.force_screen import force_screen, forced_index
from support.index_model import Model

from fastrp import NeighborIndex
from fastrp.neighbors._screens.scan import ScanScreen


def table(n, d):
    """Return integers from -100 to 100 that are the same everywhere. Some rows repeat, or are 0."""
    X = (np.arange(n * d, dtype=np.int64).reshape(n, d) ** 3 // 7 % 1_000_003) % 201 - 100
    X //= 1 + np.arange(d) // 4
    X[n // 2 :: 50], X[1] = X[2], 0
    return X


def with_gaps(X):
    return np.where((np.arange(len(X)) % 5 == 0)[:, None] & (np.arange(X.shape[1]) == 0), -9e6, X)


def thinned(X):
    return sparse.csr_array(X * (X % 4 == 1) * (np.arange(X.shape[1]) <= X[:, :1] % 32))


def coded(X, metric, *, turned, in_bytes):
    with pytest.MonkeyPatch.context() as patch:
        return forced_index(patch, X, turned, in_bytes, metric)


def scanned(X, metric):
    with pytest.MonkeyPatch.context() as patch:
        force_screen(patch, ScanScreen.build)
        return NeighborIndex(X, metric=metric)


def planned(X, metric):
    return NeighborIndex(X, metric=metric)


# For each name: the rows, the metric, and what builds the index.
CASES = {
    "plain": (table(7, 3).astype("f8"), "inner_product", planned),
    "scan": (table(60, 9).astype("f2"), "cosine", scanned),
    "float_tree": (table(200, 2).astype("i2"), "euclidean", planned),
    "int16": (table(150, 7).astype("i1"), "inner_product", planned),
    "int16_turned": (
        table(540, 6).astype("i1"),
        "cosine",
        partial(coded, turned=True, in_bytes=False),
    ),
    "bytes_turned": (
        (table(540, 20) + 100).astype("u1"),
        "euclidean",
        partial(coded, turned=True, in_bytes=True),
    ),
    "bytes_with_gaps": (
        with_gaps(table(1050, 5)).astype("f4"),
        "euclidean",
        partial(coded, turned=False, in_bytes=True),
    ),
    "bits": (table(90, 21) > 0, "jaccard", planned),
    "postings": (thinned(table(150, 24)).astype("f4"), "cosine", planned),
}


def built(name):
    X, metric, build = CASES[name]
    return build(X, metric)


def changed(form):
    """Return an index of two segments with removed rows, the last id among them, and its model."""
    X = table(90, 5)
    first, later = form(X[:70].astype("i1")), form(X[70:] + 0.1)
    index, model = NeighborIndex(first, metric="cosine"), Model(first, "cosine")
    for each in index, model:
        each.remove(np.arange(0, 60, 2))
        each.add(later)
        each.remove([3, 71, 89])
    return index, model


FORMS = {"changed_dense": np.asarray, "changed_sparse": sparse.csr_array}


def tuned():
    """Return an index with links, whose walks miss some rows."""
    with pytest.MonkeyPatch.context() as patch:
        force_links(patch)
        index = NeighborIndex(table(300, 16).astype("i1"))
        index.tune(0.8, 3, rng=0)
    return index


def names_in(folder, names):
    """Return those that a folder has a file of. It lacks the cases that were added after it."""
    stored = {file.stem for file in folder.glob("*.npz")}
    assert stored and stored <= {*CASES, *FORMS, "tuned"}  # so that no file goes untested
    return [name for name in names if name in stored]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for name in CASES:
        built(name).save(folder / f"{name}.npz")
    tuned().save(folder / "tuned.npz")
    (folder / "tuned.pickle").write_bytes(pickle.dumps(tuned()))
    for name, form in FORMS.items():
        changed(form)[0].save(folder / f"{name}.npz")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(changed(form)[0]))
