"""What a set of processes needs, with each shared page counted once.

A `look` takes the sizes that the kernel keeps anyway. They count a shared page in every process,
so it gives the least that the processes can need, and the `doubt` of how much more it may be.
A `scan` settles that doubt by walking their page tables, which is slow and can stall them.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from counterd.collectors import processes
from counterd.collectors.memory import node
from counterd.collectors.memory.node import PAGE_BYTES, kilobytes
from counterd.collectors.memory.shared import Mapped, mapped_segments
from counterd.collectors.processes import Status

_PF_FORKNOEXEC = 0x40  # include/linux/sched.h
_FAULTS_BEFORE_EXEC = 64  # at most, by a child of vfork or posix_spawn


@dataclass(slots=True)
class _Process:
    status: Status  # as of its last reading
    thread: int = 0  # the one that shows its memory
    is_fork: bool = False  # it has run no program of its own, so may share its parent's pages
    faults: int = 0
    anonymous: int = 0
    page_tables: int = 0
    shared: int = 0
    files: int = 0
    most_files: int = 0
    high_water: int = 0
    inherited: int = 0  # the part of `anonymous` that counts in other processes
    copied: int = 0  # at most, of pages that it shared at the last scan
    unsure: int = 0  # how far `inherited`, its own or its children's, may be too high besides
    first_look: int = 0
    shared_at_scan: int = 0
    segments: dict[str, Mapped] = field(default_factory=dict)

    @property
    def own(self) -> int:
        return self.anonymous - self.inherited + self.page_tables


class ProcessMemory:
    """All sizes are in bytes."""

    def __init__(self, huge_faults: int) -> None:
        """`huge_faults` is the node's count of them as the job began."""
        self.files: Mapping[str, int] = {}  # the job's files in memory; the caller finds them
        self.needed = self.recent_peak = 0  # the peak is that since the look before
        self.doubt = 0
        self.copied = self.shared_doubt = 0  # its parts: what faults point to, and shared memory
        self.peak_of_one = 0  # the highest of any single process
        self.mapped = 0  # the most files that one process maps
        self.largest: int | None = None  # a pid
        self.ended_bytes: int | None = None  # held by those gone since the look before, if any
        self.shared_bytes = self.unscanned = 0  # shared memory; its growth since the last scan
        self._processes: dict[int, _Process] = {}
        self._huge_faults = huge_faults
        self._most_files = self._high_water = self._looks = 0

    def __iter__(self) -> Iterator[int]:
        return iter(self._processes)

    @property
    def scanned_bytes(self) -> int:
        """How much a scan would walk."""
        return sum(p.anonymous + p.shared + p.files for p in self._sharing().values())

    def statuses(self, pids: Iterable[int]) -> dict[int, Status]:
        """For a look. A process that has not run since it was read costs one system call."""
        found = {}
        for pid in pids:
            known = self._processes.get(pid)
            if known and processes.cpu_ns(pid) == known.status.own_cpu_ns:
                found[pid] = known.status
            elif status := processes.status(pid):
                found[pid] = status
        return found

    def look(self, statuses: Mapping[int, Status]) -> None:
        """Only the processes that have run are read."""
        self._looks += 1
        self.recent_peak, self.ended_bytes = self.needed, None
        known = self._processes
        ran = {
            pid: status
            for pid, status in statuses.items()
            if pid not in known or known[pid].status.own_cpu_ns != status.own_cpu_ns
        }
        gone = known.keys() - statuses.keys()
        if not (gone or ran):
            return
        before, brief_peaks = self.needed, []
        for pid in gone:
            self._end(pid)
        for pid, status in sorted(ran.items(), key=lambda item: (item[1].started, item[0])):
            brief_peaks.append(self._read(pid, status))
        self.add_up()
        for earlier, peak, now in filter(None, brief_peaks):
            others = max(0, min(before - earlier, self.needed - now))
            self.recent_peak = max(self.recent_peak, others + peak)

    def scan(self) -> bool:
        """Returns False if the kernel would not tell: it does since 5.3, and only their owner."""
        sharing, proportional, segments = self._sharing(), {}, {}
        has_forks = any(process.is_fork for process in sharing.values())
        for pid, process in sharing.items():
            if has_forks:
                text = processes.read(f"/proc/{process.thread}/smaps_rollup")
                if b"\nPss_Anon:" not in text:
                    return not _sizes_text(process.thread)
                overlap = kilobytes(text, b"Anonymous") - kilobytes(text, b"Pss_Anon")
                proportional[pid] = overlap + kilobytes(text, b"Swap") - kilobytes(text, b"SwapPss")
            if process.shared:
                segments[pid] = mapped_segments(process.thread)
        # The share of one that ended meanwhile has gone to the rest, and would count twice.
        if not all(_sizes_text(process.thread) for process in sharing.values()):
            return True
        of_forks = sum(overlap for pid, overlap in proportional.items() if sharing[pid].is_fork)
        for pid, process in sharing.items():
            process.copied, process.unsure, process.shared_at_scan = 0, 0, process.shared
            if process.is_fork and not self._may_borrow_parent(process):
                share = proportional[pid] * sum(proportional.values()) // max(of_forks, 1)
                process.inherited = min(process.anonymous, share)
            process.segments = segments.get(pid, {})
        self.add_up()
        return True

    def segments(self) -> dict[str, Mapped]:
        """Each piece of shared memory once. Of a file that it made, all counts as its own."""
        found: dict[str, Mapped] = {}
        for process in self._processes.values():
            kept = min(1.0, process.shared / max(process.shared_at_scan, 1))
            for key, mapped in process.segments.items():
                size, resident, proportional = found.get(key, (0, 0, 0))
                proportional += round(kept * mapped.proportional)
                resident = max(resident, round(kept * mapped.resident), proportional)
                # Shares that were read while it was being taken up can add up to too much.
                size = max(size, mapped.size)
                found[key] = Mapped(size, min(size, resident), min(size, proportional))
        return found | {key: Mapped(size, size, size) for key, size in self.files.items()}

    def add_up(self) -> None:
        every = self._processes.values()
        segments = sum(segment.resident for segment in self.segments().values())
        self.shared_bytes = max([segments, *(process.shared for process in every)])
        anonymous = max([sum(process.own for process in every), *(p.anonymous for p in every)])
        self.needed = anonymous + self.shared_bytes
        self.recent_peak = max(self.recent_peak, self.needed)
        inherited = sum(process.inherited for process in every)
        self.copied = min(inherited, sum(process.copied for process in every))
        self.unscanned = sum(max(0, process.shared - process.shared_at_scan) for process in every)
        self.doubt = min(inherited, sum(process.copied + process.unsure for process in every))
        self.shared_doubt = max(0, segments + self.unscanned - self.shared_bytes)
        self.doubt += self.shared_doubt
        self.mapped = max((process.files for process in every), default=0)
        sizes = {
            pid: process.anonymous + process.shared for pid, process in self._processes.items()
        }
        self.largest = max(sizes, key=sizes.__getitem__, default=None)

    def peak_of_unseen(self, high_water: int, faults: int) -> int:
        """From the totals of collected children: their largest size, which has mapped files too."""
        if high_water <= self._high_water + node.notable(high_water) // 2:
            return 0
        return min(high_water - self._most_files, self._most_faulted_in(faults))

    def _sharing(self) -> dict[int, _Process]:
        every = self._processes
        parents = {process.status.parent for process in every.values() if process.is_fork}
        if not parents <= every.keys():  # an orphan may share with any of them
            return dict(every)
        return {
            pid: process
            for pid, process in every.items()
            if (process.is_fork or process.shared or pid in parents)
        }

    def _may_borrow_parent(self, process: _Process) -> bool:
        """A child of vfork shows its parent's very page tables, in which nothing seems shared."""
        return process.faults < _FAULTS_BEFORE_EXEC and process.first_look == self._looks

    def _end(self, pid: int) -> None:
        if process := self._processes.pop(pid, None):
            self.ended_bytes = (self.ended_bytes or 0) + process.own + process.shared
            for child in self._processes.values():
                if child.status.parent == pid:  # what it inherited may now be its own
                    child.unsure = child.inherited

    def _read(self, pid: int, status: Status) -> tuple[int, int, int] | None:
        """If it had a peak since its last reading: its size before, at that peak, and now."""
        # Once its first thread has ended, a process shows its memory only through the others.
        thread = (processes.threads(pid) or [pid])[-1] if status.state == "Z" else pid
        fields = processes.read(f"/proc/{pid}/stat").rpartition(b")")[2].split(None, 10)
        text, process = _sizes_text(thread), self._processes.get(pid)
        if not (text and fields) or (process and process.status.started != status.started):
            self._end(pid)
            return None
        is_new = process is None
        process = self._processes[pid] = process or _Process(status, first_look=self._looks)
        if _children_ns(status) != _children_ns(process.status):
            self.ended_bytes = self.ended_bytes or 0
        earlier, high_water = process.own + process.shared, process.high_water
        anonymous, shared = process.anonymous, process.shared
        faults = int(fields[7]) - process.faults
        process.status, process.thread, process.faults = status, thread, int(fields[7])
        process.is_fork = bool(int(fields[6]) & _PF_FORKNOEXEC)
        process.anonymous = kilobytes(text, b"RssAnon") + kilobytes(text, b"VmSwap")
        process.shared, process.files = kilobytes(text, b"RssShmem"), kilobytes(text, b"RssFile")
        process.page_tables, process.high_water = (kilobytes(text, n) for n in (b"VmPTE", b"VmHWM"))
        process.most_files = max(process.most_files, process.files)
        self._most_files = max(self._most_files, process.files)
        self._high_water = max(self._high_water, process.high_water)
        if is_new and process.is_fork:
            self._guess_inherited(process)
            anonymous = process.inherited
            high_water = process.high_water  # it starts at its parent's size
        process.inherited = min(process.inherited, process.anonymous) if process.is_fork else 0
        # A fault that added no page may have copied a shared one.
        grown = max(0, process.anonymous - anonymous) + max(0, process.shared - shared)
        process.copied += max(0, faults * PAGE_BYTES - grown)
        process.unsure += max(0, anonymous - process.anonymous)  # what it freed may live on
        self.peak_of_one = max(self.peak_of_one, process.anonymous)
        peak = process.high_water - process.most_files - process.inherited
        now = process.own + process.shared
        if process.high_water <= high_water or peak <= now + node.notable(now):
            return None
        peak = min(peak, earlier + self._most_faulted_in(faults))
        self.peak_of_one = max(self.peak_of_one, peak)
        return earlier, peak, now

    def _guess_inherited(self, fork: _Process) -> None:
        """As much as it can be: what its parent holds, or else all that it has not faulted in."""
        parent = self._processes.get(fork.status.parent)
        from_parent = min(fork.anonymous, parent.anonymous if parent else 0)
        fork.inherited = max(from_parent, fork.anonymous - fork.faults * PAGE_BYTES)
        if fork.faults >= _FAULTS_BEFORE_EXEC or fork.inherited > from_parent:
            fork.unsure = fork.inherited
        if fork.inherited - from_parent > node.notable(fork.anonymous):  # huge pages, perhaps
            in_huge_pages = self._most_faulted_in(fork.faults) - fork.faults * PAGE_BYTES
            fork.copied = min(fork.inherited - from_parent, in_huge_pages)

    def _most_faulted_in(self, faults: int) -> int:
        return node.most_faulted_in(faults, node.huge_faults() - self._huge_faults)


def _children_ns(status: Status) -> int:
    return status.cpu_ns - status.own_cpu_ns


def _sizes_text(thread: int) -> bytes:
    """Empty for one that has given up its memory."""
    text = processes.read(f"/proc/{thread}/status")
    return text if b"\nVmRSS:" in text else b""
