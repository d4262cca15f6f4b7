"""A seccomp filter like a container's, under which perf_event_open fails."""

import ctypes
import errno
import os
import struct

import pytest

PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
KILL, FAIL, ALLOW = 0x80000000, 0x00050000, 0x7FFF0000
PR_SET_NO_NEW_PRIVS, PR_SET_SECCOMP, FILTER = 38, 22, 2


def forbid_perf_event(action=FAIL | errno.EPERM):
    """A `preexec_fn`."""
    number = PERF_EVENT_OPEN.get(os.uname().machine) or pytest.skip("no filter for this machine")
    return forbid(number, action)


def forbid(number, action=FAIL | errno.EPERM):
    """A `preexec_fn`, under which one system call fails."""
    steps = [
        (LOAD_NUMBER, 0, 0, 0),
        (JUMP_IF_EQUAL, 0, 1, number),
        (RETURN, 0, 0, action),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None)

    def install():
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        assert libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
        assert libc.prctl(PR_SET_SECCOMP, FILTER, program, 0, 0) == 0

    return install
