"""What looks at a job have seen, as rows."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from counterd.collectors import processes
from counterd.collectors.python.clock_lines import only_reads_cpu_clock
from counterd.collectors.python.codes import PythonFrame
from counterd.collectors.stacks.looks import Sleeper
from counterd.collectors.stacks.reader import Stack
from counterd.recording.stacks import StackLog
from counterd.store.stacks import StackSampleRow, WaitRow
from counterd.store.writer import JobWriter, storable

if TYPE_CHECKING:
    from counterd.collectors.waits import Wait

# Beyond so many, a new file counts under its folder; and beyond twice as many, under its kind.
_MOST_TARGETS, _MOST_THREADS = 100, 1000


class LookLog:
    def __init__(
        self,
        next_number: Callable[[], int],
        *,
        counts_transfers: bool = True,
        has_timer: bool = False,
    ) -> None:
        self._counts_transfers, self._has_timer = counts_transfers, has_timer
        self._next_number, self._stacks = next_number, StackLog(next_number)
        self._counts = Counter[tuple[int, int]]()
        self._waits: dict[tuple[object, ...], WaitRow] = {}
        self._changed: dict[int, WaitRow] = {}
        self._transfers: dict[int, processes.Traffic] = {}  # by thread, at its last wait for a file

    def add(self, seen: Sleeper | Stack) -> None:
        stack, wait = (seen.stack, self._number(seen)) if isinstance(seen, Sleeper) else (seen, 0)
        leaf = stack.frames[-1] if self._has_timer and not wait else None
        if isinstance(leaf, PythonFrame) and only_reads_cpu_clock(leaf):
            stack = stack._replace(frames=(*stack.frames, None))  # it needs the samples' support
        if self._stacks.has_room():
            self._counts[self._stacks.number(stack), wait] += 1

    def write(self, tick: int, writer: JobWriter) -> None:
        self._stacks.write(writer)
        writer.append("waits", list(self._changed.values()))
        rows = [
            StackSampleRow(tick, stack, 0, wait, n) for (stack, wait), n in self._counts.items()
        ]
        writer.append("stack_samples", rows)
        self._changed.clear()
        self._counts.clear()

    def _number(self, sleeper: Sleeper) -> int:
        wait = sleeper.wait
        assert wait.kind
        key = wait.kind, self._target(wait), wait.file_system, wait.call, sleeper.is_beside
        if (row := self._waits.get(key)) is None:
            row = self._waits[key] = WaitRow(self._next_number(), *key)
            self._changed[row.wait] = row
        is_counted = self._counts_transfers and wait.kind == "file"
        if is_counted and (totals := processes.traffic(*sleeper.thread)):
            if len(self._transfers) > _MOST_THREADS:
                self._transfers.clear()
            before = self._transfers.get(sleeper.thread[1], totals)
            self._transfers[sleeper.thread[1]] = totals
            if totals.calls > before.calls:
                self._changed[row.wait] = self._waits[key] = row._replace(
                    calls=(row.calls or 0) + totals.calls - before.calls,
                    bytes=(row.bytes or 0) + totals.moved_bytes - before.moved_bytes,
                )
        return row.wait

    def _target(self, wait: "Wait") -> str | None:
        target = wait.target and storable(wait.target)
        folder = f"{target.rpartition('/')[0]}/" if target and wait.kind == "file" else None
        for each, most in ((target, _MOST_TARGETS), (folder, 2 * _MOST_TARGETS)):
            if (
                len(self._waits) < most
                or (wait.kind, each, wait.file_system, wait.call, False) in self._waits
            ):
                return each
        return None
