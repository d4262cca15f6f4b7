"""Waiting in any MPI, and the balance of its ranks."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import benchmarks.programs
import counterd
from counterd.classifiers.core import limits
from counterd.classifiers.core.runtimes import waiting_for
from counterd.classifiers.core.tally import Code, Hit, tally
from counterd.verdict.parts import Member
from counterd.verdict.ranks import _balance

PROVIDERS = ("mlx", "rxm", "verbs", "verbs-1.12", "psm3", "tcp", "shm", "efa", "some_day")
COMMUNICATION = (
    *(f"lib{name}-fi.so" for name in PROVIDERS),
    *("libmpi_gnu_123.so.12", "libmpi_cray.so.12", "libmpich.so.12", "libcxi.so.1"),
    *("libuct_ib.so.0", "libucp.so.0", "libnccl.so.2", "librccl.so.1", "libfabric.so.1"),
)


def test_runtimes_are_known_by_their_libraries():
    assert {waiting_for(name, None, None) for name in COMMUNICATION} == {"communication"}
    assert {waiting_for("libc.so.6", "recv", name) for name in COMMUNICATION} == {"communication"}
    threads = ("libgomp.so.1", "libomp.so.5", "libiomp5.so", "libcraymp.so.1")
    assert {waiting_for(name, None, None) for name in threads} == {"sync"}
    others = ("libmpfr.so.6", "libffi.so.8", "libscotch.so", "libcclib.so", "solver-fi")
    assert {waiting_for(name, None, None) for name in others} == {None}


@pytest.mark.parametrize(("caller", "label"), [("libucp.so.0", "communication"), ("app", "kernel")])
def test_the_kernels_time_is_waiting_where_the_calls_are_mpis(caller, label):
    hits = [
        Hit(Code("app", "main", None, kind="float"), 50),
        Hit(Code("libmpi.so.12", None, None, kind="move"), 15),
        Hit(Code("libc.so.6", "epoll_wait", caller, kind="syscall"), 15),
    ]
    time = limits.split_time(1.0, 0.3, 0.7, 0, 0, 0, 0)
    assert limits.judge(time, tally(hits, 3e5, None, 0, 1e6), None, None, 1e6).label == label


@pytest.mark.parametrize(
    ("work_s", "cpu_wait", "straggler"),
    [
        ((6.0, 1.0), 0.0, 0),
        ((1.5, 0.2), 0.4, 0),
        ((1.5, 0.2), 0.0, None),  # it communicates, and evening out its work would gain little
        ((0.25, 0.02), 0.4, None),
        ((1.5, 1.4), 0.4, None),
    ],
)
def test_a_straggler_is_named_on_a_busy_node_too(work_s, cpu_wait, straggler):
    members = [Member(n, "h", "", "compute", 10.0, each, True) for n, each in enumerate(work_s)]
    found = _balance(members, cpu_wait)[1]
    assert (found and found.rank) == straggler


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mpich", {}),
        ("mpich", {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}),
        ("impi-rt", {"I_MPI_FABRICS": "ofi", "FI_PROVIDER": "shm"}),
    ],
)
def test_real_mpis(tmp_path, perf_events, name, settings):
    home = Path(os.environ.get("COUNTERD_MPIS", ""), name)
    if not (home / "bin/mpiexec.hydra").exists() or not shutil.which("cc"):
        pytest.skip(f"needs a C compiler, and {name} in COUNTERD_MPIS")
    source = Path(benchmarks.programs.__file__).with_name("uneven_mpi.c")
    flags = ["-O1", f"-I{home}/include", f"-L{home}/lib", "-l:libmpi.so.12"]
    subprocess.run(["cc", source, *flags], cwd=tmp_path, check=True)
    places = {"I_MPI_ROOT": home, "LD_LIBRARY_PATH": home / "lib", "FI_TCP_IFACE": "lo"}
    if name == "impi-rt":
        places["FI_PROVIDER_PATH"] = home / "lib"
    launcher = [
        home / "bin/mpiexec.hydra",
        "-launcher",
        "fork",
        "-localhost",
        "127.0.0.1",
        "-n",
        "2",
    ]
    subprocess.run(
        [*launcher, sys.executable, "-m", "counterd", "run", "-qo", "out", "./a.out", "24"],
        env={**os.environ, **places, **settings},
        cwd=tmp_path,
        check=True,
    )
    verdict = counterd.classify(tmp_path / "out")
    calls = [each for each in verdict.mpi_calls if each.call not in ("MPI_Init", "MPI_Finalize")]
    assert calls[0].call == "MPI_Allreduce"  # on a busy machine, starting can take longer
    ranks = verdict.ranks
    assert ranks.straggler == 1 and ranks.members[0].label != "compute"
    assert ranks.load_balance == pytest.approx(7 / 12, abs=0.2)  # it has six times the work
    assert ranks.communication_efficiency > 0.5
    if not settings:
        whole = [sys.executable, "-m", "counterd", "run", *launcher, "./a.out", "24"]
        env = {**os.environ, **places}
        said = subprocess.run(whole, env=env, cwd=tmp_path, capture_output=True, text=True).stderr
        assert "each rank alone" in said and "Nothing to fix" not in said
