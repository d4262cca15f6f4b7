"""Every example of the manual, run as it is written, in a folder that has the files it names."""

import os
import random
import re
import shutil
import subprocess
import sys

import pytest

import counterd
from tests.manual.test_manual import PAGES, PATH, ROOT, blocks

# These install, or need a scheduler, a PMU or a GPU. The tests of the guests and of tests/gpu have them.
ELSEWHERE = re.compile(
    r"^(pip|make|sacct|datasette) |\b(srun|mpirun|flamegraph\.pl)\b|counterd (jobs|notify)"
    r"|--(job|gpu|events|scheduler|slurm|kernel) |/var/|7d -o"
)
# From ten seconds to a quarter of an hour each, and so only for `make examples`.
LONG = re.compile(
    r"counterd (npb run|calibrate|study|tune|dwarfs|interference measure|doctor --verify)"
    r"|(npb|sparse|quiet)\.db|--(budget \d{3}|workers)|space\.toml|explore_space|examples/"
)
RUNS_LONG_ONES = bool(os.environ.get("COUNTERD_LONG_EXAMPLES"))
STAND_INS = {"/archive": "jobs", "--time 2h": "--time 20s"}
RECORDED = re.compile(r'counterd(?: run .*-o |\.record.*")(\w+\.db)')
PRELUDE = """import counterd, numpy, pandas
frame = pandas.read_csv('bcast.csv')
array, times = frame.to_numpy(), pandas.read_csv('times.csv').time_us
table = numpy.random.default_rng(1).normal(size=(30, 4))
def my_function(n, order): return n * (1 + (order == 'row'))
"""
PERF = """ Performance counter stats for './solver':

     9,100,000,000      cycles
     4,400,000,000      instructions

       3.000000000 seconds time elapsed
"""
NCU = """ID,Process ID,Kernel Name,Metric Name,Metric Unit,Metric Value
0,1,daxpy,Compute (SM) Throughput,%,12.00
0,1,daxpy,Memory Throughput,%,91.00
"""
SACCT = """JobID|JobName|User|State|Start|End|Elapsed|AllocCPUS|TotalCPU
7|solver|ada|COMPLETED|2026-03-02T10:00:00|2026-03-02T11:00:00|01:00:00|8|02:00:00
"""


def examples(page):
    """Shell commands, and then blocks of Python."""
    prose = re.sub(r"\\\n", " ", "\n".join(blocks(page, "console|text|")))
    shown = re.findall(
        r"^for .*\n.*\ndone.*|^(?:\$ )?(?:counterd|sqlite3) [^:\n]+ .*|^\$ counterd.*", prose, re.M
    )
    typed = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    commands = [("bash", line.removeprefix("$ ")) for line in (*shown, *typed) if line]
    found = [
        *commands,
        *(("python", code) for code in blocks(page, "python") if "counterd" in code),
    ]
    return [
        (kind, text)
        for kind, text in found
        if not ELSEWHERE.search(text.split(" # ")[0]) and (RUNS_LONG_ONES or not LONG.search(text))
    ]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inputs"), random.Random(1)
    sizes = [(p, size) for p in (2, 4, 8, 16, 32) for size in (1, 4, 16, 64)]
    names = "solver", "mesher", "viewer"
    tables = {
        "runs.csv": ["p,time", *(f"{p},{100 / p + 1}" for p in (1, 2, 4, 8, 16))],
        "bcast.csv": ["p,size,time", *(f"{p},{s},{p.bit_length() * (9 + s)}" for p, s in sizes)],
        "times.csv": ["time_us", *(f"{6000 + rng.expovariate(0.02):.1f}" for _ in range(300))],
        "measured.csv": [
            "x,y,time",
            *(f"{x},{y},{x * y + 9}" for x in range(25) for y in range(25)),
        ],
        "points.csv": ["x,y", "3,4"],
        "class-b.csv": ["kernel,operations,threads", "ep,2e9,2"],
        "pairs.csv": [
            "victim,corunner,slowdown",
            *(f"{a},{b},1.{len(a + b)}" for a in names for b in names),
        ],
        "queue.csv": ["job", *names],
    }
    files = {name: "\n".join(rows) + "\n" for name, rows in tables.items()}
    files |= {"perf.txt": PERF, "profile.csv": NCU, "sacct.txt": SACCT, "year.txt": SACCT}
    files["solver"] = "#!/bin/sh\nsleep 0.05; echo GFLOP/s: 1.5\n"
    (files["space.toml"],) = blocks(ROOT / "docs/explore.md", "toml")
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "solver").chmod(0o755)
    (folder / "examples").symlink_to(ROOT / "examples")
    counterd.record([sys.executable, "-c", "sum(i * i for i in range(10**7))"], folder / "job.db")
    for name in ("jobs", "more", "solver.d"):
        (folder / name).mkdir()
        for n in range(4):
            (folder / name / f"{n}.txt").write_text(PERF.replace("4,4", f"{n + 1},4"))
    for name in ("jobs/job", "old", "new", "small", "large", "solver", "mesher"):
        shutil.copy(folder / "job.db", folder / f"{name}.db")
    for name in ("main", "branch"):
        counterd.import_files([folder / "perf.txt"], folder / f"{name}.db")
    return folder


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run(page, inputs, tmp_path):
    folder = shutil.copytree(inputs, tmp_path / "work", symlinks=True)
    environment = os.environ | {"PATH": PATH, "XDG_DATA_HOME": str(tmp_path)}
    for kind, text in examples(page):
        if text.startswith(("sqlite3 ", "perf ")) and not shutil.which(text.split()[0]):
            continue
        for output in RECORDED.findall(text):
            (folder / output).unlink(missing_ok=True)
        for old, new in STAND_INS.items():
            text = text.replace(old, new)
        if kind == "python" and ("import counterd\n" not in text or "my_function" in text):
            text = PRELUDE + text
        options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run([kind, "-c", text], **options)
        assert done.returncode == 0, f"{text}\n{done.stderr}"
