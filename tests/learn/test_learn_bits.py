"""The estimators under the metrics on bits."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score
from support import oracles
from support.user_metrics import BY_SCIPY_NAME

from fastrp import Bits, learn

X, Q = np.split(np.random.default_rng(0).random((400, 21)) < 0.4, [300])
y, ANSWERS = (rows[:, :5].sum(axis=1) > 2 for rows in (X, Q))
B, C = (Bits(np.packbits(rows, axis=1), 21) for rows in (X, Q))


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize(
    "kind", [learn.KNeighborsClassifier, learn.GammaNetClassifier, learn.MarginNearestNeighbor]
)
def test_a_classifier_does_on_bits_what_it_does_with_the_function(kind, metric):
    plain = kind(metric=BY_SCIPY_NAME[metric], random_state=0).fit(X, y)
    for rows in B, X:
        model = pickle.loads(pickle.dumps(kind(metric=metric, random_state=0).fit(rows, y)))
        assert model.n_features_in_ == 21
        for queries in C, Q:
            assert_array_equal(model.predict(queries), plain.predict(Q))
        assert model.certificate(C, ANSWERS).value == plain.certificate(Q, ANSWERS).value
        with pytest.raises(ValueError, match="were used in fitting"):
            model.certificate(B, y)


def test_graphs_and_cross_validation():
    graph = learn.KNeighborsTransformer(3, metric="jaccard", recall=0.9).fit_transform(B)
    assert_array_equal(graph.indices, oracles.nearest(X, X, 4, "jaccard")[1].ravel())
    model = learn.KNeighborsRegressor(metric="hamming", recall=0.9)
    assert_array_equal(cross_val_score(model, B, 1.0 * y), cross_val_score(model, X, 1.0 * y))


def test_mistakes():
    model = learn.KNeighborsClassifier(metric="hamming").fit(B, y)
    with pytest.raises(ValueError, match="has no distortion"):
        model.distortion(B, 4)
    with pytest.raises(ValueError, match=r"signs\(X\)"):
        model.set_params(n_components=4).fit(B, y)
    with pytest.raises(TypeError, match="X is Bits"):
        learn.KNeighborsClassifier().fit(B, y)
