"""Has a released version write one file of each kind, and say what it reads in them.

    python -m tests.store.released.write RELEASED_VENV tests/store/released/format-N

Run it once for each release that changes the format, as root, on a machine with two CPUs and
an OpenCL device. The files hold our own small programs only.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.node_rig import Rig, until

# The files name the programs and their folder, so those must not be anybody's home.
SITE = Path("/tmp/site")
SPIN = "i=0; while [ $i -lt {} ]; do i=$((i+1)); done"
TICKING = "sh", "-c", "while sleep 0.05; do :; done"
COUNTS = """# started on Mon Jan  4 10:00:00 2027

 Performance counter stats for './solver':

     4,000,000,000      cycles
     1,000,000,000      instructions
        30,000,000      LLC-load-misses

       2.000000000 seconds time elapsed

       1.900000000 seconds user
       0.100000000 seconds sys
"""
INTERVALS = "".join(
    f"{second}.0,{count * second},,{event},1000000000,100.00,,\n"
    for second in (1, 2, 3)
    for event, count in (("cycles", 10**9), ("instructions", 2 * 10**9))
)
WORK = ["sh", "-c", SPIN.format(600_000)]
STUDIES = {
    "explore.db": [
        *("explore", "--param", "n=1000,20000,40000,80000", "--budget", "4", "--json"),
        *("-o", "explore.db", "--", "sh", "-c", SPIN.format("{n}")),
    ],
    "pwcet.db": ["pwcet", "--runs", "120", "--json", "-o", "pwcet.db", "--", "true"],
    "interference.db": [
        *("interference", "measure", f"spin: sh -c '{SPIN.format(300_000)}'", "--json"),
        *("--cpus", "0", "--neighbour-cpus", "1", "--rounds", "4", "--state", "interference.db"),
    ],
    "npb.db": ["npb", "run", "ep", "--class", "S", "--threads", "1", "--json", "-o", "npb.db"],
    "dwarfs.db": ["dwarfs", "run", "spectral", "--size", "tiny", "--json", "-o", "dwarfs.db"],
}
MEASURES = ("name", "elapsed_s", "exit_code", "finished", "cpu_seconds", "peak_memory", "counts")


def counterd(*arguments, **environment):
    done = subprocess.run(
        [SITE / "venv/bin/python", "-m", "counterd", *map(str, arguments)],
        cwd=SITE / "files",
        env={"PATH": "/usr/bin:/bin", "HOME": SITE, "XDG_DATA_HOME": SITE / "files/home"}
        | environment,
        capture_output=True,
        text=True,
    )
    print(arguments[0], done.returncode, done.stderr)
    return done.stdout


def write_daemon_files(folder):
    """One job that has ended, and one in mid-run when its daemon is killed."""
    (SITE / "node").mkdir()
    with Rig(SITE / "node") as rig:
        rig.configure("interval = 0.25")
        command = [SITE / "venv/bin/python", "-m", "counterd", "daemon", "--config", rig.config]
        rig.daemon = subprocess.Popen(command, cwd=SITE)
        until(Path(rig.socket).exists)
        hook = {"scheduler": "slurm", "job": "42", "user": "0", "details": {"name": "heat"}}
        rig.ask("begin", **hook)
        rig.launch("long", *TICKING)
        rig.launch("42", *WORK).wait()
        rig.remove("42")
        rig.ask("end", **hook, exit_code=3, deadline=1e12)
        shutil.copy(until(rig.files)[0], folder / "daemon.db")
        time.sleep(1)
        rig.stop(signal.SIGKILL)
        (folder / "live").mkdir()
        for name in ("live.sqlite", "live.sqlite-wal"):
            shutil.copy(rig.state / ".work" / name, folder / "live")


def main(venv, target):
    (folder := SITE / "files").mkdir(parents=True)
    (SITE / "venv").symlink_to(venv.resolve())
    expected = {"calibration": json.loads(counterd("calibrate", "--json")), "studies": {}}
    for _ in range(2):  # the second finds the first in the history
        counterd("run", "-q", "--force", "-o", "run.db", "--", *WORK)
    counterd("reference", "add", "spin", "run.db", "--title", "a shell's loop")
    expected["references"] = json.loads(counterd("reference", "list", "--json"))
    counterd("run", "-q", "-o", "killed.db", "--", "sh", "-c", "kill -9 $$")
    ranks = {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "7"}
    counterd("run", "-q", "-o", "ranks", "--", "sleep", "0.3", **ranks)
    next((folder / "ranks").iterdir()).rename(folder / "rank.db")
    (folder / "ranks").rmdir()
    (folder / "counts.txt").write_text(COUNTS)
    (folder / "intervals.txt").write_text(INTERVALS)
    counterd("import", "counts.txt", "intervals.txt", "-o", "import.db")
    for name, arguments in STUDIES.items():
        bare = name in ("npb.db", "dwarfs.db")
        result = json.loads(counterd(*arguments, **({"XDG_DATA_HOME": SITE} if bare else {})))
        expected["studies"][name] = {"arguments": arguments, "result": result}
    write_daemon_files(folder)
    expected["jobs"] = {}
    for file in [*sorted(folder.glob("*.db")), folder / "live/live.sqlite"]:
        name = os.fspath(file.relative_to(folder))
        jobs = json.loads(counterd("classify", "--json", name))["jobs"]
        expected["jobs"][name] = [{key: job[key] for key in MEASURES} for job in jobs]
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
    shutil.copytree(folder, target, dirs_exist_ok=True)
    shutil.rmtree(SITE)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
