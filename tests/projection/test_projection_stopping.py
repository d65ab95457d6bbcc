"""At a huge k the work comes in parts, with a chance to stop between them and the same bits."""

import signal
from concurrent.futures import CancelledError

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.oracles import KINDS

from fastrp import Projection
from fastrp._core.seeds import MAX_K
from fastrp.projection import _bands, _cache, _matrices, _methods, _plan

every_kind = pytest.mark.parametrize("options", KINDS.values(), ids=KINDS)


@every_kind
@pytest.mark.parametrize(("n", "d"), [(1, 3), (20, 90), (3, 3100)])
def test_bands_change_no_bit(monkeypatch, options, n, d):
    R, rng = Projection(d, 600, **options, rng=0), np.random.default_rng(0)
    X, Y = rng.standard_normal((n, d), np.float32), rng.standard_normal((n, 600), np.float32)

    def results():
        _cache.clear()
        return R(X), R(X), R.adjoint(Y), R.matrix(np.float32), R.matrix()

    whole = results()
    for module in _bands, _matrices, _methods, _plan:
        monkeypatch.setattr(module, "BAND_ROWS", 256)
    for found, expected in zip(results(), whole, strict=True):
        assert_array_equal(found, expected)
    _cache.clear()


@pytest.mark.parametrize("kind", ["gaussian", "sign", "sjlt"])
def test_a_projection_to_the_largest_k_can_stop_after_a_band(monkeypatch, kind):
    out, chances = np.zeros((1, MAX_K), np.float32), []

    def stop_at_the_second():
        chances.append(None)
        if len(chances) == 2:
            raise CancelledError

    monkeypatch.setattr(_cache, "LIMIT", 0)
    monkeypatch.setattr(_bands, "checkpoint", stop_at_the_second)
    with pytest.raises(CancelledError):
        Projection(16, MAX_K, kind, rng=0)(np.ones((1, 16), np.float32), out=out)
    assert not out[:, 2**17 :].any()


def test_listing_long_columns_offers_to_stop_after_each_million_entries():
    variates, chances = Projection(8, 10**6, "sparse", density=0.1, rng=0)._spec.variates(), []
    _, codes = variates.entries(np.arange(24), lambda: chances.append(None))
    assert len(chances) >= len(codes) // 10**6 > 0


def test_signals_are_handled_during_the_shuffle_of_srht():
    spec, callers = Projection(2**22, 2**22, "srht", rng=0)._spec, []
    before = signal.signal(signal.SIGVTALRM, lambda _, frame: callers.append(frame.f_code.co_name))
    signal.setitimer(signal.ITIMER_VIRTUAL, 1e-4, 1e-4)  # so that one is nearly always pending
    try:
        spec.variates()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert callers.count("variates") > 2  # more than on the way in and out
