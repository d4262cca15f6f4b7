"""Whom a process's socket talks to, by its inode. No name is looked up, and nothing is sent."""

import os
import socket
import struct
import time
from typing import NamedTuple

from counterd.collectors import processes

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_UNIX_REQUEST = struct.Struct("IHH8xB3xIIIq")  # nlmsghdr and unix_diag_req
_ALL_STATES, _SHOW_NAME_AND_PEER, _NO_COOKIE = 0xFFFFFFFF, 1 | 4, -1
_UNIX_REPLY_BYTES, _UNIX_NAME, _UNIX_PEER = 32, 0, 2
_MOST_KNOWN = 2048
# The kernel walks its whole hash table to list sockets, which can take milliseconds.
_FREE_S, _SHARE_OF_A_CPU = 0.02, 0.001


class Peer(NamedTuple):
    address: str | None  # the socket's own, where it is not connected
    is_connected: bool = True


class Peers:
    def __init__(self) -> None:
        self._known: dict[int, Peer] = {}
        self._paid_until = 0.0

    def of(self, pid: int, inode: int) -> Peer:
        """Without an address if new sockets come faster than we can afford to look them up."""
        if inode not in self._known:
            now = time.monotonic()
            if self._paid_until > now + _FREE_S / _SHARE_OF_A_CPU:
                return Peer(None)
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            began = time.thread_time()
            self._known[inode] = _unix_peer(inode) or _internet_peer(pid, inode) or Peer(None)
            cost_s = time.thread_time() - began
            self._paid_until = max(self._paid_until, now) + cost_s / _SHARE_OF_A_CPU
        return self._known[inode]


def _internet_peer(pid: int, inode: int) -> Peer | None:
    wanted = b"%d" % inode
    for table in ("tcp", "tcp6", "udp", "udp6"):
        for line in processes.read(f"/proc/{pid}/net/{table}").splitlines():
            if wanted in line and (words := line.split())[9] == wanted:
                is_connected = not words[2].endswith(b":0000")
                return Peer(_address(words[2 if is_connected else 1]), is_connected)
    return None


def _address(text: bytes) -> str:
    host, _, port = text.partition(b":")
    words = (int(host[start : start + 8], 16) for start in range(0, len(host), 8))
    packed = b"".join(struct.pack("I", word) for word in words)
    if len(packed) == 4:
        name = socket.inet_ntoa(packed)
    else:
        name = socket.inet_ntop(socket.AF_INET6, packed)
        name = name.removeprefix("::ffff:") if "." in name else f"[{name}]"
    return f"{name}:{int(port, 16)}"


def _unix_peer(inode: int) -> Peer | None:
    """/proc/net/unix lacks the path at a client's end, so this asks as `ss` does: sock_diag(7)."""
    if (own := _unix_attributes(inode)) is None:
        return None
    peer = int.from_bytes(own.get(_UNIX_PEER, b""), "little")
    name = own.get(_UNIX_NAME) or (_unix_attributes(peer) or {}).get(_UNIX_NAME, b"")
    path = os.fsdecode(name.rstrip(b"\0").replace(b"\0", b"@"))  # an abstract name begins with 0
    return Peer(path or None, _UNIX_PEER in own)


def _unix_attributes(inode: int) -> dict[int, bytes] | None:
    header = _UNIX_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, socket.AF_UNIX
    request = _UNIX_REQUEST.pack(*header, _ALL_STATES, inode, _SHOW_NAME_AND_PEER, _NO_COOKIE)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(request)
            reply = kernel.recv(1024, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if struct.unpack_from("4xH", reply)[0] != _SOCK_DIAG_BY_FAMILY:
        return None
    attributes, start = {}, _UNIX_REPLY_BYTES
    while start < len(reply):
        length, kind = struct.unpack_from("HH", reply, start)
        attributes[kind] = reply[start + 4 : start + length]
        start += length + 3 & ~3
    return attributes
