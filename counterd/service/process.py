"""The daemon as a process: its lock, limits, socket, and words to systemd."""

import ctypes
import fcntl
import os
import resource
import selectors
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from counterd.base.daemon.config import Config
from counterd.base.errors import CounterdError
from counterd.collectors.mounts import is_local
from counterd.service.archive import State
from counterd.service.server import Call, Server

_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL = 47, 4


def take_state(folder: Path) -> State:
    """Become the one daemon of a state folder, for as long as this process lives."""
    state = State(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        os.umask(0o077)
        for private in (state.work, state.jobs):
            private.mkdir(exist_ok=True)
            if private.is_symlink() or private.stat().st_uid != os.geteuid():
                raise CounterdError(f"{private} is not this user's own; use another --state-dir")
        fcntl.flock(os.open(state.lock, os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise CounterdError(f"another daemon uses {folder}; see `counterd status`") from error
    except OSError as error:
        raise CounterdError(
            f"cannot use {folder}: {error.strerror}; name another with --state-dir"
        ) from error
    if not is_local(folder):
        raise CounterdError(f"{folder} is not on a local disk; set `publish_dir` to it instead")
    return state


def settle_rights() -> None:
    """As many descriptors as allowed for us, and none of our capabilities for the worker."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    arguments = map(ctypes.c_ulong, (_PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
    ctypes.CDLL(None).prctl(_PR_CAP_AMBIENT, *arguments)


def listen(
    config: Config, state: State, selector: selectors.BaseSelector, handle: Callable[[Call], None]
) -> Server:
    """The state folder always leads to the socket, and holds it if the usual place is not ours."""
    try:
        server = Server(config.socket, selector, handle)
    except (CounterdError, OSError):
        if config.socket != Config().socket:
            raise
        return Server(state.socket, selector, handle)
    if config.socket != state.socket:
        with suppress(OSError):
            state.socket.unlink(missing_ok=True)
            state.socket.symlink_to(config.socket)
    return server


def catch_signals(selector: selectors.BaseSelector, react: Callable[[set[int]], None]) -> None:
    """Signals arrive through the selector, like everything else, and so never within a tick."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    selector.register(reader, selectors.EVENT_READ, lambda: react(set(os.read(reader, 256))))


def notify(message: str) -> None:
    """sd_notify(3)."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            address = f"\0{address[1:]}" if address[0] == "@" else address
            sender.sendto(message.encode(), socket.MSG_DONTWAIT, address)


def watchdog_period_s() -> float:
    return min(30.0, int(os.environ.get("WATCHDOG_USEC", 10**9)) / 4e6)


class OwnCost:
    """Since the daemon became ready."""

    def __init__(self) -> None:
        self._started, self._used_s = time.monotonic(), time.process_time()
        self._process = psutil.Process()

    def __call__(self) -> dict[str, float]:
        uptime_s, cpu_s = time.monotonic() - self._started, time.process_time() - self._used_s
        return {
            "pid": os.getpid(),
            "uptime_s": uptime_s,
            "cpu_seconds": cpu_s,
            "core_share": cpu_s / uptime_s,
            "worker_cpu_seconds": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
            "resident_bytes": self._process.memory_info().rss,
            "descriptors": self._process.num_fds() - 1,  # the listing itself is one
        }
