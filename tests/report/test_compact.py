"""The options that keep fewer bytes, and labels of many classes."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fastrp import analyze

FEW = {"n_trials": 2, "rng": 0, "k": [8, 32]}
rng = np.random.default_rng(0)
TOPICS, TOPIC = rng.standard_normal((300, 96)), rng.integers(300, size=3400)
X, Q = np.split((TOPICS[TOPIC] + 0.6 * rng.standard_normal((3400, 96)) + 0.5).astype("f4"), [3000])


def followed(option, rows):
    variables = {"X": rows}
    exec(option.code, variables)
    return variables


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_each_code_gives_its_recall_on_new_rows_in_its_bytes(container, metric):
    report = analyze(container(X), metric=metric, **FEW)
    truth, options = cdist(Q, X, metric).argsort()[:, :10], report.options
    assert report.advice is options["sign_bits"] and "sign bits a row, and rerank" in str(report)
    for method in "sign_bits", "int8", "float16":
        variables = followed(options[method], container(X))
        Z = variables["Z"]
        if method == "sign_bits":
            found, Z = variables["search"](container(Q)).indices, Z.packed
        else:
            new = eval(options[method].code.rpartition("Z = ")[2], variables | {"X": container(Q)})
            found = cdist(new, Z, metric).argsort()[:, :10]
        recall = np.mean([np.isin(a, b) for a, b in zip(truth, found, strict=True)])
        assert recall == pytest.approx(options[method].recall, abs=0.015) and recall >= 0.9
        assert Z.nbytes == options[method].memory


def test_a_higher_target_takes_more_bytes():
    noise = rng.standard_normal((600, 40))
    methods = [analyze(noise, recall=recall, **FEW).advice.method for recall in (0.9, 0.998, 1)]
    assert methods == ["int8", "float16", "none"]


def test_narrow_rows_count_as_they_are_held():
    options = analyze(rng.integers(256, size=(200, 40), dtype=np.uint8), **FEW).options
    assert options["none"].memory == 200 * 40 and options["int8"] is options["float16"] is None
    assert analyze(1e5 * X[:200], **FEW).options["float16"] is None


def test_hundreds_of_classes():
    report = analyze(X, TOPIC[:3000], **FEW)
    assert report.n_classes == 300 and report.margins is None and "flip_rate" not in report.curves
    assert max(each.value for each in report.uncompressed.values()) < 0.05
    assert report.curves["nn_error"][0].value > 0.2 and report.advice.nn_rise <= 0.02
    assert len(report.plot().axes) == 3 and "300 classes" in str(report)
    with pytest.raises(ValueError, match="too many for class labels"):
        analyze(X, TOPIC[:3000] / 7, **FEW)
