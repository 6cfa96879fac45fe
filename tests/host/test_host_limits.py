"""The limits of the machine bound threads and results. Control groups are a fake tree of files."""

import importlib.util
import os
import sys

import numpy as np
import psutil
import pytest
import threadpoolctl
from processes import run

import sparsa
from sparsa.host import cgroups, limits

linux = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")

MIB = 1 << 20
NO_LIMIT = 9223372036854771712  # as version 1 writes it
V2 = {"proc/self/cgroup": "0::/job/step\n"}
V1 = {"proc/self/cgroup": "5:cpu,cpuacct:/job/step\n4:memory:/job/step\n0::/\n"}
# A container that sees the host's names for its groups, and has only its own group mounted.
CONTAINER = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/1f/inner\n4:memory:/docker/1f/inner\n",
    "proc/self/mountinfo": (
        "22 1 0:5 / /proc rw - proc proc rw\n"
        "37 36 0:33 /docker/1f /groups/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
        "40 36 0:36 /docker/1f /groups/memory ro - cgroup cgroup rw,memory\n"
    ),
}


def group(folder, **files):
    """Files in a folder, which lies under the usual mount unless it is absolute."""
    folder = os.path.join("/sys/fs/cgroup", folder).lstrip("/")
    return {f"{folder}/{name.replace('__', '.')}": f"{text}\n" for name, text in files.items()}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Eight CPUs, 64 GiB of free memory, and a function that writes files and sets the swap."""
    memory, swap = psutil.virtual_memory(), psutil.swap_memory()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory._replace(available=64 << 30))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    for name in ("SPARSA_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)

    def set_up(files, free_swap=0):
        monkeypatch.setattr(psutil, "swap_memory", lambda: swap._replace(free=free_swap))
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        sparsa.set_num_threads(None)

    yield set_up
    sparsa.set_num_threads(None)


def quota(folder, microseconds):
    return group(folder, cpu__cfs_quota_us=microseconds, cpu__cfs_period_us=100_000)


QUOTAS = {
    "no files": ({}, 8),
    "none": (V2 | group("job/step", cpu__max="max 100000"), 8),
    "more than there is": (V2 | group("job/step", cpu__max="2000000 100000"), 8),
    "at the top": ({"proc/self/cgroup": "0::/\n"} | group("", cpu__max="300000 100000"), 3),
    "a fraction": (V2 | group("job/step", cpu__max="125000 50000"), 3),
    "less than one": (V2 | group("job/step", cpu__max="10000 100000"), 1),
    "above": (V2 | group("job", cpu__max="2000 1000") | group("job/step", cpu__max="4 1"), 2),
    "of another group": (V2 | group("job/other", cpu__max="100000 100000"), 8),
    "outside the mount": ({"proc/self/cgroup": "0::/../x\n"} | group("", cpu__max="1 1"), 8),
    "garbled": (V2 | group("job", cpu__max="1 0") | group("job/step", cpu__max="a b c"), 8),
    "version 1": (V1 | quota("cpu/job", 200_000) | quota("cpu/job/step", -1), 2),
    "version 1, none": (V1 | quota("cpu/job/step", -1), 8),
    "in a container": (CONTAINER | quota("/groups/cpu,cpuacct/inner", 400_000), 4),
}


@linux
@pytest.mark.parametrize(("files", "count"), QUOTAS.values(), ids=QUOTAS)
def test_a_cpu_quota_bounds_the_default_count(machine, files, count):
    machine(files)
    assert sparsa.get_num_threads() == count


def version_2(folder, limit, used, **more):
    return group(folder, memory__max=limit * MIB, memory__current=used * MIB, **more)


def version_1(folder, limit, used, **more):
    return group(
        folder, memory__limit_in_bytes=limit * MIB, memory__usage_in_bytes=used * MIB, **more
    )


def stat(**mebibytes):
    return "\n".join(f"{name} {size * MIB}" for name, size in mebibytes.items())


CACHED = stat(anon=500, file=400, shmem=100, active_file=100, inactive_file=200)
CACHED_1 = stat(total_cache=400, total_active_file=100, total_inactive_file=200)
SWAP = {"memory__swap__max": 80 * MIB, "memory__swap__current": 30 * MIB}
SWAP_1 = {"memory__memsw__limit_in_bytes": 1200 * MIB, "memory__memsw__usage_in_bytes": 950 * MIB}
# The files, the machine's free swap, and what is free, both in MiB.
MEMORY = {
    "none": (V2 | group("job/step", memory__max="max", memory__current=MIB), 0, 65_536),
    "shared with others": (V2 | version_2("job/step", 1000, 900), 0, 100),
    "exceeded": (V2 | version_2("job/step", 1000, 1001), 0, 0),
    "cached files": (V2 | version_2("job/step", 1000, 900, memory__stat=CACHED), 0, 400),
    "above": (V2 | version_2("job", 2000, 1950) | version_2("job/step", 1000, 10), 0, 50),
    "swap": (V2 | version_2("job", 1000, 900), 500, 600),
    "limited swap": (V2 | version_2("job", 1000, 900, **SWAP), 500, 150),
    "version 1": (V1 | version_1("memory/job", 1000, 900, memory__stat=CACHED_1), 0, 400),
    "version 1, none": (V1 | version_1("memory/job", NO_LIMIT // MIB, 900), 0, 65_536),
    "version 1, swap": (V1 | version_1("memory/job", 1000, 900, **SWAP_1), 500, 250),
    "in a container": (CONTAINER | version_1("/groups/memory/inner", 700, 100), 0, 600),
    "above a container": (
        CONTAINER
        | version_1("/groups/memory", 9000, 100, memory__stat=stat(hierarchical_memory_limit=300)),
        0,
        200,
    ),
}


@linux
@pytest.mark.parametrize(("files", "swap", "free"), MEMORY.values(), ids=MEMORY)
def test_a_result_beyond_a_memory_limit_is_refused(machine, files, swap, free):
    machine(files, swap * MIB)
    assert limits.free_memory() == free * MIB
    with pytest.raises(MemoryError, match=f"only {free / 1024:.1f} GiB"):
        sparsa.zeros((max(free, 256) + 1, MIB), dtype="i1").to_dense()


@linux
@pytest.mark.parametrize(("limit", "usage"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_result_beyond_a_limit_of_the_process_is_refused(limit, usage):
    script = f"""
        import psutil, resource, sparsa
        most = psutil.Process().memory_info().{usage} + (1 << 30)
        resource.setrlimit(resource.{limit}, (most, resource.getrlimit(resource.{limit})[1]))
        try:
            sparsa.zeros((1 << 14, 1 << 14)).to_dense()
        except MemoryError as error:
            print(error)
    """
    assert "needs 2.0 GiB (2,147,483,648 bytes), but only 1.0 GiB" in run(script)


@pytest.mark.parametrize("query", ["swap_memory", "virtual_memory", "Process"])
def test_a_query_that_fails_does_not_fail_a_result(monkeypatch, query):
    def fail():
        raise RuntimeError("PdhAddEnglishCounterW failed")

    monkeypatch.setattr(psutil, query, fail)
    assert sparsa.zeros((257, MIB), dtype="i1").to_dense().shape == (257, MIB)
    with pytest.raises(MemoryError):
        sparsa.zeros((MIB, MIB, 64)).to_dense()


def listed():
    (pool,) = (pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "sparsa")
    return pool["num_threads"]


@pytest.mark.usefixtures("several_threads")
def test_threadpoolctl_lists_and_limits_the_threads():
    assert listed() == 3
    with threadpoolctl.threadpool_limits(2):
        with threadpoolctl.threadpool_limits(1, user_api="sparsa"):
            assert listed() == sparsa.get_num_threads() == 1
        with threadpoolctl.threadpool_limits(1, user_api="blas"):
            assert listed() == sparsa.get_num_threads() == 2
    assert listed() == sparsa.get_num_threads() == 3


def test_a_limit_from_before_the_first_operation_starts_no_worker():
    script = """
        import numpy as np, psutil, sparsa, threadpoolctl

        def new_threads():
            before = psutil.Process().num_threads()
            assert (sparsa.eye(100_000) @ np.ones(100_000)).all()
            return psutil.Process().num_threads() - before

        with threadpoolctl.threadpool_limits(1):
            print(new_threads())
        print(new_threads())
    """
    assert run(script, SPARSA_NUM_THREADS=3).split() == ["0", "2"]


@linux
def test_a_limit_that_has_been_lifted_leaves_one_thread_to_a_dask_task(machine):
    dask = pytest.importorskip("dask")
    machine({})

    def in_a_task():
        with threadpoolctl.threadpool_limits(1, user_api="blas"):
            pass
        return sparsa.get_num_threads()

    with threadpoolctl.threadpool_limits(2):
        pass
    assert (dask.delayed(in_a_task)().compute(), sparsa.get_num_threads()) == (1, 8)


def test_a_bad_setting_of_sparsa_does_not_fail_threadpoolctl(monkeypatch):
    monkeypatch.setenv("SPARSA_NUM_THREADS", "many")
    sparsa.set_num_threads(None)
    with threadpoolctl.threadpool_limits(1, user_api="blas"):
        assert np.ones(2) @ np.ones(2) == 2
    with pytest.raises(ValueError, match="SPARSA_NUM_THREADS"):
        sparsa.get_num_threads()


@linux
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_openmp_binding_the_main_thread_neither_lowers_the_count_nor_pins_the_workers():
    if limits.cpu_count() < 2:
        pytest.skip("there is only one CPU")
    script = """
        import os
        cpus = os.sched_getaffinity(0)
        import numpy as np, sparsa, torch
        bound, before = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
        sparsa.eye(100_000) @ np.ones(100_000)
        workers = map(int, set(os.listdir("/proc/self/task")) - before)
        print(len(bound), os.sched_getaffinity(0) == bound, sparsa.get_num_threads())
        print({os.sched_getaffinity(worker) == cpus for worker in workers})
    """
    output = run(script, OMP_PROC_BIND="true")
    assert output.splitlines() == [f"1 True {limits.cpu_count()}", "{True}"]
