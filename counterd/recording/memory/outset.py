"""What must be known of memory before a job starts. This module is small, since the job waits."""

import os

from counterd.collectors import processes
from counterd.collectors.cgroup import Cgroup
from counterd.collectors.memory import node
from counterd.collectors.memory.cgroup import CgroupMemory, folders_of_process

_SAME_READING_S = 0.01


class Outset:
    def __init__(self, pid: int, *, may_use_cgroup: bool) -> None:
        self.folders = folders_of_process(pid)
        self.node_kills, self.huge_faults = node.kills(), node.huge_faults(_SAME_READING_S)
        self.our_size = processes.resident_bytes(os.getpid())
        self.cgroup: CgroupMemory | None = None  # if nothing else is in it
        self.helpers = set(processes.HELPERS)
        self.companions: set[int] = set()  # we, and the shells that wait for us
        if may_use_cgroup and self.folders:
            self._claim_cgroup(pid)

    def _claim_cgroup(self, pid: int) -> None:
        folder, ours = self.folders[0], {pid, *self.helpers}
        # Its own list first: the cgroups below may be many.
        members = set(map(int, processes.read(f"{folder}/cgroup.procs").split()))
        ancestor = os.getpid()
        while ancestor in members and (status := processes.status(ancestor)):
            self.companions.add(ancestor)
            ancestor = status.parent
        ours |= self.companions
        if self.companions and members <= ours and ours.issuperset(Cgroup(str(folder)).pids()):
            self.cgroup = CgroupMemory(self.folders, is_new=False)
