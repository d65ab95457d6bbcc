"""What users stored with an earlier release still gives the same answers.

Never rewrite a file in `stored/`: it stands for what users have on disk.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stored import storable

FOLDER = Path(__file__).parent
RELEASES = {file.stem: pickle.loads(file.read_bytes()) for file in FOLDER.glob("objects*.pickle")}


def cases(part):
    return [(file, name) for file in sorted(RELEASES) for name in RELEASES[file][part]]


@pytest.mark.parametrize(("file", "name"), cases("objects"))
def test_a_stored_object_gives_the_answers_that_it_gave(file, name):
    stored, expected = RELEASES[file]["objects"][name]
    loaded = pickle.loads(stored)
    for each in loaded, pickle.loads(pickle.dumps(loaded)):
        for found, answer in zip(storable.answers(each), expected, strict=True):
            if np.asarray(answer).dtype.kind == "f" and not name.startswith("NeighborIndex"):
                assert_allclose(found, answer, 1e-9, 1e-12)  # sums depend on the instruction set
            else:
                assert_array_equal(found, answer)


def test_every_public_class_has_an_example():
    classes = {each for each in storable.public_callables().values() if isinstance(each, type)}
    stored = (RELEASES[file]["objects"][name][0] for file, name in cases("objects"))
    assert classes <= {type(pickle.loads(each)) for each in stored}
