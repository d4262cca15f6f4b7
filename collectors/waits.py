"""What a blocked thread waits for, from /proc alone: a path that the job chose is never touched."""

import os
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from counterd.collectors import mounts, processes, remote_memory, system_calls
from counterd.collectors.system_calls import Call
from counterd.collectors.wait_channels import Kind, channel

if TYPE_CHECKING:
    from counterd.collectors.sockets import Peers

_NOT_WAITING = (b"T", b"t", b"Z", b"X")  # stopped, or ended
_AT_FDCWD = -100
_WAITS_FOR_A_LOCK = (7, 38)  # F_SETLKW and F_OFD_SETLKW
_LONGEST_PATH = 4096
_MOST_WATCHED, _MOST_PEERS, _MOST_SELECTED = 32, 4, 1 << 14
_POLLFD = struct.Struct("i4x")
# By how the target of the descriptor's link begins. Any other path is a file or a named pipe.
_LINKS: dict[Kind, tuple[str, ...]] = {
    "gpu": ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg", "anon_inode:sync_file"),
    "socket": ("socket:", "/dev/infiniband/", "anon_inode:[infinibandevent]"),
    "pipe": ("pipe:", "/dev/pts/", "/dev/tty", "/dev/ptmx", "/dev/console"),
    "child": ("anon_inode:[pidfd]", "pidfd:"),
    "lock": ("anon_inode:[eventfd]",),
    "sleep": ("anon_inode:[timerfd]", "anon_inode:[signalfd]", "anon_inode:inotify"),
    "file": ("/", "anon_inode:[io_uring]"),
}
# Of several watched descriptors, the first of these kinds is taken for the awaited one.
_AWAITED: tuple[Kind, ...] = ("gpu", "socket", "pipe", "child")
_PLAIN_GROUPS: dict[str, Kind] = {kind: kind for kind in _LINKS}


class Wait(NamedTuple):
    kind: Kind | None
    target: str | None = None  # a path, or a socket's peer
    file_system: str | None = None
    call: str | None = None  # the system call's name, or "page fault"
    sp: int | None = None
    pc: int | None = None
    size: int | None = None  # the bytes that a plain read or write asks for


def wait_of(pid: int, tid: int, text: bytes | None = None) -> Wait | None:
    """None for a thread that runs, is stopped or has gone. `text` is its `syscall`, if read."""
    text = text or system_calls.read(pid, tid)
    if text.startswith(b"running"):
        return None
    state = b"".join(processes.thread_fields(pid, tid)[:1])
    if not state or state in _NOT_WAITING:
        return None
    thread, call = _Thread(pid, tid, is_in_disk_sleep=state == b"D"), system_calls.parse(text)
    if call is None:  # denied, as under Yama 2
        return None if state == b"R" else thread.by_channel()
    size = call.arguments[2] if call.group == "transfer" else None
    return Wait(*thread.cause(call)[:3], call.name, call.sp, call.pc, size)


class _Thread:
    def __init__(self, pid: int, tid: int, *, is_in_disk_sleep: bool) -> None:
        self._pid, self._tid, self._is_in_disk_sleep = pid, tid, is_in_disk_sleep
        self._folder = f"/proc/{pid}/task/{tid}"

    def by_channel(self) -> Wait:
        kind, file_system = channel(self._pid, self._tid)
        return Wait(kind, None, file_system)

    def cause(self, call: Call) -> Wait:
        arguments = call.arguments
        match call.group:
            case "transfer" | "descriptor":
                return self._on(arguments[0])
            case "first two descriptors":
                return self._between(arguments[0], arguments[1])
            case "first and third descriptors":
                return self._between(arguments[0], arguments[2])
            case "path":
                return self._on_path(_AT_FDCWD, arguments[0])
            case "path at":
                return self._on_path(_as_int(arguments[0]), arguments[1])
            case "poll":
                return self._on_any(self._polled(*arguments[:2]))
            case "select":
                return self._on_any(self._selected(_as_int(arguments[0]), arguments[1:4]))
            case "epoll":
                return self._on_any(self._registered(_as_int(arguments[0])))
            case "file lock":
                is_lock = call.name == "flock" or _as_int(arguments[1]) in _WAITS_FOR_A_LOCK
                wait = self._on(arguments[0])
                return wait._replace(kind="lock") if is_lock else wait
            case "signal":  # which is how some shells, and `timeout`, wait for a child
                return Wait("child" if processes.children(self._pid, [self._tid]) else "sleep")
        if kind := _PLAIN_GROUPS.get(call.group):
            return Wait(kind)
        wait = self.by_channel()
        # These name no file, but little else holds them in disk sleep.
        is_file = call.name in (system_calls.PAGE_FAULT, "close") and self._is_in_disk_sleep
        return Wait("file") if is_file and not wait.kind else wait

    def _link(self, descriptor: int) -> str:
        return processes.link(f"{self._folder}/fd/{descriptor}").removesuffix(" (deleted)")

    def _on(self, argument: int) -> Wait:
        descriptor = _as_int(argument)
        link = self._link(descriptor)
        kind = _kind_of(link)
        if kind is None:
            return self.by_channel()
        if kind == "file" and link[0] == "/":
            if self._is_on_a_named_pipe():
                return Wait("pipe", link)
            return Wait(kind, link, mounts.kind_of_descriptor(self._pid, self._tid, descriptor))
        return Wait(kind, self._target([link]))

    def _is_on_a_named_pipe(self) -> bool:
        return not self._is_in_disk_sleep and self.by_channel().kind == "pipe"

    def _between(self, *descriptors: int) -> Wait:
        """A copy waits for its file while in disk sleep, and else for its other end."""
        waits = [self._on(descriptor) for descriptor in descriptors]
        return max(waits, key=lambda wait: (wait.kind == "file") == self._is_in_disk_sleep)

    def _on_path(self, folder: int, address: int) -> Wait:
        path = os.fsdecode(
            remote_memory.read(self._pid, address, _LONGEST_PATH).partition(b"\0")[0]
        )
        if not path and folder != _AT_FDCWD:  # the call is about the descriptor itself
            return self._on(folder)
        if path and path[0] != "/":
            above = (
                processes.link(f"{self._folder}/cwd") if folder == _AT_FDCWD else self._link(folder)
            )
            path = above and f"{above}/{path}"
        if not path:
            return Wait("file")
        path, (kind, file_system) = os.path.normpath(path), channel(self._pid, self._tid)
        if kind == "pipe" or (kind := _kind_of(path)) != "file":
            return Wait(kind, path)
        # A symbolic link can lead into a network mount, which the kernel's function then shows.
        spelled = mounts.kind_at(self._pid, path)
        agree = spelled and spelled.startswith(file_system or "")
        return Wait("file", path, spelled if agree else file_system)

    def _on_any(self, descriptors: Iterable[int]) -> Wait:
        links: dict[Kind | None, list[str]] = {}
        wakes_itself = False
        for descriptor in islice(descriptors, _MOST_WATCHED):
            link = self._link(descriptor)
            kind = _kind_of(link)
            if kind == "file" and link[0] == "/":  # a regular file is always ready
                kind = "pipe"
            if not wakes_itself and self._holds_both_ends(descriptor, link):
                wakes_itself = True  # and needs only one for that
            else:
                links.setdefault(kind, []).append(link)
        kind = next((kind for kind in _AWAITED if kind in links), "sleep")
        return Wait(kind, self._target(links.get(kind, [])))

    def _holds_both_ends(self, descriptor: int, link: str) -> bool:
        """An event loop wakes itself through a pipe or a pair of sockets, made side by side."""
        if link.startswith("socket:"):
            inode = _inode(link)
            return any(
                self._link(descriptor + step) == f"socket:[{inode + step}]"
                and _peers().of(self._pid, inode) == (None, True)
                for step in (1, -1)
            )
        return link.startswith("pipe:") and self._link(descriptor + 1) == link

    def _target(self, links: Sequence[str]) -> str | None:
        """The one path or peer of these. A listening socket counts only if none is connected."""
        if len(links) > _MOST_PEERS:
            return None
        targets: set[str | None] = {link for link in links if link[0] == "/"}
        peers = [
            _peers().of(self._pid, _inode(link)) for link in links if link.startswith("socket:")
        ]
        targets |= {peer.address for peer in [p for p in peers if p.is_connected] or peers}
        return targets.pop() if len(targets) == 1 else None

    def _polled(self, address: int, count: int) -> list[int]:
        size = min(count, _MOST_WATCHED) * _POLLFD.size
        data = remote_memory.read(self._pid, address, size)
        return [fd for (fd,) in _POLLFD.iter_unpack(data) if fd >= 0] if len(data) == size else []

    def _selected(self, count: int, sets: Sequence[int]) -> Iterable[int]:
        count, bits = min(max(count, 0), _MOST_SELECTED), 0
        for address in filter(None, sets):
            bits |= int.from_bytes(remote_memory.read(self._pid, address, count + 7 >> 3), "little")
        bits &= (1 << count) - 1
        while bits:
            yield (bits & -bits).bit_length() - 1
            bits &= bits - 1

    def _registered(self, epoll: int) -> list[int]:
        entries = processes.read(f"{self._folder}/fdinfo/{epoll}").split(b"tfd:", _MOST_WATCHED)
        return [int(entry.split(None, 1)[0]) for entry in entries[1:]]


@cache
def _peers() -> "Peers":
    from counterd.collectors.sockets import Peers  # most jobs have no socket

    return Peers()


def _kind_of(link: str) -> Kind | None:
    return next((kind for kind, starts in _LINKS.items() if link.startswith(starts)), None)


def _inode(link: str) -> int:
    return int(link.removeprefix("socket:[").removesuffix("]"))


def _as_int(register: int) -> int:
    """A C int, above which the register may hold anything."""
    return (register + (1 << 31)) % (1 << 32) - (1 << 31)
