"""A tuning in a file and in a pickle: what is kept, what is left out, and what is refused."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.force_links import force_links
from support.index_model import Model

from fastrp import NeighborIndex
from fastrp._core.runtime.team import Team, no_progress
from fastrp.neighbors._index.index_file import as_document
from fastrp.neighbors._storage.npz import write_archive

RECALL = 0.8
X, Q, SAMPLE = np.split(
    np.random.default_rng(0).standard_normal((1500, 20), np.float32), [900, 1100]
)


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    force_links(monkeypatch)


@pytest.fixture(params=["read", "mapped", "pickled"])
def store(request, tmp_path):
    """Return a function from an index to its stored bytes, and the index that they give."""

    def through_a_pickle(index):
        return (stored := pickle.dumps(index)), pickle.loads(stored)

    def through_a_file(index):
        index.save(path := tmp_path / "index")
        return path.read_bytes(), NeighborIndex.load(path, mmap=request.param == "mapped")

    return through_a_pickle if request.param == "pickled" else through_a_file


def tuned(sample=None, metric="euclidean"):
    index = NeighborIndex(X, metric=metric)
    index.tune(RECALL, 5, sample, rng=0)
    return index


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("sample", [None, SAMPLE], ids=["own rows", "sample"])
def test_it_gives_the_same_answers_and_holds_no_query(sample, metric, store):
    index = tuned(sample, metric)
    index.add(X[:300] + 0.1)
    index.add(X[:20] + 2)
    stored, loaded = store(index)
    assert len(loaded._contents.links()) == 2
    assert not any(q[:4].astype(dtype).tobytes() in stored for q in SAMPLE for dtype in "fd")
    for count, filter in (5, {}), (2, {}), (5, {"where": np.arange(1220) % 4 > 0}):
        found, expected = (
            each.query(Q, count, recall=RECALL, **filter) for each in (loaded, index)
        )
        assert_array_equal(found, expected)
        assert_array_equal(found.recall.samples, expected.recall.samples)
    assert_array_equal(loaded.query(Q[0], 5, recall=RECALL), index.query(Q[0], 5, recall=RECALL))


@pytest.mark.parametrize("sample", [None, SAMPLE], ids=["own rows", "sample"])
def test_a_removed_row_leaves_no_trace_and_no_link(sample, store):
    index, model = tuned(sample), Model(X)
    (links,) = index._contents.links()
    for each in index, model:
        each.remove(gone := np.arange(0, 900, 10))
    stored, loaded = store(index)
    codes = links.screen.records[links.nodes_of_rows()[gone]]
    assert not any(each.tobytes() in stored for each in [*X[gone], *codes])
    (links,) = loaded._contents.links()
    assert links.targets.max() < len(links.starts) - 1 == 810
    assert RECALL <= model.recall(loaded.query(Q, 5, recall=RECALL), Q, 5) < 1


@pytest.mark.parametrize("sample", [None, SAMPLE], ids=["own rows", "sample"])
def test_it_outlasts_growth_after_loading(sample, store):
    index, model = store(tuned(sample))[1], Model(X)
    for shift in range(1, 8):
        for each in index, model:
            each.add(X + shift)
    assert index._contents.links()
    assert RECALL <= model.recall(index.query(Q, 5, recall=RECALL), Q, 5) < 1


def test_links_that_cannot_be_audited_again_give_way_to_the_exact_search(store):
    index, model = store(tuned(SAMPLE))[1], Model(X)
    for each in index, model:
        each.remove([3])
    with pytest.warns(UserWarning, match="answers exactly; tune it again") as caught:
        loaded = store(index)[1]
    assert caught[0].filename == __file__
    model.assert_nearest(loaded.query(Q, 5, recall=RECALL), Q, 5)
    assert index.query(Q, 5, recall=RECALL).recall is not None


def test_a_tuning_without_links_is_kept_too(store):
    index = NeighborIndex(X[:20])
    index.tune(RECALL, 5, rng=0)
    loaded = store(index)[1]
    assert loaded.query(Q, 5, recall=RECALL).recall is None
    loaded.add(X)
    assert loaded.query(Q, 5, recall=RECALL).recall is not None


def edited(path, edit):
    """Save a tuned index with sound checksums, once `edit` has changed its links or its tuning."""
    document = as_document(tuned()._contents, Team(), no_progress)
    (segment,) = document["segments"] = list(document["segments"])
    edit(segment["links"], document["tuning"])
    with open(path, "wb") as file:
        write_archive(file, document)
    return path


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("targets", 7, 900),
        ("targets", 7, -1),
        ("starts", 0, 1),
        ("starts", 5, 10**9),
        ("starts", slice(1, 800), 0),
        ("starts", -1, 3),
        ("entry", None, 900),
        ("entry", None, -1),
    ],
)
def test_a_link_that_leads_nowhere_is_refused(name, place, value, tmp_path):
    def edit(links, tuning):
        if place is None:
            links[name] = value
        else:
            links[name][place] = value

    with pytest.raises(ValueError, match=f"damaged.*{name}"):
        NeighborIndex.load(edited(tmp_path / "index", edit))


def test_a_link_that_is_listed_twice_gives_no_row_twice(tmp_path):
    def edit(links, tuning):
        links["targets"][1::2] = links["targets"][:-1:2]

    found = NeighborIndex.load(edited(tmp_path / "index", edit)).query(Q, 5, recall=RECALL)
    assert found.recall is not None and (np.diff(np.sort(found.indices)) > 0).all()


def test_an_impossible_effort_is_refused(tmp_path):
    path = edited(tmp_path / "index", lambda links, tuning: tuning["efforts"][0].update(slack=-9))
    with pytest.raises(ValueError, match=r"damaged.*slack"):
        NeighborIndex.load(path)


def test_links_of_another_release_are_ignored(tmp_path):
    index = NeighborIndex.load(
        edited(tmp_path / "index", lambda links, _: links.update(layout="?"))
    )
    Model(X).assert_nearest(index.query(Q, 5, recall=RECALL), Q, 5)


def test_a_damaged_pickle_is_refused():
    index = tuned()
    stored = bytearray(pickle.dumps(index))
    stored[stored.index(index._contents.links()[0].targets[:9].tobytes())] ^= 1
    with pytest.raises(ValueError, match="does not match its checksum"):
        pickle.loads(stored)
