"""The watcher's side of the sampling subprocess. Nothing here waits for the driver."""

import json
import os
import signal
import subprocess
import time
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

from counterd.bootstrap import python_command
from counterd.collectors.gpu.records import Device
from counterd.collectors.processes import HELPERS

SILENCE_LIMIT_S = 30.0  # NVML takes seconds to start on cards that are not in persistence mode
RETRY_S = 60.0
_KEPT_SAMPLES = 900


class DeviceSample(NamedTuple):
    device: Device
    processes: dict[int, int | None]  # bytes of device memory, by pid
    values: dict[str, float]
    has_gpm: bool


class Sample(NamedTuple):
    at: float  # time.monotonic(), which all processes share
    span_s: float
    devices: list[DeviceSample]


class Problem(NamedTuple):
    state: Any
    text: str


class Monitor:
    """One subprocess for a node, however many jobs read it. It runs while somebody has joined."""

    def __init__(self, interval_s: float = 1.0, *, pm_sampling: bool = False) -> None:
        self.interval_s, self.pm_sampling = interval_s, pm_sampling
        self.samples: deque[Sample] = deque(maxlen=_KEPT_SAMPLES)
        self.problems: list[Problem] = []  # of the latest subprocess
        self._readers = 0
        self._paused = False
        self._process: subprocess.Popen[bytes] | None = None
        self._killed: subprocess.Popen[bytes] | None = None
        self._unread = b""
        self._heard_at = self._start_at = 0.0

    def join(self) -> None:
        self._readers += 1

    def leave(self) -> None:
        self._readers -= 1
        if not self._readers:
            self.stop()

    def pause(self) -> bool:
        """Release the counters. False if the driver has not let go of them within a second."""
        self._paused = True
        if not self.pm_sampling:
            return True
        self.stop(wait_s=1.0)
        return self._killed is None or self._killed.poll() is not None

    def resume(self) -> None:
        self._paused = False
        if self.pm_sampling:
            self.stop()

    def stop(self, wait_s: float = 0.05) -> None:
        """The driver releases all that a process held when it ends."""
        if process := self._process:
            self._process, self._killed, self._unread = None, process, b""
            process.kill()
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(wait_s)
                HELPERS.discard(process.pid)

    def update(self) -> None:
        """Take in what has arrived; start, replace or give up the subprocess as needed."""
        now = time.monotonic()
        if self._process is None:
            # A subprocess that is stuck in the driver cannot be killed, so start no second one.
            if now >= self._start_at and (not self._killed or self._killed.poll() is not None):
                self._start(now)
        elif not self._receive(self._process, now):
            self._fail(now, _cause_of_end(self._process))
        elif now - self._heard_at > SILENCE_LIMIT_S + self.interval_s:
            self._fail(now, f"the driver gave no answer for {SILENCE_LIMIT_S:.0f} s")

    def _start(self, now: float) -> None:
        options = [str(self.interval_s), *(["pm"] if self.pm_sampling and not self._paused else [])]
        self._process = subprocess.Popen(
            python_command("counterd.collectors.gpu.sampler", *options),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        HELPERS.add(self._process.pid)
        assert self._process.stdout
        os.set_blocking(self._process.stdout.fileno(), False)
        self._heard_at, self.problems = now, []

    def _receive(self, process: "subprocess.Popen[bytes]", now: float) -> bool:
        """Returns whether the subprocess can say more."""
        assert process.stdout
        try:
            while received := os.read(process.stdout.fileno(), 1 << 16):
                *lines, self._unread = (self._unread + received).split(b"\n")
                self._heard_at = now
                for line in lines:
                    self._take(line)
        except BlockingIOError:
            return True
        return False

    def _take(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except ValueError:  # NVIDIA's libraries print warnings of their own
            return
        if "state" in message:
            self.problems.append(Problem(**message))
            return
        devices = [
            DeviceSample(
                Device(each["uuid"], each["instance"], each["name"]),
                dict(each["processes"]),
                each["values"],
                each["has_gpm"],
            )
            for each in message["devices"]
        ]
        self.samples.append(Sample(message["at"], message["span_s"], devices))

    def _fail(self, now: float, cause: str | None) -> None:
        self.stop()
        self._start_at = now + RETRY_S
        if cause:
            if (
                self.pm_sampling and not self._paused
            ):  # PM sampling is the likelier cause, and holds the profiling lock
                self.pm_sampling, cause = False, f"{cause}. PM sampling is now off"
            self.problems.append(Problem("failed", f"GPU activity, for part of the job: {cause}"))


def _cause_of_end(process: "subprocess.Popen[bytes]") -> str | None:
    """None if it ended in good order, having said why."""
    with suppress(subprocess.TimeoutExpired):
        process.wait(0.05)
    status = process.returncode
    if not status:
        return None
    how = signal.strsignal(-status) if status < 0 else f"status {status}"
    return f"the NVML subprocess ended ({how}); see `counterd doctor`"
