"""A daemon of our own, watching cgroups of our own. For benchmarks and tests; it needs root."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from counterd.base.daemon.client import NoDaemonError, ask
from counterd.collectors.cgroup import hierarchies


def until(condition, timeout_s=90):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for line {condition.__code__.co_firstlineno}")
        time.sleep(0.05)
    return value


def cpu_seconds(pid):
    """Of all the process's threads, exactly: clock_getcpuclockid(3)."""
    return time.clock_gettime(~pid << 3 | 2)


class Rig:
    """`controllers` picks version 1 hierarchies in place of the unified one."""

    def __init__(self, folder, controllers=("",)):
        self.folder, self.name = Path(folder), f"counterd-test-{os.urandom(4).hex()}"
        self.bases = [hierarchies()[name] / self.name for name in controllers]
        self.state, self.config = self.folder / "state", self.folder / "counterd.toml"
        self.socket, self.log = str(self.folder / "socket"), self.folder / "log"
        self.daemon, self._processes = None, []
        self.jobs = "*"  # the pattern of their cgroups
        for base in self.bases:
            base.mkdir()

    def configure(self, settings=""):
        self.config.write_text(
            f"schedulers = []\ncgroups = [{json.dumps(f'{self.bases[0]}/{self.jobs}')}]\n"
            f'state_dir = "{self.state}"\nsocket = "{self.socket}"\n{settings}\n'
        )

    def start(self, settings="", **options):
        self.configure(settings)
        command = [sys.executable, "-m", "counterd", "daemon", "--config", self.config]
        with self.log.open("a") as log:
            self.daemon = subprocess.Popen(command, stderr=log, **options)
        until(self._answers)
        return self

    def stop(self, number=signal.SIGTERM):
        self.daemon.send_signal(number)
        return self.daemon.wait(60)

    def ask(self, do, **request):
        return ask(self.socket, {"do": do, **request}, 60)

    def make(self, job):
        for base in self.bases:
            (base / job).mkdir(parents=True, exist_ok=True)

    def launch(self, job, *command, uid=None):
        """Start a command in the job's cgroup. Its stdin is a pipe, so `cat` waits for us."""
        self.make(job)

        def enter():
            for base in self.bases:
                (base / job / "cgroup.procs").write_text("0")
            if uid is not None:
                os.setuid(uid)

        command = list(map(str, command))
        self._processes = [process for process in self._processes if process.returncode is None]
        self._processes.append(subprocess.Popen(command, preexec_fn=enter, stdin=subprocess.PIPE))
        return self._processes[-1]

    def remove(self, job=""):
        for base in self.bases:
            for folder, _, _ in os.walk(base / job, topdown=False):
                until(lambda folder=Path(folder): _emptied_and_removed(folder))

    def files(self, job="*"):
        return sorted(self.state.glob(f"jobs/*/{job}/*.db"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in filter(None, [self.daemon, *self._processes]):
            process.kill()
            process.communicate()
        self.remove()

    def _answers(self):
        if self.daemon.poll() is not None:
            raise RuntimeError(self.log.read_text())
        with suppress(NoDaemonError):
            return self.ask("status")
        return None


def _emptied_and_removed(folder):
    for pid in (folder / "cgroup.procs").read_text().split():
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    with suppress(OSError):
        folder.rmdir()
    return not folder.exists()
