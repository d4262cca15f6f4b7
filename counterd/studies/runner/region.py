"""Record only a program's timed region, without its set-up and its checks.

The program finds a socket's number in COUNTERD_GATE_FD. At each edge of the region it writes one
byte and waits for one, which comes once the recording has started or ended.
"""

import contextlib
import socket
import threading
from pathlib import Path

from counterd.studies.runner.runs import Run

GATE_VARIABLE = "COUNTERD_GATE_FD"


class Region:
    def __init__(self, run: Run, path: Path) -> None:
        self._run, self._path = run, path
        self._gate, self.far_end = socket.socketpair()
        self._left = threading.Event()
        self._thread: threading.Thread | None = None
        self._error: Exception | None = None

    def follow(self, pid: int) -> None:
        self.far_end.close()
        self._thread = threading.Thread(target=self._serve, args=(pid,), daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Call it once the program has ended. The job file is then complete, if there is one."""
        self._gate.shutdown(socket.SHUT_RDWR)
        if self._thread:
            self._thread.join()
        if self._error:
            raise self._error

    def close(self) -> None:
        self._gate.close()
        self.far_end.close()

    def _serve(self, pid: int) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                self._record(pid)
        except Exception as error:
            self._error = error
        self._gate.shutdown(socket.SHUT_RDWR)  # which lets the program through

    def _record(self, pid: int) -> None:
        from counterd.jobs import finish
        from counterd.recording.options import Options
        from counterd.recording.session import job_info, record_process
        from counterd.store.files import JobFile

        if not self._gate.recv(1):
            return
        options = Options(self._run.interval_s, self._run.sample_hz)
        with JobFile.create(self._path) as file:
            writer = file.add_job(job_info(self._run.command, "run", self._run.name))
            record_process(pid, writer, options, stop=self._left, started=self._enter)
            finish(writer)

    def _enter(self) -> None:
        def await_exit() -> None:
            with contextlib.suppress(OSError):
                self._gate.send(b".")
                self._gate.recv(1)
            self._left.set()

        threading.Thread(target=await_exit, daemon=True).start()
