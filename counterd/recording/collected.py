"""What the kernel tells of our children as we collect them: the command, and its orphans."""

import os

from counterd.collectors import processes
from counterd.collectors.tree import Ended
from counterd.store.facts import Switches


class Collected:
    def __init__(self) -> None:
        self.peak_bytes = 0  # of the largest process, with those that it waited for
        self.faults = 0
        self.switches: Switches | None = None
        self._untaken: list[Ended] = []

    def try_to_add(self, pid: int) -> None:
        """Collect that child if it has ended."""
        try:
            if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
                return
            traffic, scheduling = processes.traffic(pid), processes.scheduling(pid, pid)
            usage = os.wait4(pid, 0)[2]
        except ChildProcessError:
            return
        self._untaken.append(Ended(pid, usage, traffic, scheduling))
        self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * 1024)
        self.faults += usage.ru_minflt
        voluntary, forced = self.switches or (0, 0)
        self.switches = Switches(voluntary + usage.ru_nvcsw, forced + usage.ru_nivcsw)

    def take(self) -> list[Ended]:
        """Those collected since the last call."""
        taken, self._untaken = self._untaken, []
        return taken
