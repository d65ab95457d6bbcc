"""The links in the README and the docs lead somewhere, and their examples' assertions hold.

A recipe's own assertions hold for any data, so its result on the example is checked here.
"""

import os
import pickle
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import binom
from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RECIPES = ROOT / "docs" / "recipes"


def blocks(page):
    found = re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    for code in found:
        assert re.search(r"^\s*assert ", code, re.M), f"This example checks nothing:\n{code}"
    return found


def run(codes, name, **variables):
    namespace = {"__name__": "__main__", **variables}
    for code in codes:
        exec(compile(code, name, "exec"), namespace)
    return namespace


def follow(recipe, **data):
    """Run a recipe and return its variables. Any `data` takes the place of the first block."""
    page = RECIPES / f"{recipe}.md"
    return run(blocks(page)[bool(data) :], str(page), **data)


@pytest.mark.parametrize("page", [*PAGES, *sorted(RECIPES.glob("*.md"))], ids=lambda p: p.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    run(blocks(page), str(page))


def test_every_recipe_has_a_test():
    for page in RECIPES.glob("*.md"):
        assert any(name.startswith(f"test_{page.stem}_") for name in globals()), page.name


def test_deduplicate_drops_the_copies():
    found = follow("deduplicate")
    assert found["kept"].tolist() == list(range(2000))
    assert found["stands_for"][2000:].tolist() == list(range(300))
    assert np.flatnonzero(found["is_kept"]).tolist() == list(range(2000))


def test_serve_answers_from_other_processes_by_links(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    found = follow("serve")
    assert 0.95 < found["measured"].value < 1 and 0.95 < found["recalls"].mean() < 1
    assert found["audited"].recall is not found["served"].recall


def test_sketches_finds_nearly_all_the_neighbours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recalls = follow("sketches")["recalls"]
    assert recalls[10].value < 0.9 and recalls[100].value > 0.99


def test_coreset_covers_the_rows_better_than_a_random_sample():
    found = follow("coreset")
    X, pool = found["X"], found["pool"]
    ours, random = (cdist(X[pool], X[found[name]]).min(axis=1) for name in ("coreset", "sample"))
    assert found["radii"][-1] == pytest.approx(ours.max()) and ours.max() < 0.9 * random.max()
    assert len(set(found["coreset"])) == len(found["next_rows"]) == 100


def test_gradients_keeps_their_inner_products():
    found = follow("gradients")
    whole = np.hstack([each.reshape(len(each), -1) for each in found["layer_gradients"]()])
    assert np.allclose(found["sketches"], found["R"](whole), atol=1e-5)
    assert np.corrcoef((whole @ whole[0]), found["influence"])[0, 1] > 0.95


def test_groups_gives_the_score_of_a_fit_for_each_group():
    found = follow("groups")
    X, y, groups, best = (found[name] for name in ("X", "y", "groups", "best"))
    model, folds = KNeighborsClassifier(best, algorithm="ball_tree"), LeaveOneGroupOut()
    predicted = cross_val_predict(model, X, y, groups=groups, cv=folds)
    assert found["accuracy"][best] == np.mean(predicted == y) < found["leaky"] - 0.15


def test_network_keeps_its_accuracy_and_gets_a_useful_certificate():
    found = follow("network")
    assert found["enough"] and found["fitted"][0].value > 0.2
    limit = found["certificate"].value
    assert limit < 0.1
    assert binom.cdf(found["errors"], len(found["held_out"]), limit) == pytest.approx(0.05)


def test_recipes_run_on_sparse_rows_with_copies_and_named_labels():
    digits = load_digits()
    rows = np.resize(np.arange(150), 200)
    X, y = sparse.csr_array(digits.data[rows]), np.array(list("abcdefghij"))[digits.target[rows]]
    assert len(follow("deduplicate", X=X, metric="euclidean", threshold=1e-9)["kept"]) == 150
    assert len(follow("coreset", X=X, size=160)["coreset"]) < 150  # it takes no copy
    assert follow("groups", X=X, y=y, groups=rows.astype(str), metric="cosine")["n_groups"] == 150
    assert follow("network", X=X.toarray(), y=y < "f", ks=[4, 8], tolerance=0)["chosen"] == 8


def test_graph_gives_hdbscan_its_own_clusters_despite_copies_and_separate_pieces():
    X, _ = make_blobs(400, 5, centers=4, center_box=(-50, 50), random_state=0)
    X = np.vstack([X, X[:20], X[:5]])
    steps = blocks(RECIPES / "graph.md")
    found = run(
        [steps[1], *(code for code in steps if "HDBSCAN" in code)], "", X=X, metric="cosine"
    )
    assert len(np.unique(found["bridges"].indices)) > 1
    theirs = HDBSCAN(15, 5, metric="cosine", copy=True).fit_predict(X)
    assert adjusted_rand_score(theirs, found["labels"]) == 1 and theirs.max() == 3


# Compiling UMAP takes most of a minute, so it runs as plain Python, for a few epochs. It is given
# noise in place of the rows, so that only the graph can make its map a good one.
BEFORE_GRAPH = """
import functools, pickle, numpy, scanpy, umap

class BlindUMAP(umap.UMAP):
    def fit_transform(self, X):
        self.n_epochs = 20
        return super().fit_transform(numpy.random.default_rng(0).random(X.shape))

umap.UMAP, scanpy.tl.umap = BlindUMAP, functools.partial(scanpy.tl.umap, maxiter=20)
"""
AFTER_GRAPH = """
maps = umap_map, tsne_map, adata.obsm["X_umap"]
graphs = reducer.graph_, adata.obsp["connectivities"], adata.obsp["distances"]
with open("found.pickle", "wb") as file:
    pickle.dump((X, maps, graphs, labels), file)
"""


@pytest.mark.skipif(
    not (find_spec("umap") and find_spec("scanpy")), reason="needs the extra named recipes"
)
def test_graph_feeds_umap_tsne_hdbscan_and_scanpy(tmp_path):
    script = "\n".join([BEFORE_GRAPH, *blocks(RECIPES / "graph.md"), AFTER_GRAPH])
    settings = {"NUMBA_DISABLE_JIT": "1", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    X, maps, graphs, labels = pickle.loads((tmp_path / "found.pickle").read_bytes())
    for points in maps:
        assert trustworthiness(X, points) > 0.9  # noise scores 0.5

    nearest = np.argsort(cdist(X, X), axis=1, kind="stable")
    linked = np.zeros((len(X), len(X)), bool)
    np.put_along_axis(linked, nearest[:, 1:15], True, axis=1)
    umap_weights, scanpy_weights, scanpy_distances = graphs
    for weights in umap_weights, scanpy_weights:
        used = weights.toarray() > 0  # the layout drops the faintest links
        assert (used <= (linked | linked.T)).all() and used[linked].mean() > 0.9
    assert (scanpy_distances.indices.reshape(-1, 16) == nearest[:, :16]).all()  # its own has 14

    theirs = HDBSCAN(15, 5, copy=True).fit_predict(X)
    assert adjusted_rand_score(theirs, labels) > 0.95 and labels.max() >= 2
