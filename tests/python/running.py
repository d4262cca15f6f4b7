"""A Python program that says what its stack is, by its own account, and then stands still."""

import json
import os
import signal
import subprocess
import textwrap
import time
from pathlib import Path

from counterd.collectors import processes
from counterd.collectors.python.interpreter import PythonFrame, find_interpreter
from counterd.collectors.samples.maps import parse_maps

PREAMBLE = """\
import json, os, sys, threading
def stack():
    frame, found = sys._getframe(1), []
    while frame:
        code = frame.f_code
        file = code.co_filename if code.co_filename[0] == "<" else os.path.abspath(code.co_filename)
        found.insert(0, [file, getattr(code, "co_qualname", code.co_name), frame.f_lineno])
        frame = frame.f_back
    return (json.dumps([os.getpid(), threading.get_native_id(), found]) + "\\n").encode()
"""
HOLD = "os.write(1, stack()); os.read(0, 1)"


def code_of(pid):
    mappings = parse_maps(Path(f"/proc/{pid}/maps").read_bytes())
    return [mapping for mapping in mappings if mapping.is_code]


def wait_until_reading(pid, tid):
    """Its standard input."""
    number = b"0" if os.uname().machine == "x86_64" else b"63"
    while processes.read(f"/proc/{pid}/task/{tid}/syscall").split()[:2] != [number, b"0x0"]:
        assert processes.thread_state(pid, tid) not in (None, "Z")
        time.sleep(0.001)


class Running:
    def __init__(self, command, source, folder):
        (folder / "job.py").write_text(PREAMBLE + textwrap.dedent(source).replace("HOLD", HOLD))
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [*command, "job.py"], cwd=folder, stdin=pipe, stdout=pipe, start_new_session=True
        )
        self.pid = self.process.pid

    def line(self):
        return json.loads(self.process.stdout.readline())

    def held(self):
        """The pid, tid and frames of the next thread to reach a HOLD."""
        pid, tid, frames = self.line()
        wait_until_reading(pid, tid)
        return pid, tid, [PythonFrame(*frame) for frame in frames]

    def go_on(self):
        os.write(self.process.stdin.fileno(), b"x")

    def interpreter(self, pid=None):
        return find_interpreter(pid or self.pid, code_of(pid or self.pid))

    def stop(self):
        if self.process.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.process.communicate()
