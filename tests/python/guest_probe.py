"""Runs in the arm64 guest: the frames and waits of a forked child's threads, under Yama 1."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from counterd.collectors import remote_memory
from counterd.collectors.python.thread_states import _TID_IN_PTHREAD
from counterd.collectors.waits import wait_of
from counterd.collectors.yama import readable_by
from tests.python.running import Running

JOB = """
def work():
    HOLD
if os.fork():
    os.wait()
threading.Thread(target=work).start()
work()
"""
READER = """
import os
from counterd.collectors.remote_memory import read
print(len(read(os.getppid(), int(input()), 8)))
"""


def child_reads_us(*, is_allowed):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    child = subprocess.Popen([sys.executable, "-c", READER], **pipes)
    with readable_by(child.pid if is_allowed else 0):
        return child.communicate(f"{id(child)}\n")[0] == "8\n"


job = Running([sys.executable], JOB, Path("/tmp"))
held = [job.held(), job.held()]
in_pthread = remote_memory.read(os.getpid(), threading.get_ident() + _TID_IN_PTHREAD, 4)
seen = {
    "frames": [job.interpreter(pid).frames(tid) == frames for pid, tid, frames in held],
    "waits": [wait_of(pid, tid)[:4] for pid, tid, _ in held],
    "tid": int.from_bytes(in_pthread, "little") == os.getpid(),
    "yama": [child_reads_us(is_allowed=False), child_reads_us(is_allowed=True)],
}
job.stop()
print(json.dumps(seen))
