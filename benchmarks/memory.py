"""Peak memory as `run` and the daemon report it, beside the kernel's own peak. It needs root.

python -m benchmarks.memory [MIB]
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import counterd
from benchmarks.node_rig import Rig, until
from benchmarks.programs import build
from counterd.collectors.cgroup import hierarchies
from counterd.collectors.memory.cgroup import folders_of_process

MIB = 1 << 20
POOLS = ("fork", "handover", "copies", "private", "ownshared", "oneshared")
MODES = (*POOLS, "memfd", "sysv", "shmfile", "spike", "spikes", "late")
COUNTERD_RUN = [sys.executable, "-m", "counterd", "run", "-q", "--force", "-o"]


class MemoryCgroup:
    """Below our own on version 1; on version 2, where that holds processes, below the root."""

    def __init__(self, limit_mib=None):
        self.is_unified = "memory" not in hierarchies()
        parent = hierarchies()[""] if self.is_unified else folders_of_process(os.getpid())[0]
        self.folder = parent / f"counterd-test-{os.urandom(4).hex()}"
        self.folder.mkdir()
        if limit_mib:
            for name in ("max",) if self.is_unified else ("limit_in_bytes", "memsw.limit_in_bytes"):
                if (file := self.folder / f"memory.{name}").exists():
                    file.write_text(str(limit_mib * MIB))
        self._others = []

    def entering(self, *command):
        script = f'echo $$ > {self.folder}/cgroup.procs && exec "$@"'
        return ["sh", "-c", script, "sh", *map(str, command)]

    def add_neighbour(self, *command):
        self._others.append(subprocess.Popen(self.entering(*command)))
        until(lambda: str(self._others[-1].pid) in (self.folder / "cgroup.procs").read_text())

    def peak(self):
        name = "memory.peak" if self.is_unified else "memory.max_usage_in_bytes"
        return int((self.folder / name).read_text())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._others:
            process.kill()
            process.wait()
        until(lambda: not (self.folder / "cgroup.procs").read_text())
        self.folder.rmdir()


@contextmanager
def appetite(program, mode, mib, seconds=1.0):
    """The command of a job, with a file of its own where it needs one."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if mode == "shmfile" else "/var/tmp") as folder:
        yield [str(program), mode, str(mib), str(seconds), f"{folder}/file"]


def bare_peak(command):
    """The kernel's own, less the cache that the job leaves behind."""
    with MemoryCgroup() as cgroup:
        subprocess.run(cgroup.entering(*command), check=True)
        stat = dict(map(str.split, (cgroup.folder / "memory.stat").read_text().splitlines()))
        return cgroup.peak() - int(stat["active_file"]) - int(stat["inactive_file"])


def under_run(command, folder, *, is_alone, limit_mib=None):
    with MemoryCgroup(limit_mib) as cgroup:
        if not is_alone:
            cgroup.add_neighbour("sleep", 600)
        subprocess.run(cgroup.entering(*COUNTERD_RUN, folder / "job.db", "--", *command))
    return counterd.classify(folder / "job.db")


def under_daemon(rig, command, limit_mib=None, *, is_alone=True):
    """On version 1 the job has another path for its memory, as some schedulers give it."""
    job = os.urandom(4).hex()
    if "memory" in hierarchies():
        with MemoryCgroup(limit_mib) as cgroup:
            if not is_alone:
                cgroup.add_neighbour("sleep", 600)
            entering = f'echo $$ > {rig.bases[0]}/{job}/cgroup.procs && exec "$@"'
            rig.make(job)
            subprocess.run(cgroup.entering("sh", "-c", entering, "sh", *command))
            rig.remove(job)
            until(lambda: rig.files(job))
    else:
        (rig.bases[0] / "cgroup.subtree_control").write_text("+memory" if is_alone else "-memory")
        rig.make(job)
        if limit_mib:
            (rig.bases[0] / job / "memory.max").write_text(str(limit_mib * MIB))
        rig.launch(job, *command).wait()
        until(lambda: rig.files(job))
    return counterd.classify(rig.files(job)[0])


def peaks(rig, command, folder):
    """The kernel's own; `run`'s in a shared cgroup and in its own; the daemon's likewise."""
    verdicts = [under_run(command, folder, is_alone=is_alone) for is_alone in (False, True)]
    verdicts += [under_daemon(rig, command, is_alone=is_alone) for is_alone in (False, True)]
    return bare_peak(command), *(verdict.peak_memory for verdict in verdicts)


def main(mib=512):
    with tempfile.TemporaryDirectory() as name, Rig(name) as rig:
        folder = Path(name)
        rig.start()
        program = build("appetites", folder / "appetites", "-O1")
        columns = ("kernel, MiB", "run, shared", "run, own", "daemon, shared", "daemon, own")
        print(" " * 10, *(f"{column:>14}" for column in columns))
        for mode in MODES:
            with appetite(program, mode, mib) as command:
                truth, *found = peaks(rig, command, folder)
            errors = (f"{peak / truth - 1:+14.1%}" for peak in found)
            print(f"{mode:10} {truth / MIB:14.0f}", *errors, flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
