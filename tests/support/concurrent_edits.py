"""Stands in for a thread that edits an argument during a call, at each of many moments.

A profile hook makes the edit as a function of fastrp's returns, so every run is the same.
"""

import sys

import numpy as np

FAR = 2**31 - 2  # as an index, it ends the process unless something stops it


def _with_edit(call, X, edit, moment):
    """Edit X as the nth function returns. Give the result, or None if refused, and their count."""
    returns = 0

    def hook(frame, event, argument):
        nonlocal returns
        if event == "return" and frame.f_globals.get("__name__", "").startswith("fastrp"):
            returns += 1
            if returns == moment:
                edit(X)

    sys.setprofile(hook)
    try:
        return call(X), returns
    except ValueError:
        return None, returns
    finally:
        sys.setprofile(None)


def every_moment(call, X, edit, most=10_000):
    """Yield the results on copies of X that are edited at up to `most` moments; None if refused.

    More of the moments are early, where the checks are.
    """
    result, returns = _with_edit(call, X.copy(), edit, None)
    assert result is not None
    for moment in np.unique(np.ceil(returns * (np.arange(1, most + 1) / (most + 1)) ** 2)):
        yield _with_edit(call, X.copy(), edit, moment)[0]


def spoil_indices(X):
    (X.row if X.format == "coo" else X.indices)[-2:] = FAR


def spoil_bounds(X):
    (X.col if X.format == "coo" else X.indptr)[1:3] = FAR, -FAR
