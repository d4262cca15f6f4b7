"""The memory of a job that has no cgroup to itself, from its processes and its files in memory."""

import math
import time
from collections.abc import Collection, Mapping

from counterd.collectors.memory import node
from counterd.collectors.memory.node import notable
from counterd.collectors.memory.processes import ProcessMemory
from counterd.collectors.memory.shared import SharedFiles
from counterd.collectors.processes import Status
from counterd.recording.budget import Budget

# The pause after a scan, in times its own cost. It grows while scans find nothing new.
_LEAST_PATIENCE, _MOST_PATIENCE, _PATIENCE_GROWTH = 5, 5000, 4
_FRESH_S, _NODE_NOISE_BYTES = 0.02, 16 << 20
_MOST_SCANNED_BYTES = 32 << 30  # this takes some tenths of a second


class _Pace:
    """For slow work. It soon comes again while it finds more memory, and otherwise seldom."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._patience = budget, _LEAST_PATIENCE
        self._started_s = self._done_at = self._cost_s = 0.0

    def is_due(self, *, is_urgent: bool) -> bool:
        patience = self._patience if is_urgent else _MOST_PATIENCE
        self._started_s = time.thread_time()
        return time.monotonic() >= self._done_at + patience * self._cost_s

    def done(self, *, found_more: bool) -> None:
        self._cost_s, self._done_at = time.thread_time() - self._started_s, time.monotonic()
        # It keeps its own pace, and must not hold up the cheap looks.
        self._budget["memory"].charge(-self._cost_s)
        grown = min(self._patience * _PATIENCE_GROWTH, _MOST_PATIENCE)
        self._patience = _LEAST_PATIENCE if found_more else grown


class Measurer:
    """Call it while the budget's account for memory is charging. Sizes are in bytes."""

    def __init__(
        self, budget: Budget, started_at: float, huge_faults: int, *, is_rank: bool = False
    ) -> None:
        self._is_rank = is_rank
        self.processes = ProcessMemory(huge_faults)
        self.needed = self.peak = 0
        self.is_estimate = False  # the peak is, since shared pages could not be counted
        self._files = SharedFiles(started_at)
        self._scans, self._file_looks = _Pace(budget), _Pace(budget)
        self._is_refused = self._needs_scan = self._needs_files = False
        self._node_shared: int | None = None  # at the last look for files
        self._node_shared_at_start = node.shared_bytes(_FRESH_S)
        self._node_taken = 0  # at its lowest since the last reading
        self._others_share = False  # other ranks take up pages of a segment with no sign to us

    def glance(self, statuses: Mapping[int, Status]) -> None:
        """Beside a cgroup's figures. Without scans, only a single process's peak is certain."""
        self.processes.look(statuses)
        self.needed, self.peak = self.processes.needed, self.processes.peak_of_one

    def measure(self, statuses: Mapping[int, Status], writers: Collection[int]) -> None:
        found, peak = self.processes, self.peak
        found.look(statuses)
        age_s = _FRESH_S if statuses else 0.0  # no later look would see a job's last writes
        self._node_taken, node_shared = node.taken_bytes(age_s), node.shared_bytes(_FRESH_S)
        change = math.inf if self._node_shared is None else abs(node_shared - self._node_shared)
        self._needs_files = change > notable(peak)
        if self._needs_files:
            self._look_for_files(statuses, writers, node_shared)
        doubt = found.doubt + (found.unscanned if self._is_rank else 0)
        is_in_doubt = doubt > notable(found.needed)
        self._needs_scan = False
        if (is_in_doubt or self._others_share) and self._can_scan:
            self._needs_scan = self._others_share or found.needed + doubt > peak + notable(peak)
            if self._scans.is_due(is_urgent=self._needs_scan):
                self._scan()
        guessed = self._guess(node_shared) if is_in_doubt and not self._can_scan else 0
        self.needed = found.needed + guessed
        if max(found.recent_peak, self.needed) > peak:
            self.peak = max(found.recent_peak, self.needed)
            self.is_estimate = is_in_doubt and not self._can_scan

    @property
    def owes_work(self) -> bool:
        """A scan, or a look for files, that was put off and may now be made."""
        if self._needs_files and self._file_looks.is_due(is_urgent=True):
            return True
        return (self._needs_scan or self._others_share) and self._scans.is_due(is_urgent=True)

    def may_be_at_new_peak(self) -> bool:
        """From the whole node's memory, which one read gives for all jobs."""
        taken = node.taken_bytes(_FRESH_S)
        self._node_taken = min(self._node_taken, taken)
        margin = max(notable(self.peak), _NODE_NOISE_BYTES)
        return self.owes_work or self.needed + taken - self._node_taken > self.peak + margin

    @property
    def _can_scan(self) -> bool:
        return not self._is_refused and self.processes.scanned_bytes < _MOST_SCANNED_BYTES

    def _guess(self, node_shared: int) -> int:
        """How much of the doubt is real. The job's segments are in the node's shared memory too."""
        found = self.processes
        unexplained = node_shared - self._node_shared_at_start - found.shared_bytes
        return found.copied + min(found.shared_doubt, max(0, unexplained))

    def _scan(self) -> None:
        found = self.processes
        self._is_refused, self._needs_scan = not found.scan(), False
        self._scans.done(found_more=found.needed > self.peak + notable(self.peak))
        self._others_share = self._is_rank and found.shared_bytes > notable(found.needed)

    def _look_for_files(self, pids: Collection[int], writers: Collection[int], shared: int) -> None:
        if not self._file_looks.is_due(is_urgent=True) and pids:  # the last look is never put off
            return
        found, before = self.processes, sum(self._files.sizes.values())
        self._files.look(pids, found.segments(), writers)
        found.files, self._node_shared = self._files.sizes, shared
        self._needs_files = False
        found.add_up()
        self._file_looks.done(found_more=sum(found.files.values()) != before)
