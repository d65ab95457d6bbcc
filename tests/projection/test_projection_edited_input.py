"""Whenever another thread spoils a sparse input's indices, no compiled code follows them."""

import numpy as np
import pytest
from scipy import sparse
from support.concurrent_edits import every_moment, spoil_bounds, spoil_indices

from fastrp import Projection
from fastrp._core.inputs import sparse_copies
from fastrp._core.inputs.arrays import as_matrix
from fastrp._core.numerics.products import multiplier
from fastrp._core.numerics.row_blocks import as_rows, blocks
from fastrp._core.runtime.team import Team
from fastrp.projection import _sparse
from fastrp.projection._sparse_image import sparse_image

pytestmark = pytest.mark.filterwarnings("ignore:About .* of the rows")
DENSE = np.triu(np.random.default_rng(0).standard_normal((9, 6)))  # the last three rows are empty
CALLS = {
    "gaussian": Projection(6, 4, rng=0),
    "listed": Projection(6, 4, "sparse", density=0.1, rng=0),
    "sketch": lambda A: Projection(9, 4, "sjlt", rng=0) @ A,
    "adjoint": Projection(4, 6, rng=0).adjoint,
    "sparse result": lambda X: sparse_image(
        Projection(6, 4, "sjlt", rng=0), as_matrix(X, "X"), X.dtype, Team(1)
    ).toarray(),
    "products": lambda X: np.vstack(
        [multiplier(np.ones((6, 2)))(block) for _, block in blocks(as_rows(X, "X"))]
    ),
}


@pytest.mark.parametrize("edit", [spoil_indices, spoil_bounds])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("name", [*CALLS, "batches"])
def test_an_edit_gives_the_first_answer_or_an_error(monkeypatch, name, form, edit):
    if name == "batches":
        monkeypatch.setattr(_sparse, "_BATCH", 15)
        monkeypatch.setattr(sparse_copies, "_SCANNED", 15)
    call = CALLS.get(name, CALLS["gaussian"])
    expected, results = call(form(DENSE)), list(every_moment(call, form(DENSE), edit))
    assert any(found is None for found in results)
    assert all(found is None or np.array_equal(found, expected) for found in results)
