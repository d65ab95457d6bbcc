"""Proven limits on what a random projection costs.

Certificates bound the risk of one trained classifier. The rest are the results of Kabán and Reeve,
"Structure discovery in PAC-learning by random projections" (2024), to which bare numbers such as
"Prop 7" refer, and of Kabán, "Compressive learning of multi-layer perceptrons" (2019).
`docs/papers.md` lists them, and says where and why they depart from the printed statements.

Throughout, n is the number of rows and k the target dimension. `delta` is the chance that a bound
may fail, and `ceiling` the largest value of the loss. `kind`, `density` and `nonzeros` are as for
`Projection`, and a kind for which a result is not proven is refused.
"""

# `_bound` has the result, and `_conditions` checks the arguments. `_certificates` bounds a trained
# classifier's risk. `_parametric` (with `_spectrum` and `_intercept`) and `_metric` bound
# distortions. `_risk` turns those into bounds on risk, which `_model_risk` applies to each model,
# and `_dimension` gives target dimensions.

from fastrp.bounds._bound import Bound
from fastrp.bounds._certificates import halfspace, holdout, sample_compression, split_compression
from fastrp.bounds._dimension import network_dim, network_output_dim
from fastrp.bounds._metric import embedding_distortion, lipschitz_distortion, neighbor_distortion
from fastrp.bounds._model_risk import (
    halfspace_risk,
    linear_risk,
    lipschitz_risk,
    neighbor_risk,
    network_risk,
    perceptron_risk,
    quadratic_risk,
)
from fastrp.bounds._parametric import (
    halfspace_distortion,
    least_squares_distortion,
    linear_distortion,
    low_rank_distortion,
    network_distortion,
    quadratic_distortion,
    second_moment,
    spectral_distortion,
)
from fastrp.bounds._risk import (
    bad_erm_risk,
    compressive_risk,
    erm_risk,
    minimax_risk,
    regularized_risk,
    separable_dim,
    separable_risk,
    uniform_risk,
    unprojected_rademacher,
)
from fastrp.bounds._spectrum import Spectrum, spectrum

__all__ = [
    "Bound",
    "Spectrum",
    "bad_erm_risk",
    "compressive_risk",
    "embedding_distortion",
    "erm_risk",
    "halfspace",
    "halfspace_distortion",
    "halfspace_risk",
    "holdout",
    "least_squares_distortion",
    "linear_distortion",
    "linear_risk",
    "lipschitz_distortion",
    "lipschitz_risk",
    "low_rank_distortion",
    "minimax_risk",
    "neighbor_distortion",
    "neighbor_risk",
    "network_dim",
    "network_distortion",
    "network_output_dim",
    "network_risk",
    "perceptron_risk",
    "quadratic_distortion",
    "quadratic_risk",
    "regularized_risk",
    "sample_compression",
    "second_moment",
    "separable_dim",
    "separable_risk",
    "spectral_distortion",
    "spectrum",
    "split_compression",
    "uniform_risk",
    "unprojected_rademacher",
]
