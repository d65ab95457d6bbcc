"""Living inside someone else's process: imports, threads, signals, forks and memory."""

import os
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from support.oracles import run_python

import fastrp

native_memory = pytest.mark.skipif(
    "ASAN_OPTIONS" in os.environ or sys.platform != "linux",
    reason="needs Linux's own allocator and address limit",
)


def test_import_is_light():
    loaded = run_python("import sys, fastrp; print(*sys.modules)").split()
    assert not {"numba", "scipy.stats", "scipy.special", "sklearn", "matplotlib"} & {*loaded}
    assert not {"dask", "proclimits", "psutil"} & {*loaded}


@pytest.mark.parametrize("preset", [{}, {"KMP_DUPLICATE_LIB_OK": "False"}])
def test_import_leaves_the_environment_alone(preset):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("KMP_")}
    code = "import os; before = {**os.environ}; import fastrp; print(os.environ == before)"
    assert run_python(code, env=clean | preset) == "True\n"


def test_every_public_name_loads():
    assert all(getattr(fastrp, name) for name in fastrp.__all__)
    assert not hasattr(fastrp, "nothing")


def test_a_missing_build_says_how_to_make_it(tmp_path):
    shutil.copytree(Path(fastrp.__file__).parent, tmp_path / "fastrp")
    (tmp_path / "fastrp_ext").mkdir()
    (tmp_path / "fastrp_ext" / "__init__.py").touch()
    code = """
        import sys
        sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder)]
        import fastrp
    """
    with pytest.raises(AssertionError, match=r"not built.*pip install -e \."):
        run_python(code, cwd=tmp_path)


def test_the_environment_chooses_the_instruction_set():
    code = "import fastrp; print(fastrp.info()['isa'])"
    assert run_python(code, env={**os.environ, "FASTRP_ISA": "baseline"}) == "baseline\n"
    with pytest.raises(AssertionError, match="FASTRP_ISA must be one of baseline"):
        run_python(code, env={**os.environ, "FASTRP_ISA": "mmx"})


@pytest.mark.parametrize(
    "call",
    [
        lambda X, **options: fastrp.project(X, 2, **options),
        fastrp.nearest,
        lambda X, **options: fastrp.gamma_net(X, 1, **options),
        fastrp.farthest_first,
        lambda X, **options: fastrp.separated_subset(X, np.arange(50) % 2, 1, **options),
        lambda X, **options: fastrp.flip_rate(X, X[0], 2, **options),
        fastrp.gaussian_width,
        fastrp.secant_width,
        lambda X, **options: fastrp.support_width("l1_ball", 3, **options),
        lambda X, **options: fastrp.distance_ratios(X, X, **options),
    ],
)
def test_progress_bars(call, capsys):
    X = np.random.default_rng(0).standard_normal((50, 3))
    call(X)
    assert capsys.readouterr() == ("", "")
    call(X, progress=True)
    assert "100%" in capsys.readouterr().err


def test_fork():
    assert (
        run_python("""
        import multiprocessing, numpy as np, fastrp
        X = np.random.default_rng(0).standard_normal((20_000, 20))
        def search():
            return fastrp.nearest(X, projection=fastrp.Projection(20, 9, rng=0), workers=2).indices
        before = search()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print((pool.apply(search) == before).all())
    """)
        == "True\n"
    )


def test_ctrl_c_stops_calls_that_would_take_minutes():
    printed = run_python("""
        import os, signal, threading, numpy as np, fastrp
        from fastrp.neighbors._approximate import search
        search.budget = lambda *_: 1e12  # so that lists are used even on noise
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).random((600_000, 64), np.float32) * 4
        for call in (
            lambda: fastrp.nearest(X),
            lambda: fastrp.nearest(X, None, 15, recall=0.8, rng=0, workers=1),
            lambda: fastrp.secant_width(X),
            lambda: fastrp.gamma_net(X, 1, workers=1),
            lambda: fastrp.separated_subset(X, np.arange(len(X)) % 2, 6),
            lambda: fastrp.flip_rate(X, X[0], 9, n_trials=10**7),
            lambda: fastrp.project(np.broadcast_to(np.float32(1), (10**5, 10**7)), 64),
        ):
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call()
            except KeyboardInterrupt:
                print(fastrp.nearest(X[:9000], X[:900]).distances.max())
    """)
    assert printed == "0.0\n" * 7


@native_memory
def test_sizes_past_the_limits_are_refused_under_a_memory_cap():
    refusals = run_python("""
        import resource, numpy as np, psutil, fastrp
        from scipy import sparse
        cap = psutil.Process().memory_info().vms + (1 << 30)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        tall, small = np.broadcast_to(np.uint8(1), (10**10, 4)), np.ones((10**5, 1))
        for call in (
            lambda: fastrp.project(tall, 4),
            lambda: fastrp.project(small, 10**5),
            lambda: fastrp.project(sparse.csr_array((1, 2**41)), 2),
            lambda: fastrp.Projection(10**6, 10**3).matrix(),
            lambda: fastrp.Projection(10**10, 10, "sjlt").sparse_matrix(),
            lambda: fastrp.Projection(10**9, 1).adjoint([[1]]),
            lambda: fastrp.nearest(small, small, 10**4),
            lambda: fastrp.nearest(tall),
            lambda: fastrp.NeighborIndex(tall),
            lambda: fastrp.NeighborIndex(small).query_radius(small, 1),
            lambda: fastrp.class_distances(small, np.arange(10**5)),
            lambda: fastrp.gamma_net(tall, 1),
            lambda: fastrp.farthest_first(tall),
            lambda: fastrp.secant_width(tall),
            lambda: fastrp.distance_ratios(tall, tall),
            lambda: fastrp.cosines(tall, [1, 1, 1, 1]),
            lambda: fastrp.flip_rate(tall, [1, 1, 1, 1], 2),
            lambda: fastrp.flip_rate(small, [1], 2, n_trials=10**9),
        ):
            try:
                call()
            except ValueError as error:
                print(error)
    """).splitlines()
    assert len(refusals) == 18
    assert all("memory" in line or "must be from" in line for line in refusals), refusals


@native_memory
def test_every_public_call_refuses_too_many_rows_at_once():
    """A call that began the work would meet the cap on memory, or that on processor time."""
    code = """
        import resource, sys, numpy as np, psutil, pytest
        from support import public_calls
        from scipy import sparse
        cap = psutil.Process().memory_info().vms + (2 << 30)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        def broadcast(A):
            return np.broadcast_to(A[:1], (10**11, *A.shape[1:]))
        def empty(A):
            return sparse.coo_array((10**11, A.shape[1])) if A.ndim == 2 else broadcast(A)
        for call in public_calls.CALLS.values():
            if call.target in public_calls.RESULTS and not call.method:
                continue  # it only holds what it is given
            arguments = call.arguments()
            rows = {name: arguments[name] for name in ("X", "Y", "T", "y") if name in arguments}
            for taller in broadcast, empty:
                if not rows or (taller is empty and call.target.__module__ == "fastrp.neighbors"):
                    continue  # a search goes through any number of rows, a piece at a time
                print(call, taller.__name__, file=sys.stderr)
                with pytest.raises(ValueError, match="memory"):
                    call(arguments | {name: taller(A) for name, A in rows.items()})
    """
    run_python(code, env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)})


def test_calls_leak_nothing():
    """All of the library's memory is traced. The last 350 calls may keep 200 bytes each."""
    growth, threads = run_python("""
        import gc, os, threading, tracemalloc, numpy as np, fastrp
        from fastrp.projection import _cache
        from fastrp._core.runtime import team
        from scipy import sparse
        team.INLINE_SECONDS = 0  # so that even these small calls use the threads
        X = np.random.default_rng(0).standard_normal((70, 40))
        S, y = sparse.csr_array(X), np.arange(70) % 2
        def held_after(rounds):
            for i in range(rounds):
                kind = ("gaussian", "sign", "sparse", "sjlt", "srht")[i % 5]
                points = S if i % 7 == 0 else X
                fastrp.project(points, 64, kind)
                fastrp.NeighborIndex(points).query_radius(X[:3], 9)
                fastrp.nearest(points, None, 2)
                fastrp.gamma_net(points, 8)
                fastrp.farthest_first(points, 2)
                fastrp.separated_subset(points, y, 7)
                fastrp.flip_rate(points, X[0], 4, kind, n_trials=2)
                fastrp.gaussian_width(points, n_trials=2)
                fastrp.secant_width(points, n_trials=2)
                try:
                    fastrp.project(X * np.nan, 4)
                except ValueError:
                    _cache.clear()
            gc.collect()
            return tracemalloc.get_traced_memory()[0]
        held_after(35)
        tracemalloc.start()
        before = held_after(35)
        print(held_after(35) - before, threading.active_count() - 1 - os.cpu_count())
    """).split()
    assert int(growth) < 350 * 200 and int(threads) <= 0


def test_a_fork_while_another_thread_computes_a_cached_property():
    code = """
import os, signal, threading
from fastrp._core.runtime.cached_property import cached_property

begun, forked = threading.Event(), threading.Event()

class Slow:
    @cached_property
    def process(self):
        if threading.current_thread() is not threading.main_thread():
            begun.set()
            forked.wait()
        return [os.getpid()]

threading.Thread(target=lambda: Slow().process).start()
begun.wait()
if os.fork() == 0:
    signal.alarm(20)
    slow = Slow()
    os._exit(slow.process != [os.getpid()] or slow.process is not slow.process)
forked.set()
assert os.wait()[1] == 0
"""
    run_python(code)


@pytest.mark.parametrize("module", ["proclimits", "psutil"])
def test_a_fork_while_another_thread_first_asks_for_the_limits(module):
    run_python(f"""
        import os, signal, sys, threading, time
        from fastrp._core.runtime.memory import spare_memory
        begun = threading.Event()

        class SlowImport:
            def find_spec(self, name, *_):
                if name == "{module}" and not begun.is_set():
                    spec = sys.meta_path[-1].find_spec(name)
                    run = spec.loader.exec_module
                    spec.loader.exec_module = lambda it: (begun.set(), time.sleep(0.2), run(it))
                    return spec

        from importlib.machinery import PathFinder
        sys.meta_path[:] = SlowImport(), *sys.meta_path, PathFinder
        threading.Thread(target=spare_memory).start()
        begun.wait()
        if os.fork() == 0:
            signal.alarm(10)
            os._exit(spare_memory() <= 0)
        assert os.wait()[1] == 0
    """)


@pytest.mark.parametrize(
    ("platform", "machine", "takes_newer"),
    [("darwin", "x86_64", False), ("darwin", "arm64", True), ("linux", "x86_64", True)],
)
def test_an_intel_mac_gets_numbas_last_wheel(platform, machine, takes_newer):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    environment = {"sys_platform": platform, "platform_machine": machine}
    allowed = SpecifierSet()
    for each in map(Requirement, project["dependencies"]):
        if each.name == "numba" and (not each.marker or each.marker.evaluate(environment)):
            allowed &= each.specifier
    assert "0.62.1" in allowed and ("0.63.0" in allowed) == takes_newer
