"""Real vectors for the benchmarks, made on first use and kept in a folder outside the repository.

Glosses  The definitions of WordNet 3.0 (Princeton University; Miller, 1995), embedded by
         all-MiniLM-L6-v2 (Sentence Transformers; Reimers and Gurevych, 2019) in Xenova's quantised
         ONNX export: 117,659 unit rows of 384 float32 values.
Tokens   The same model's vector for each word piece of those definitions, as late-interaction
         retrieval stores them: about 1.4 million unit rows of 384 float16 values.
Dictionary  The same for ten million word pieces of the GNU Collaborative International
         Dictionary of English, which extends Webster's of 1913. They take 7.7 GB.
SIFT     Lowe's (2004) descriptors, as OpenCV computes them, of the photographs that the MATE
         desktop ships: about 950,000 rows of 128 uint8 values.
"""

from __future__ import annotations

import gzip
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

CACHE = Path("~/.cache/fastrp").expanduser()
WORDNET = Path("/usr/share/wordnet")
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
PHOTOGRAPHS = Path("/usr/share/backgrounds/mate")

_MODEL = "Xenova/all-MiniLM-L6-v2"
_COLUMNS = 384
_MOST_TOKENS = 64  # few definitions are longer
_DICTIONARY_ROWS = 10**7
_WINDOW_WORDS = 20  # of a long paragraph at a time, which seldom make over `_MOST_TOKENS`
_BATCH = 64  # texts that the model takes at a time
_FAINTEST_CONTRAST = 0.01  # a quarter of OpenCV's default, so that a few photographs are enough


class Recipe(NamedTuple):
    """How one set of vectors is made, and from what."""

    file_name: str
    make: Callable[[], np.ndarray]
    source: Path
    debian_package: str  # installs `source`
    modules: tuple[str, ...]

    def missing_steps(self) -> list[str]:
        """Return the commands that must be run before `make` can be."""
        steps = []
        if not self.source.exists():
            steps.append(f"apt-get install {self.debian_package}")
        if not all(map(find_spec, self.modules)):
            steps.append('pip install ".[bench]"')
        return steps


def cached(file: Path, make: Callable[[], np.ndarray], mapped: bool = False) -> np.ndarray:
    """Return the rows in `file`, after making and shuffling them if it does not exist."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(".partial.npy")
        rows = make()
        np.random.default_rng(0).shuffle(rows)
        np.save(partial, rows)
        del rows
        partial.replace(file)
    return np.load(file, mmap_mode="r" if mapped else None)


def definitions() -> list[str]:
    """Return each synset's definition, without the quoted examples that follow it."""
    found = []
    for file in sorted(WORDNET.glob("data.*")):
        for line in file.read_text().splitlines():
            if not line.startswith(" "):  # the licence is indented
                gloss = line.partition("|")[2]
                found.append(gloss.partition('; "')[0].strip())
    return found


def dictionary_passages() -> list[str]:
    """Return the dictionary's paragraphs, cut into passages that the model takes whole."""
    passages = []
    for paragraph in gzip.decompress(GCIDE.read_bytes()).decode("latin-1").split("\n\n"):
        words = paragraph.split()
        starts = range(0, len(words), _WINDOW_WORDS)
        passages += [" ".join(words[start : start + _WINDOW_WORDS]) for start in starts]
    return passages


def model_outputs(passages: list[str]) -> Iterator[np.ndarray]:
    """Yield a vector for each token of each passage, in batches of shape (texts, tokens, d)."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MOST_TOKENS)
    session = InferenceSession(hf_hub_download(_MODEL, "onnx/model_quantized.onnx"))
    by_length = defaultdict(list)  # a batch of one length needs no padding
    for encoding in tokenizer.encode_batch(passages):
        by_length[len(encoding)].append(encoding.ids)
    for texts in by_length.values():
        for start in range(0, len(texts), _BATCH):
            tokens = np.array(texts[start : start + _BATCH])
            inputs = {
                "input_ids": tokens,
                "attention_mask": np.ones_like(tokens),
                "token_type_ids": np.zeros_like(tokens),
            }
            yield session.run(None, inputs)[0]


def normalised(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def glosses() -> np.ndarray:
    """Embed the definitions: the mean of the model's outputs over the tokens, normalised."""
    batches = model_outputs(definitions())
    return normalised(np.concatenate([batch.mean(axis=1) for batch in batches]))


def word_pieces(passages: list[str]) -> Iterator[np.ndarray]:
    """Embed each token but the first and the last of a text, which only mark its ends."""
    for batch in model_outputs(passages):
        yield normalised(batch[:, 1:-1]).astype(np.float16).reshape(-1, batch.shape[-1])


def tokens() -> np.ndarray:
    return np.concatenate(list(word_pieces(definitions())))


def dictionary() -> np.ndarray:
    rows = chain.from_iterable(word_pieces(dictionary_passages()))
    return np.fromiter(rows, np.dtype((np.float16, _COLUMNS)), _DICTIONARY_ROWS)


def sift() -> np.ndarray:
    """Describe every key point of every photograph."""
    import cv2

    detector = cv2.SIFT_create(contrastThreshold=_FAINTEST_CONTRAST)
    descriptors = []
    for file in sorted(PHOTOGRAPHS.rglob("*.jpg")):
        key_points, rows = detector.detectAndCompute(cv2.imread(file, cv2.IMREAD_GRAYSCALE), None)
        if key_points:
            descriptors.append(rows.astype(np.uint8))
    return np.concatenate(descriptors)


GLOSSES = Recipe(
    file_name="glosses.npy",
    make=glosses,
    source=WORDNET,
    debian_package="wordnet-base",
    modules=("huggingface_hub", "onnxruntime", "tokenizers"),
)
TOKENS = GLOSSES._replace(file_name="tokens.npy", make=tokens)
DICTIONARY = GLOSSES._replace(
    file_name="dictionary.npy", make=dictionary, source=GCIDE, debian_package="dict-gcide"
)
SIFT = Recipe(
    file_name="sift.npy",
    make=sift,
    source=PHOTOGRAPHS,
    debian_package="mate-backgrounds",
    modules=("cv2",),
)
