"""The numerical parts that `learn`, `distortion`, `bounds` and `report` share.

`activations` has the networks' activations, and `linalg` the products that avoid BLAS.
`least_squares` fits a linear map to blocks of rows, and `lipschitz_extension` evaluates Lemma 23.
"""

__all__ = ["activations", "least_squares", "linalg", "lipschitz_extension"]
