"""The limits that people set on threads and memory are obeyed, and none sticks."""

import mmap
import os
from types import SimpleNamespace

import joblib
import numpy as np
import proclimits
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fastrp
from fastrp._core.runtime import memory, thread_limits, thread_pool
from fastrp._core.runtime.team import Team


@pytest.fixture
def six_cores(monkeypatch):
    """A machine with no other limit, whose start under some environment can be replayed."""

    def start(own="", shared="", quota=None):
        monkeypatch.setenv("FASTRP_NUM_THREADS", own)
        monkeypatch.setenv("OMP_NUM_THREADS", shared)
        monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: quota)
        thread_limits._container_cores.cache_clear()
        thread_limits._read_openmp_limit()

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setattr(thread_limits, "_openmp_limit", None)  # so that it is put back
    start()
    yield start
    thread_limits._container_cores.cache_clear()


@pytest.mark.parametrize(
    ("own", "shared", "quota", "expected"),
    [
        ("", "", None, 6),
        ("", "2,1", None, 2),
        ("3", "1", None, 3),
        ("99", "", None, 6),
        ("", "", 2.5, 3),
        ("", "", 0.1, 1),
        ("5", "", 4.0, 4),
    ],
)
def test_the_environment_and_a_quota_cap_the_threads(six_cores, own, shared, quota, expected):
    six_cores(own, shared, quota)
    assert fastrp.info()["workers"] == Team(-1).workers == expected


def test_bad_thread_counts(six_cores):
    six_cores(own="all")
    with pytest.raises(ValueError, match="FASTRP_NUM_THREADS"):
        fastrp.info()
    for workers in 0, -2, 1.5:
        with pytest.raises((ValueError, TypeError), match="workers must be"):
            fastrp.nearest(np.eye(2), workers=workers)


def test_a_limit_meant_for_child_processes_is_not_ours(six_cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert Team().workers == 6


def test_joblibs_workers_are_capped(monkeypatch):
    monkeypatch.delenv("FASTRP_NUM_THREADS", raising=False)
    with joblib.parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=1):
        [found] = joblib.Parallel(2)([joblib.delayed(fastrp.info)()])
    assert found["workers"] == 1


def test_threadpoolctl_caps_the_threads_for_a_while(six_cores, monkeypatch):
    def reported():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "fastrp"]

    assert reported() == [6]
    six_cores(own="5")
    with threadpool_limits(3, user_api="fastrp"):
        with threadpool_limits(1), monkeypatch.context() as patch:
            patch.setattr(thread_pool, "offer", None)  # so that asking for a thread fails
            fastrp.project(np.ones((2000, 500), np.float32), 100)
            assert reported() == [1] and Team(2).workers == 2
        with threadpool_limits(1, user_api="blas"):
            assert Team().workers == 3
    six_cores()
    assert Team().workers == 6


@pytest.fixture
def container(monkeypatch, tmp_path):
    """Returns a function that sets a container's limit, room and `memory.stat`, in MiB."""

    def start(limit, available, **stat):
        budget = proclimits.MemoryBudget(limit << 20, (limit - available) << 20, available << 20)
        level = SimpleNamespace(memory_limit_level=str(tmp_path))
        monkeypatch.setattr(proclimits, "get_memory_budget", lambda: budget)
        monkeypatch.setattr(proclimits, "describe", lambda: level)
        if stat:
            lines = [f"{name} {size << 20}\n" for name, size in stat.items()]
            (tmp_path / "memory.stat").write_text("".join(lines))
        memory._machine_limit.cache_clear()

    yield start
    memory._machine_limit.cache_clear()


@pytest.mark.parametrize(
    "stat",
    [
        {"anon": 400, "inactive_file": 10, "active_file": 3686},
        {"active_file": 5, "total_inactive_file": 10, "total_active_file": 3686},
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_a_containers_file_cache_counts_as_free(container, stat):
    container(4096, 10, **stat)
    assert memory.room_under_limits() == 3696 << 20
    rows = np.broadcast_to(0.0, (1 << 20, 1))
    memory.check_room(rows, "X", 3600)
    with pytest.raises(ValueError, match="more than memory holds"):
        memory.check_room(rows, "X", 3800)


def test_a_containers_memory_is_seen(container):
    container(500, 200)
    assert (memory.memory_limit(), memory.spare_memory()) == (500 << 20, 200 << 20)
    with pytest.raises(ValueError, match=r"0\.8 GB, more than memory holds"):
        fastrp.project(np.ones((10**5, 1)), 1000)


def test_spare_memory_is_what_the_address_limit_leaves(monkeypatch):
    cap = psutil.Process().memory_info().vms + (200 << 20)
    monkeypatch.setattr(memory.resource, "getrlimit", lambda _: (cap, cap))
    before = memory.spare_memory()
    held = mmap.mmap(-1, 100 << 20)  # an array might reuse addresses that the allocator has kept
    assert before == pytest.approx(200 << 20, rel=0.1)
    assert memory.spare_memory() == pytest.approx(before - len(held), rel=0.1)
