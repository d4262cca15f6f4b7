"""Who did the work: CPU time by program and by thread."""

import re
from collections import Counter

from counterd.collectors import processes
from counterd.recording.loop import Source, Tick
from counterd.recording.samples import SampleSource
from counterd.recording.subjects import ProcessSubject, Subject
from counterd.recording.tree_accounting import TreeAccounting
from counterd.store.writer import JobWriter, storable

AFTER = ("accounting", "sampling")

_INTERPRETER = r"(python|perl|ruby|node|julia|bash|sh|dash)[\d.]*"
_MOST_KEPT, _MOST_STORED = 512, 64
_WORTH_A_NAME_NS, _FULL_POOL = 1_000_000, 20

Thread = tuple[int, int]  # the pid and the tid


class WorkerSource(Source):
    """Accounting is exact, but misses threads that end between two ticks. Samples see those."""

    name = "workers"

    def __init__(self, accounting: TreeAccounting, sampling: SampleSource | None) -> None:
        self._accounting, self._sampling = accounting, sampling
        self._programs, self._threads = Counter[str](), Counter[Thread]()
        self._names: dict[Thread, tuple[str, str, int]] = {}  # and its time when they were read
        # Samples of ended threads: the last full pool of them, and those since.
        self._of_ended, self._lately = (Counter[tuple[Thread, str]]() for _ in range(2))
        self._unseen_ns = self._estimated_ns = 0
        self._age_s = 0.0

    def read(self, tick: Tick, writer: JobWriter) -> None:
        if (usage := self._accounting.latest) is None or usage.tick != tick.number:
            return
        self._age_s = tick.end_s
        self._unseen_ns += 1000 * ((usage.user_us or 0) + (usage.system_us or 0))
        living = set()
        for each in self._accounting.latest_threads:
            living.add(thread := (each.pid, each.tid))
            if each.run_ns >= _WORTH_A_NAME_NS or thread in self._names:
                self._unseen_ns -= each.run_ns
                self._add(thread, self._program(thread, each.run_ns), each.run_ns)
        sampled = self._sampling.latest_threads.items() if self._sampling else ()
        self._lately.update({key: count for key, count in sampled if key[0] not in living})
        if self._lately.total() >= _FULL_POOL:
            self._divide_unseen()
            self._of_ended, self._lately = self._lately, Counter()
        if len(self._threads) > 2 * _MOST_KEPT or len(self._programs) > 2 * _MOST_KEPT:
            self._threads = Counter(dict(self._threads.most_common(_MOST_KEPT)))
            self._programs = Counter(dict(self._programs.most_common(_MOST_KEPT)))
            self._names = {thread: self._names[thread] for thread in self._threads}

    def close(self, writer: JobWriter) -> None:
        from counterd.store.stacks import WORKERS, ThreadTime, Workers

        self._divide_unseen()
        programs = {name: ns / 1e9 for name, ns in self._programs.most_common(_MOST_STORED)}
        threads = [
            ThreadTime(self._names[thread][1], *thread, ns / 1e9)
            for thread, ns in self._threads.most_common(_MOST_STORED)
        ]
        if programs:
            starts = self._sampling.starts_in(self._age_s) if self._sampling else None
            counts = self._accounting.io_calls or None, starts
            writer.set_fact(WORKERS, Workers(programs, threads, self._estimated_ns / 1e9, *counts))

    def _divide_unseen(self) -> None:
        is_full = self._lately.total() >= _FULL_POOL
        pool = self._lately if is_full else self._lately + self._of_ended
        if self._unseen_ns > 0 and (samples := pool.total()):
            programs = {pid: names[0] for (pid, _), names in self._names.items()}
            for (thread, name), count in pool.items():
                program = programs.get(thread[0], "")
                program = program if program.startswith(name) else storable(name)
                names = self._names.setdefault(thread, (program, storable(name), 0))
                self._add(thread, names[0], self._unseen_ns * count // samples)
            self._estimated_ns, self._unseen_ns = self._estimated_ns + self._unseen_ns, 0

    def _add(self, thread: Thread, program: str, run_ns: int) -> None:
        self._threads[thread] += run_ns
        self._programs[program] += run_ns

    def _program(self, thread: Thread, run_ns: int) -> str:
        """Names change at exec and by choice, so they are read anew as the time doubles."""
        total_ns, known = self._threads[thread] + run_ns, self._names.get(thread)
        if known is None or total_ns > 2 * known[2]:
            own, program = storable(processes.name(*thread)), storable(_program_name(thread[0]))
            if known and known[0].startswith(program):  # an ended process has no arguments
                program = known[0]
            program = program or "[unknown]"
            known = self._names[thread] = program, own or program, total_ns
        return known[0]


def _program_name(pid: int) -> str:
    """An interpreter's is followed by its script's."""
    name = processes.name(pid)
    if re.fullmatch(_INTERPRETER, name):
        words = [word for word in processes.command_line(pid)[1:3] if word not in ("-u", "-m")]
        if words and not words[0].startswith("-"):
            return f"{name} {words[0].rpartition('/')[2]}"
    return name


def open_source(job: Subject) -> Source | None:
    accounting = job.recording.find(TreeAccounting)
    if not isinstance(job, ProcessSubject) or accounting is None:
        return None
    return WorkerSource(accounting, job.recording.find(SampleSource))
