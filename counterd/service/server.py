"""The daemon's socket. No client, however slow or greedy, can hold up the loop."""

import ctypes
import json
import logging
import os
import selectors
import socket
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from counterd.base.daemon.client import ShortPath
from counterd.base.errors import CounterdError

_LONGEST_REQUEST = 16_384
_MOST_CALLS_PER_USER, _MOST_CALLS = 8, 128
_PATIENCE_S = 20.0
_SO_PEERGROUPS = 59

log = logging.getLogger(__name__)


class Call:
    """One connection: a request from a known user, and later its answer."""

    def __init__(self, connection: socket.socket, server: "Server") -> None:
        self._connection, self._server = connection, server
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pid, self.uid, self._gid = struct.unpack("iII", credentials)
        self.is_admin = self.uid in (0, os.geteuid())
        self.reads_all = self.is_admin  # so do the staff
        self.expires = time.monotonic() + _PATIENCE_S
        self.request: dict[str, Any] = {}
        self._buffer = b""
        self._waits = False
        connection.setblocking(False)

    def is_in_group(self, gid: int) -> bool:
        """As the kernel knows it, so that no directory server is waited for."""
        groups = ctypes.create_string_buffer(4 * os.sysconf("SC_NGROUPS_MAX"))
        size = ctypes.c_uint32(len(groups))  # Python's own getsockopt takes only 256 groups
        arguments = self._connection.fileno(), socket.SOL_SOCKET, _SO_PEERGROUPS
        has_failed = ctypes.CDLL(None).getsockopt(*arguments, groups, ctypes.byref(size))
        others = memoryview(groups.raw[: 0 if has_failed else size.value]).cast("I")
        return gid in (self._gid, *others)

    def answer(self, document: dict[str, Any], files: Sequence[int] = ()) -> None:
        self._buffer = json.dumps(document).encode() + b"\n"
        self._send(files)

    def receive(self) -> None:
        try:
            chunk = self._connection.recv(_LONGEST_REQUEST)
        except BlockingIOError:
            return self._wait(selectors.EVENT_READ, self.receive)
        except OSError:
            return self.close()
        self._buffer += chunk
        if len(self._buffer) > _LONGEST_REQUEST or not self._buffer:
            return self.close()
        if chunk and b"\n" not in chunk:
            return self._wait(selectors.EVENT_READ, self.receive)
        self._stop_waiting()
        with suppress(ValueError, RecursionError):
            if isinstance(request := json.loads(self._buffer), dict):
                self.request = request
        return self.attempt(self._server.handle)

    def attempt(self, step: Callable[["Call"], None]) -> None:
        """Whatever goes wrong with one request ends only that request."""
        try:
            step(self)
        except CounterdError as error:
            self.answer({"error": str(error)})
        except Exception:
            log.exception("a request failed")
            self.answer({"error": "the daemon could not do that; its log says why"})

    def close(self) -> None:
        self._stop_waiting()
        self._connection.close()
        self._server.calls.discard(self)

    def _send(self, files: Sequence[int] = ()) -> None:
        try:
            if files:
                sent = socket.send_fds(self._connection, [self._buffer], files)
            else:
                sent = self._connection.send(self._buffer)
        except OSError:
            return self.close()
        self._buffer = self._buffer[sent:]
        return self._wait(selectors.EVENT_WRITE, self._send) if self._buffer else self.close()

    def _wait(self, event: int, then: Callable[[], None]) -> None:
        self._stop_waiting()
        self._server.selector.register(self._connection, event, then)
        self._waits = True

    def _stop_waiting(self) -> None:
        if self._waits:
            self._server.selector.unregister(self._connection)
            self._waits = False


class Server:
    """Every selector key's data is what to call when its descriptor is ready."""

    def __init__(
        self, path: Path, selector: selectors.BaseSelector, handle: Callable[[Call], None]
    ) -> None:
        self.path, self.selector, self.handle = path, selector, handle
        self.calls: set[Call] = set()
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
            path.parent.chmod(0o755)
        with ShortPath(str(path)) as address, socket.socket(socket.AF_UNIX) as probe:
            if path.is_socket() or path.is_symlink():
                probe.settimeout(1)
                if probe.connect_ex(address) == 0:
                    raise CounterdError(f"another daemon listens at {path}; set another `socket`")
                path.unlink()
            self._listener = socket.socket(socket.AF_UNIX)
            try:
                self._listener.bind(address)
            except OSError:
                self._listener.close()
                raise
        path.chmod(0o666)
        self._listener.listen(512)
        self._listener.setblocking(False)
        self._listening = False
        self.sweep()

    def sweep(self) -> None:
        """Drop the clients that dawdle."""
        now = time.monotonic()
        for call in [call for call in self.calls if call.expires < now]:
            call.close()
        if not self._listening:
            self.selector.register(self._listener, selectors.EVENT_READ, self._accept)
            self._listening = True

    def close(self) -> None:
        for call in list(self.calls):
            call.close()
        self._listener.close()
        self.path.unlink(missing_ok=True)

    def _accept(self) -> None:
        try:
            call = Call(self._listener.accept()[0], self)
        except BlockingIOError:
            return
        except OSError:  # out of descriptors: the listener stays ready, so rest until a sweep
            self.selector.unregister(self._listener)
            self._listening = False
            return
        self.sweep()
        own = sum(other.uid == call.uid for other in self.calls)
        if not call.is_admin and (own >= _MOST_CALLS_PER_USER or len(self.calls) >= _MOST_CALLS):
            call.answer({"error": "too many requests at once; try again"})
        else:
            self.calls.add(call)
            call.receive()
