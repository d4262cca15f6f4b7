"""The system call in which a thread is blocked. Reading it takes the right to trace the thread."""

import os
from functools import cache
from typing import NamedTuple

from counterd.collectors import processes

PAGE_FAULT = "page fault"

# Calls that can block, by what tells their wait's cause. Each is name:x86-64 number:arm64 number.
_GROUPS = {
    "transfer": "read:0:63 write:1:64 pread64:17:67 pwrite64:18:68 recvfrom:45:207 sendto:44:206",
    "descriptor": (
        "readv:19:65 writev:20:66 preadv:295:69 pwritev:296:70 preadv2:327:286 pwritev2:328:287 "
        "recvmsg:47:212 sendmsg:46:211 recvmmsg:299:243 sendmmsg:307:269 accept:43:202 "
        "accept4:288:242 connect:42:203 shutdown:48:210 vmsplice:278:75 ioctl:16:29 fsync:74:82 "
        "fdatasync:75:83 sync_file_range:277:84 syncfs:306:267 fallocate:285:47 ftruncate:77:46 "
        "getdents:78: getdents64:217:61 fstat:5:80 fstatfs:138:44 lseek:8:62 readahead:187:213 "
        "fadvise64:221:223 fchmod:91:52 fchown:93:55 fgetxattr:193:10 fsetxattr:190:7"
    ),
    "first two descriptors": "sendfile:40:71 tee:276:77",
    "first and third descriptors": "splice:275:76 copy_file_range:326:285",
    "path": (
        "open:2: creat:85: stat:4: lstat:6: access:21: mkdir:83: rmdir:84: unlink:87: rename:82: "
        "link:86: readlink:89: chmod:90: chown:92: truncate:76:45 statfs:137:43 chdir:80:49 "
        "getxattr:191:8 lgetxattr:192:9 setxattr:188:5 listxattr:194:11 execve:59:221"
    ),
    "path at": (
        "openat:257:56 openat2:437:437 newfstatat:262:79 statx:332:291 faccessat:269:48 "
        "faccessat2:439:439 mkdirat:258:34 mknodat:259:33 unlinkat:263:35 renameat:264:38 "
        "renameat2:316:276 linkat:265:37 readlinkat:267:78 fchmodat:268:53 fchownat:260:54 "
        "utimensat:280:88 execveat:322:281"
    ),
    "poll": "poll:7: ppoll:271:73",
    "select": "select:23: pselect6:270:72",
    "epoll": "epoll_wait:232: epoll_pwait:281:22 epoll_pwait2:441:441",
    "file lock": "flock:73:32 fcntl:72:25",
    "signal": "pause:34: rt_sigsuspend:130:133 rt_sigtimedwait:128:137",
    "file": (
        "sync:162:81 msync:26:227 symlink:88: symlinkat:266:36 io_submit:209:2 io_getevents:208:4 "
        "io_pgetevents:333:292 io_uring_enter:426:426"
    ),
    "pipe": "msgsnd:69:189 msgrcv:70:188 mq_timedsend:242:182 mq_timedreceive:243:183",
    "lock": "futex:202:98 futex_waitv:449:449 futex_wait:455:455 semop:65:193 semtimedop:220:192",
    "sleep": "nanosleep:35:101 clock_nanosleep:230:115",
    "child": "wait4:61:260 waitid:247:95 vfork:58: clone:56:220 clone3:435:435",
    "other": (
        "close:3:57 mmap:9:222 munmap:11:215 mremap:25:216 madvise:28:233 mlock:149:228 "
        "mprotect:10:226 brk:12:214"
    ),
}
_COLUMNS = {"x86_64": 1, "aarch64": 2}
_MACHINE = os.uname().machine
_OUTSIDE_A_CALL = -1
_LARGEST_32_BIT_ADDRESS = (1 << 32) - 1


class Call(NamedTuple):
    name: str | None
    group: str
    arguments: tuple[int, ...]
    sp: int
    pc: int


def parse(text: bytes) -> Call | None:
    """The text of /proc/PID/task/TID/syscall; None if it is empty, or says "running"."""
    number, *words = text.split() or [b""]
    if not words:
        return None
    *arguments, sp, pc = (int(word, 16) for word in words)
    name, group = None, "other"
    if int(number) == _OUTSIDE_A_CALL:
        name = PAGE_FAULT
    elif sp > _LARGEST_32_BIT_ADDRESS:  # a 32-bit program numbers its calls otherwise
        name, group = numbered(_MACHINE).get(int(number), (name, group))
    return Call(name, group, tuple(arguments), sp, pc)


def read(pid: int, tid: int) -> bytes:
    return processes.read(f"/proc/{pid}/task/{tid}/syscall")


@cache
def numbered(machine: str) -> dict[int, tuple[str, str]]:
    """Each call's name and group."""
    if (column := _COLUMNS.get(machine)) is None:
        return {}
    rows = ((row.split(":"), group) for group, text in _GROUPS.items() for row in text.split())
    return {int(row[column]): (row[0], group) for row, group in rows if row[column]}


def place(pid: int, tid: int) -> tuple[int, int] | None:
    """A blocked thread's stack pointer and instruction."""
    call = parse(read(pid, tid))
    return call and (call.sp, call.pc)
