"""The data for the examples: Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), else small digits."""

from __future__ import annotations

import gzip
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
_PARTS = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")


def fashion_mnist(folder: str | Path = DEBIAN_FOLDER) -> list[np.ndarray]:
    """Return the uint8 training images and labels, then the test ones, from the four IDX files."""
    arrays = []
    for part in _PARTS:
        plain = Path(folder).expanduser() / f"{part}-ubyte"
        packed = plain.with_suffix(".gz")
        if not (plain.is_file() or packed.is_file()):
            raise SystemExit(f"{folder} holds neither {packed.name} nor {plain.name}.")
        raw = plain.read_bytes() if plain.is_file() else gzip.decompress(packed.read_bytes())
        images = "images" in part
        values = np.frombuffer(raw, np.uint8, offset=16 if images else 8)
        arrays.append(values.reshape(-1, 784) if images else values)
    return arrays


def load(
    folder: str | Path | None = None,
) -> tuple[str, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return a name, then training images and labels, then test images and labels."""
    if folder is not None or DEBIAN_FOLDER.is_dir():
        X, y, Q, answers = fashion_mnist(folder or DEBIAN_FOLDER)
        return "Fashion-MNIST", X, y, Q, answers
    from sklearn.datasets import load_digits

    print(
        "Fashion-MNIST was not found, so this uses scikit-learn's digits. For the real thing, "
        "install Debian's dataset-fashion-mnist or give the folder that holds its four files."
    )
    X, y = load_digits(return_X_y=True)
    X, tested = X.astype(np.uint8), np.arange(len(X)) % 4 == 0
    return "digits", X[~tested], y[~tested], X[tested], y[tested]


def shifted(X: np.ndarray, total: int) -> Iterator[np.ndarray]:
    """Yield `total` square images in all: X itself, then copies moved by ever more pixels.

    Row i of every batch comes from row i of X.
    """
    side = math.isqrt(X.shape[1])
    padded = np.pad(X.reshape(-1, side, side), [(0, 0), (3, 3), (3, 3)])
    moves = sorted(itertools.product(range(7), repeat=2), key=lambda move: math.dist(move, (3, 3)))
    for start, (down, right) in zip(range(0, total, len(X)), moves, strict=False):
        images = padded[: total - start, down : down + side, right : right + side]
        yield images.reshape(-1, side * side)
