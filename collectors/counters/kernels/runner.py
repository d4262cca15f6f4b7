"""Running kernels in a child process, so that an illegal instruction costs one kernel."""

import json
import os
import signal
import subprocess
from contextlib import suppress

from counterd.bootstrap import python_command
from counterd.collectors.counters.kernels.catalogue import Kernel


class KernelError(OSError):
    """This machine cannot run the kernel."""


class Runner:
    """Its child stays on one CPU, and is started again after a kernel has killed it."""

    def __init__(self, cpu: int) -> None:
        self._cpu = cpu
        self._start()

    def _start(self) -> None:
        command, pipe = python_command(f"{__package__}.child"), subprocess.PIPE
        self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        self.pid = self._child.pid
        os.sched_setaffinity(self.pid, {self._cpu})

    def load(self, kernel: Kernel) -> int:
        """Returns the turns that each run will make."""
        if self._child.returncode is not None:
            self._start()
        names = ("buffer", "huge_pages", "warm_turns", "seconds")
        request = {"code": kernel.loop.code.hex()} | {name: getattr(kernel, name) for name in names}
        return int(self._ask(json.dumps(request)))

    def run(self) -> float:
        """Returns the CPU seconds that it took."""
        return float(self._ask(""))

    def _ask(self, line: str) -> str:
        assert self._child.stdin and self._child.stdout
        with suppress(BrokenPipeError):
            self._child.stdin.write(line + "\n")
            self._child.stdin.flush()
        if answer := self._child.stdout.readline():
            return str(answer)
        said = self._child.communicate()[1].strip().rpartition("\n")[2]
        status = self._child.returncode
        raise KernelError(signal.strsignal(-status) if status < 0 else said.partition(": ")[2])

    def close(self) -> None:
        if self._child.returncode is None:
            self._child.kill()
            self._child.communicate()
