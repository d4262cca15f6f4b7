"""Real threads, blocked in every kind of wait."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest

from counterd.collectors import mounts, processes, sockets, system_calls, waits
from counterd.collectors.waits import Wait, wait_of

PREAMBLE = """
import asyncio, ctypes, fcntl, os, select, signal, socket, subprocess, sys, threading, time
libc = ctypes.CDLL(None)
def tcp(host="127.0.0.1"):
    global server
    server = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    tcp.target = (f"[{host}]" if ":" in host else host) + f":{server.getsockname()[1]}"
    return socket.create_connection(server.getsockname()[:2])
def unix():
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind("door"); server.listen(); client.connect("door")
    unix.kept = server.accept()
    return client
def locked(lock):
    ready, tell = os.pipe()
    if not os.fork():
        lock(kept := open("f", "w"), fcntl.LOCK_EX); os.write(tell, b"x"); signal.pause()
    os.read(ready, 1)
    return open("f", "w")
def watching(poller, *files):
    for file in files:
        poller.register(file, select.POLLIN)
    return poller
"""
POLL, SELECT, EPOLL = "p?poll", "p?select6?", "epoll_p?wait2?"
# What prepares the wait, what waits, and its kind, call and target.
CASES = {
    "sleep": ("", "time.sleep(999)", "sleep", "clock_nanosleep", None),
    "empty select": ("", "select.select([], [], [])", "sleep", SELECT, None),
    "asyncio's sleep": ("", "asyncio.run(asyncio.sleep(999))", "sleep", EPOLL, None),
    "sigwait": ("", "signal.sigwait([signal.SIGUSR1])", "sleep", "rt_sigtimedwait", None),
    "pause": ("", "signal.pause()", "sleep", "pause|ppoll", None),
    "pipe read": ("", "os.read(0, 77)", "pipe", "read", None),
    "pipe write": ("r, w = os.pipe()", "os.write(w, bytes(1 << 21))", "pipe", "write", None),
    "polled pipe": ("", "watching(select.poll(), 0).poll()", "pipe", POLL, None),
    "named pipe": ("os.mkfifo('f'); f = os.open('f', os.O_RDWR)", "os.read(f, 1)", "pipe", "read", "{here}/f"),
    "opening a named pipe": ("os.mkfifo('f')", "open('f')", "pipe", "openat", "{here}/f"),
    "terminal": ("_, t = os.openpty(); tcp.target = os.ttyname(t)", "os.read(t, 1)", "pipe", "read", "{told}"),
    "tcp": ("s = tcp()", "s.recv(1)", "socket", "recvfrom", "{told}"),
    "tcp6": ("s = tcp('::1')", "s.recv(1)", "socket", "recvfrom", "{told}"),
    "accept": ("s = tcp(); server.accept()", "server.accept()", "socket", "accept4", "{told}"),
    "unix": ("s = unix()", "s.recv(1)", "socket", "recvfrom", "door"),
    "tcp with a timeout": ("s = tcp(); s.settimeout(999)", "s.recv(1)", "socket", POLL, "{told}"),
    "select": ("s = tcp()", "select.select([0, s], [], [])", "socket", SELECT, "{told}"),
    "epoll": ("s = tcp(); e = watching(select.epoll(), os.eventfd(0), s)", "e.poll()", "socket", EPOLL, "{told}"),
    "two peers": ("s, u = tcp(), unix()", "select.select([s, u], [], [])", "socket", SELECT, None),
    "sendfile": ("s = tcp(); f = open('f', 'w+'); f.truncate(1 << 30)", "os.sendfile(s.fileno(), f.fileno(), 0, 1 << 30)", "socket", "sendfile", "{told}"),
    "futex": ("l = threading.Lock(); l.acquire()", "l.acquire()", "lock", "futex", None),
    "flock": ("f = locked(fcntl.flock)", "fcntl.flock(f, fcntl.LOCK_EX)", "lock", "flock", "{here}/f"),
    "fcntl": ("f = locked(fcntl.lockf)", "fcntl.lockf(f, fcntl.LOCK_EX)", "lock", "fcntl", "{here}/f"),
    "child": ("c = subprocess.Popen('cat')", "c.wait()", "child", "wait4", None),
    "a signal from a child": ("c = subprocess.Popen('cat')", "signal.sigwait([signal.SIGCHLD])", "child", "rt_sigtimedwait", None),
    "vfork": ("os.mkfifo('f')", "os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'f', 0, 0)])", "child", "clone3?", None),
}  # fmt: skip


@pytest.fixture(autouse=True)
def fresh_look_ups(monkeypatch):
    monkeypatch.setattr(sockets, "_FREE_S", 999)
    waits._peers.cache_clear()
    mounts._tables.clear()


@pytest.fixture
def block(tmp_path):
    started = []

    def block(prepare, wait, call):
        source = f"{PREAMBLE}\n{prepare}\nprint(getattr(tcp, 'target', ''), flush=True)\n{wait}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        job = subprocess.Popen(
            [sys.executable, "-c", source], cwd=tmp_path, start_new_session=True, **pipes
        )
        started.append(job)
        told = job.stdout.readline().strip()
        while not ((found := wait_of(job.pid, job.pid)) and re.fullmatch(call, found.call or "")):
            assert job.poll() is None
            time.sleep(0.002)
        return job.pid, told, found

    yield block
    for job in started:
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()


def can_use_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def can_ask_about_unix_sockets():
    with socket.socket(socket.AF_UNIX) as own:
        return sockets._unix_peer(os.fstat(own.fileno()).st_ino) is not None


@pytest.mark.parametrize("case", CASES)
def test_a_wait_has_its_kind_call_and_target(case, block, tmp_path):
    prepare, wait, kind, call, target = CASES[case]
    if (case == "tcp6" and not can_use_ipv6()) or (
        case == "unix" and not can_ask_about_unix_sockets()
    ):
        pytest.skip("the kernel lacks this")
    _, told, found = block(prepare, wait, call)
    assert found[:2] == (kind, target and target.format(here=tmp_path, told=told))
    assert found.sp and found.pc
    assert case != "pipe read" or found.size == 77


@pytest.mark.parametrize("case", ["sleep", "pipe read", "futex", "flock", "child"])
def test_where_the_call_is_hidden_the_kernels_function_gives_the_kind(case, block, monkeypatch):
    prepare, wait, kind, call, _ = CASES[case]
    pid, _, _ = block(prepare, wait, call)
    if processes.read(f"/proc/{pid}/wchan") == b"0":
        pytest.skip("this kernel names no functions")
    monkeypatch.setattr(system_calls, "read", lambda *_: b"")
    assert wait_of(pid, pid) == Wait(kind)


def test_a_thread_that_runs_is_stopped_or_has_gone_waits_for_nothing(block):
    pid, _, _ = block("", "time.sleep(999)", "clock_nanosleep")
    with subprocess.Popen(
        [sys.executable, "-uc", "print()\nwhile True: pass"], stdout=subprocess.PIPE
    ) as busy:
        busy.stdout.readline()
        while wait_of(busy.pid, busy.pid):
            pass
        busy.kill()
    for number, flag in ((signal.SIGSTOP, os.WSTOPPED), (signal.SIGKILL, os.WEXITED)):
        os.kill(pid, number)
        os.waitid(os.P_PID, pid, flag | os.WNOWAIT)
        assert wait_of(pid, pid) is None
    assert wait_of(2**23, 2**23) is None


@pytest.fixture
def frozen(tmp_path):
    """A function that freezes a file system of our own, so that whatever writes to it waits."""
    image, point = tmp_path / "image", tmp_path / "a disk"
    point.mkdir()
    commands = [["mkfs.ext4", "-q", image, "4M"], ["mount", "-o", "loop", image, point]]
    if not all(map(shutil.which, ["mkfs.ext4", "fsfreeze"])) or any(
        subprocess.run(command, capture_output=True).returncode for command in commands
    ):
        pytest.skip("cannot mount a file system")
    yield point
    subprocess.run(["fsfreeze", "-u", point])
    subprocess.run(["umount", "-l", point], check=True)


@pytest.mark.parametrize(
    ("wait", "call", "name"),
    [
        ("os.write(f, b'x')", "write", "f"),
        ("os.mkdir('a disk/./new')", "mkdir(at)?", "new"),
        ("os.unlink('f', dir_fd=os.open('a disk', 0))", "unlinkat", "f"),
        ("m[0] = 1", "page fault", None),
    ],
)
def test_a_wait_for_a_file_has_its_path_and_file_system(wait, call, name, block, frozen):
    prepare = """
import mmap
f = os.open('a disk/f', os.O_CREAT | os.O_RDWR); os.ftruncate(f, 9); m = mmap.mmap(f, 9)
subprocess.run(['fsfreeze', '-f', 'a disk'], check=True)"""
    _, _, found = block(prepare, wait, call)
    if name:
        assert found[:3] == ("file", str(frozen / name), "ext4")
    else:
        assert found[:2] == ("file", None) and found.pc


def test_a_gpus_driver_is_known_by_its_device(block, monkeypatch):
    pid, _, _ = block("", "watching(select.poll(), 0).poll()", POLL)
    monkeypatch.setattr(processes, "link", lambda _: "/dev/nvidia0")
    assert wait_of(pid, pid)[:2] == ("gpu", "/dev/nvidia0")


def test_sockets_are_not_looked_up_beyond_the_budget(monkeypatch):
    monkeypatch.setattr(sockets, "_FREE_S", 0)
    monkeypatch.setattr(sockets, "_SHARE_OF_A_CPU", 1e-12)
    peers = sockets.Peers()
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        found = [
            peers.of(os.getpid(), os.fstat(s.fileno()).st_ino).address for s in (one, other, one)
        ]
        address = f"127.0.0.1:{one.getsockname()[1]}"
    assert found == [address, None, address]


@pytest.mark.parametrize(
    ("machine", "header"), [("x86_64", "asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")]
)
def test_the_calls_numbers_are_those_of_the_kernels_headers(machine, header):
    calls = system_calls.numbered(machine)
    wanted = [f"-D__ARCH_WANT_{name}" for name in ("RENAMEAT", "NEW_STAT", "SYS_CLONE3")]
    source = f"#include <{header}>\n" + "".join(
        f"\n{number} __NR_{name}" for number, (name, _) in calls.items()
    )
    done = shutil.which("cpp") and subprocess.run(
        ["cpp", "-P", *wanted], input=source, capture_output=True, text=True
    )
    if not done or done.returncode:
        pytest.skip(f"no {header}")
    pairs = re.findall(r"^(\d+) (\d+)$", done.stdout, re.MULTILINE)
    assert len(pairs) > len(calls) - 5 > 70  # old headers lack the newest
    assert all(ours == theirs for ours, theirs in pairs)
