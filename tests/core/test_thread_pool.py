"""Calls work with or without a second thread, stop when asked, and never hold up an exit."""

import sysconfig
import threading
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.oracles import run_python

import fastrp
from fastrp._core.runtime import thread_pool
from fastrp._core.runtime.team import Team, checkpoint


def test_the_pool_nests_and_reports_errors():
    team, both = Team(2), threading.Barrier(2, timeout=60)
    assert sorted(team.map(lambda _: both.wait(), range(2))) == [0, 1]
    assert team.map(lambda i: sum(team.map(abs, range(i))), range(5)) == [0, 0, 1, 3, 6]
    with pytest.raises(ZeroDivisionError):
        team.map(lambda i: 1 / (i - 50), range(100))


def test_helpers_follow_the_callers_errstate():
    both = threading.Barrier(2, timeout=60)

    def setting(_):
        both.wait()
        return np.geterr()["under"]

    with np.errstate(under="raise"):
        assert Team(2).map(setting, range(2)) == ["raise"] * 2
    assert Team(2).map(setting, range(2)) == ["ignore"] * 2


@pytest.mark.parametrize("inner_workers", [1, 2])
def test_a_failure_stops_the_runs_inside_the_other_tiles(inner_workers):
    begun, done = threading.Event(), []

    def inner(item):
        begun.set()
        with pytest.raises(CancelledError):
            for _ in range(60_000):
                checkpoint()
                threading.Event().wait(1e-3)
        done.append(item)

    def outer(item):
        if item == 0:
            assert begun.wait(60)
            raise ZeroDivisionError
        Team(inner_workers).map(inner, range(100))

    with pytest.raises(ZeroDivisionError):
        Team(2).map(outer, range(2))
    assert 1 <= len(done) <= inner_workers


def test_the_caller_works_alone_if_no_thread_can_start(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    X = np.random.default_rng(0).standard_normal((3000, 16))
    expected = fastrp.nearest(X, workers=1)
    monkeypatch.setattr(thread_pool, "_pool", thread_pool._Pool())
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        assert_array_equal(fastrp.nearest(X, workers=2), expected)
        held = weakref.ref(X)
        del X
        assert held() is None  # no job was left waiting with it
    both = threading.Barrier(2, timeout=60)
    assert sorted(Team(2).map(lambda _: both.wait(), range(2))) == [0, 1]


def test_a_helper_that_is_late_holds_none_of_the_calls_arrays(monkeypatch):
    X = np.random.default_rng(0).standard_normal((3000, 16))
    monkeypatch.setattr(thread_pool, "_pool", thread_pool._Pool())
    monkeypatch.setattr(threading.Thread, "start", lambda self: None)  # as on a very busy machine
    assert Team(2).map(X.__getitem__, [(0, 0), (1, 1)]) == [X[0, 0], X[1, 1]]
    held = weakref.ref(X)
    del X
    assert thread_pool._pool._jobs.qsize() == 1 and held() is None


def test_calls_work_after_the_main_thread_has_ended():
    printed = run_python("""
        import atexit, threading, numpy as np, fastrp
        X = np.arange(40_000.0).reshape(-1, 2) ** 2
        def search(who):
            print(who, fastrp.nearest(X, workers=2).indices[1:, 0].sum())
        def outlive():
            threading.main_thread().join()
            search("thread")
        atexit.register(search, "atexit")
        threading.Thread(target=outlive).start()
    """)
    total = str(sum(range(19_999)))  # the gaps grow, so each row's nearest is the one before
    assert printed.split() == ["thread", total, "atexit", total]


def test_a_daemon_threads_call_does_not_hold_up_the_exit():
    """The first call would never end, and the second is in native code as Python shuts down."""
    printed = run_python("""
        import threading, numpy as np, fastrp
        from fastrp._core.runtime.team import Team
        both, drawing = threading.Barrier(3), threading.Event()
        def tile(_):
            both.wait()
            threading.Event().wait()
        threading.Thread(target=Team(2).map, args=(tile, range(2)), daemon=True).start()
        both.wait()
        variates = fastrp.Projection(10**5, 10**6, "sparse", density=1e-3)._spec.variates()
        arguments = np.arange(10**5), drawing.set
        threading.Thread(target=variates.entries, args=arguments, daemon=True).start()
        print(drawing.wait(60))
    """)
    assert printed == "True\n"


def test_threads_share_projections_and_indexes():
    X = np.random.default_rng(0).standard_normal((2000, 24), np.float32)
    S = sparse.csr_array(X * (X > 1))
    indexes = fastrp.NeighborIndex(X), fastrp.NeighborIndex(S)

    def work(seed):
        R = fastrp.Projection(24, 40, ("gaussian", "sign", "sjlt", "srht")[seed % 4], rng=7)
        return [
            R(X),
            R(S),
            *(each.query(X[:100], 3).indices for each in indexes),
            indexes[0].query_radius(X[:100], 4).indices,
            fastrp.nearest(X[:1000], None, 2).indices,
            fastrp.gamma_net(X[:500], 5).indices,
        ]

    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(work, [0, 0, 1, 1, 2, 2, 3, 3]))
    for seed in range(4):
        for alone, *shared in zip(work(seed), *together[2 * seed : 2 * seed + 2], strict=True):
            assert_array_equal(shared, [alone, alone])


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off():
    assert run_python("import sys, fastrp; print(sys._is_gil_enabled())") == "False\n"
