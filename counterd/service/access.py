"""Naming who may read a published file. The service cannot give a file away, so it lists them."""

import errno
import grp
import os
import pwd
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_READ, _WRITE, _ENTER = 0o4, 0o2, 0o1
# include/uapi/linux/posix_acl_xattr.h
_POSIX_VERSION, _NO_ID = 2, 0xFFFFFFFF
_OWNER, _USER, _OWNING_GROUP, _GROUP, _MASK, _OTHERS = 1, 2, 4, 8, 16, 32
# RFC 7530, section 6.2.1
_NFS_ALLOW, _NFS_IS_GROUP = 0, 0x40
_NFS_READ, _NFS_WRITE, _NFS_ENTER, _NFS_DELETE_CHILD = 0x120089, 0x40116, 0x20, 0x40
_NFS_SETTINGS = Path("/etc/idmapd.conf")


class Readers(NamedTuple):
    """Beside the service itself."""

    uids: frozenset[int] = frozenset()
    gid: int | None = None

    def with_user(self, uid: int | None) -> "Readers":
        return (
            self if uid in (None, 0, os.geteuid()) else self._replace(uids=self.uids | {uid or 0})
        )


def let_read(fd: int, readers: Readers, *, is_folder: bool) -> bool:
    """False where the file system has no access lists, and only the service can read it."""
    if readers == Readers():
        return True
    if _has_set(fd, "system.posix_acl_access", _posix_list(readers, is_folder)):
        return True
    try:
        return _has_set(fd, "system.nfs4_acl", _nfs_list(readers, is_folder, None))
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    # A server that maps ids takes no numbers.
    return _has_set(fd, "system.nfs4_acl", _nfs_list(readers, is_folder, _nfs_domain()))


def _has_set(fd: int, name: str, value: bytes) -> bool:
    try:
        os.setxattr(fd, name, value)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return False
    return True


def _posix_list(readers: Readers, is_folder: bool) -> bytes:
    rights = _READ | _ENTER if is_folder else _READ
    entries = [
        (_OWNER, rights | _WRITE, _NO_ID),
        *((_USER, rights, uid) for uid in sorted(readers.uids)),
        (_OWNING_GROUP, 0, _NO_ID),
        *([] if readers.gid is None else [(_GROUP, rights, readers.gid)]),
        (_MASK, rights, _NO_ID),
        (_OTHERS, 0, _NO_ID),
    ]
    return struct.pack("<I", _POSIX_VERSION) + b"".join(struct.pack("<HHI", *e) for e in entries)


def _nfs_list(readers: Readers, is_folder: bool, domain: str | None) -> bytes:
    rights = _NFS_READ | _NFS_ENTER if is_folder else _NFS_READ
    own_rights = rights | _NFS_WRITE | (_NFS_DELETE_CHILD if is_folder else 0)
    entries = [(0, own_rights, "OWNER@")]
    with suppress(KeyError):  # an id without a name can be named to no such server
        if readers.gid is not None:
            who = f"{grp.getgrgid(readers.gid).gr_name}@{domain}" if domain else str(readers.gid)
            entries.append((_NFS_IS_GROUP, rights, who))
        for uid in sorted(readers.uids):
            entries.append(
                (0, rights, f"{pwd.getpwuid(uid).pw_name}@{domain}" if domain else str(uid))
            )
    packed = struct.pack(">I", len(entries))
    for flags, mask, who in entries:
        name = who.encode()
        packed += (
            struct.pack(">IIII", _NFS_ALLOW, flags, mask, len(name)) + name + bytes(-len(name) % 4)
        )
    return packed


def _nfs_domain() -> str:
    """As idmapd.conf(5) finds it."""
    with suppress(OSError):
        if named := re.search(r"(?im)^\s*Domain\s*=\s*(\S+)", _NFS_SETTINGS.read_text()):
            return named[1]
    return socket.getfqdn().partition(".")[2] or "localdomain"
