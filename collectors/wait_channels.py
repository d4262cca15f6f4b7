"""What the kernel function in which a thread sleeps (its `wchan`) says of the wait."""

import os
from functools import cache
from typing import Literal, NamedTuple

from counterd.collectors import processes

Kind = Literal["file", "socket", "pipe", "lock", "sleep", "child", "gpu"]
# In place of the system call, where a thread waits for what others do for it.
FOR_WORKERS = "for workers"


class Channel(NamedTuple):
    kind: Kind | None
    file_system: str | None = None


# How the functions' names begin, less any underscores. They vary by kernel. poll, select and
# epoll are absent, since only their descriptors tell.
_FUNCTIONS = {
    Channel("file", "nfs"): ("rpc_", "nfs", "nlm"),
    Channel("file", "lustre"): ("ptlrpc_", "cl_sync_io", "ldlm_", "osc_", "mdc_", "obd_", "ll_"),
    Channel("file", "gpfs"): ("cxi", "gpfs"),
    Channel("file"): (
        *("folio_", "wait_on_page", "lock_page", "filemap_", "balance_dirty", "io_schedule"),
        *("blk", "submit_bio", "rq_qos", "iomap_", "wait_on_buffer", "lock_buffer", "wb_wait"),
        *("jbd2", "ext4", "xfs", "xlog", "btrfs", "nvme", "cv_wait", "cv_timedwait"),
        *("ceph", "cifs", "smb", "fuse", "request_wait_answer", "p9_", "read_events"),
    ),
    Channel("gpu"): ("os_acquire", "nv_", "nvidia", "uvm_", "amdgpu_", "kfd_", "dma_fence_"),
    Channel("pipe"): ("pipe_", "anon_pipe_", "fifo_", "wait_for_partner", "n_tty_", "do_msg"),
    Channel("socket"): ("sk_", "skb_", "sock_", "inet_", "tcp_", "unix_"),
    Channel("lock"): ("futex", "locks_", "flock_", "fcntl_setlk", "do_semtimedop", "eventfd_"),
    Channel("sleep"): (
        *("hrtimer_nanosleep", "do_nanosleep", "common_nsleep", "timerfd_"),
        *("sigsuspend", "do_sigtimedwait", "do_sys_pause", "ia32_sys_pause", "arm64_sys_pause"),
    ),
    Channel("child"): ("do_wait", "kernel_wait", "kernel_clone", "do_fork", "wait_for_vfork"),
}


def channel(pid: int, tid: int) -> Channel:
    return _channel_named(processes.read(f"/proc/{pid}/task/{tid}/wchan"))


@cache
def _channel_named(function: bytes) -> Channel:
    name = os.fsdecode(function).lstrip("_")
    found = (channel for channel, starts in _FUNCTIONS.items() if name.startswith(starts))
    return next(found, Channel(None))
