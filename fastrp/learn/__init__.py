"""scikit-learn estimators that learn from randomly projected data.

Each takes these keywords besides its own:

n_components : int, default None
    The target dimension. None learns from the data as it is.
kind, density, nonzeros
    As for `fastrp.Projection`.
random_state : None, RandomState, or whatever `fastrp.Projection` takes as `rng`
    Seeds the projection, the starting weights, any validation split and any search at a recall.
n_jobs : int, default: every core
    The number of threads. It never changes a result.

Once fitted, each has `projection_` (a `Projection` or None), each that predicts has
`distortion(X)`, and each classifier has `certificate()`.
"""

# The files, each of which imports only those after it:
#   _regularized, _compressive    the learners that minimise a loss
#   _network, _lbfgs              their common model, and its solver
#   _neighbors, _searching        the stand-ins for `sklearn.neighbors`, and their base classes
#   _prototypes, _lipschitz       the classifiers by margin, by net and by Lipschitz extension
#   _base                         what all share: the projection, distortion and certificate
#   _digest, _metric_names, _sparse_extension, _thinning, _votes    helpers
# A pickle names a learner by the file that defines it, so no learner may move.
import fastrp._sklearn  # noqa: F401  # says what to install if scikit-learn is missing
from fastrp.learn._compressive import (
    CompressiveLinearClassifier,
    CompressiveMLPClassifier,
    CompressiveMLPRegressor,
    CompressiveQuadraticClassifier,
)
from fastrp.learn._lipschitz import LipschitzClassifier
from fastrp.learn._neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from fastrp.learn._prototypes import GammaNetClassifier, MarginNearestNeighbor
from fastrp.learn._regularized import DistortionRegularizedClassifier

__all__ = [
    "CompressiveLinearClassifier",
    "CompressiveMLPClassifier",
    "CompressiveMLPRegressor",
    "CompressiveQuadraticClassifier",
    "DistortionRegularizedClassifier",
    "GammaNetClassifier",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LipschitzClassifier",
    "MarginNearestNeighbor",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
]
