"""From a thread's id to its PyThreadState."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from counterd.collectors import processes, remote_memory
from counterd.collectors.python.layouts import Layout
from counterd.collectors.remote_memory import Snapshot

# In glibc's struct pthread. Before 3.11 only that has the id, and a fork keeps it right.
_TID_IN_PTHREAD = 720 if os.uname().machine == "x86_64" else 208
# Of the data stack, on which frames lie in a row since 3.11: some 50 callers, and calls to come.
_CALLERS_BYTES, _CALLEES_BYTES = 6144, 2048
_AROUND_CFRAME_BYTES = 2048
_MOST_INTERPRETERS, _MOST_THREADS = 64, 4096


class Running(NamedTuple):
    frame: int  # the address of the innermost
    memory: Snapshot


class ThreadStates:
    def __init__(self, pid: int, layout: Layout, runtime: int) -> None:
        self._pid, self._layout, self._runtime = pid, layout, runtime
        self._inner_tids: dict[int, int] = {}
        self._states: dict[int, list[tuple[int, int]]] = {}  # address and pthread_t, by inner id
        # Threads that had no state, for as long as the lists of states begin as they did then.
        self._without_state: set[int] = set()
        self._newest: list[tuple[int, int]] = []
        self.brief_frame = 0  # a generator's that yields too soon for a read of its own

    def running(self, tid: int) -> Running | tuple[()] | None:
        """Empty for a thread that is in no Python frame; None if the memory cannot be read."""
        if tid not in self._inner_tids:
            if len(self._inner_tids) > _MOST_THREADS:
                self._inner_tids.clear()
            self._inner_tids[tid] = _inner_tid(self._pid, tid)
        if found := self._running(tid):
            return found
        if (newest := self._newest_states()) is None:
            return None
        if newest != self._newest or len(self._without_state) > _MOST_THREADS:
            self._newest, self._without_state = newest, set()
        if tid in self._without_state:
            return ()
        all_have_begun = self._list_states()
        if all_have_begun and self._inner_tids[tid] not in self._states:
            self._without_state.add(tid)
        return self._running(tid)

    def _running(self, tid: int) -> Running | tuple[()]:
        for address, pthread in self._states.get(self._inner_tids.get(tid, 0), ()):
            state = self._state(address)
            if state and state[2] == pthread and (found := self._snapshot(address, state)).frame:
                return found
        return ()

    def _snapshot(self, address: int, state: tuple[int, ...]) -> Running:
        """The next call overwrites a frame, so we copy frames together with the pointer to them."""
        layout = self._layout
        pointer_at, in_cframe = address + layout.thread.offsets[1], layout.frame_in_cframe
        spans = [(pointer_at, 8)]
        if in_cframe is not None:
            spans.append((state[1] - _AROUND_CFRAME_BYTES, 2 * _AROUND_CFRAME_BYTES))
        chunk, top = state[4:] or (0, 0)
        if chunk < top:
            start = max(chunk, top - _CALLERS_BYTES)
            spans.append((start, top + _CALLEES_BYTES - start))
        if self.brief_frame:
            spans.append((self.brief_frame, layout.frame.size))
        memory = Snapshot(self._pid, spans)
        found = memory.pointer(pointer_at)
        return Running(found if in_cframe is None else memory.pointer(found + in_cframe), memory)

    def _state(self, address: int) -> tuple[int, ...]:
        fields = self._layout.thread
        data = remote_memory.read(self._pid, address, fields.size)
        return fields.unpack(data) if len(data) == fields.size else ()

    def _is_in_a_frame(self, state: tuple[int, ...]) -> bool:
        offset = self._layout.frame_in_cframe
        return bool(
            state[1] if offset is None else remote_memory.pointer(self._pid, state[1] + offset)
        )

    def _newest_states(self) -> list[tuple[int, int]] | None:
        """The address and pthread_t of each interpreter's first state, where new ones go."""
        pid, layout = self._pid, self._layout
        first = remote_memory.read(pid, self._runtime + layout.first_interpreter, 8)
        if not first:
            return None
        interpreter, found = int.from_bytes(first, "little"), []
        for _ in range(_MOST_INTERPRETERS):
            if not interpreter:
                break
            address = remote_memory.pointer(pid, interpreter + layout.first_thread)
            if state := self._state(address):
                found.append((address, state[2]))
            interpreter = remote_memory.pointer(pid, interpreter + layout.next_interpreter)
        return found

    def _list_states(self) -> bool:
        """Whether all are in a frame. Until then, a state may bear its creator's id, or none."""
        self._states, all_have_begun = {}, True
        for address, state in self._all_states():
            pthread = state[2]
            in_pthread = remote_memory.read(self._pid, pthread + _TID_IN_PTHREAD, 4)
            for tid in {int.from_bytes(in_pthread, "little"), *state[3:4]} - {0}:
                self._states.setdefault(tid, []).append((address, pthread))
            all_have_begun = all_have_begun and self._is_in_a_frame(state)
        return all_have_begun

    def _all_states(self) -> Iterator[tuple[int, tuple[int, ...]]]:
        seen = {0}
        for address, _ in self._newest:
            while address not in seen and len(seen) <= _MOST_THREADS:
                seen.add(address)
                if state := self._state(address):
                    yield address, state
                    address = state[0]


def _inner_tid(pid: int, tid: int) -> int:
    """The id by which a thread knows itself, which differs in a pid namespace."""
    status = processes.read(f"/proc/{pid}/task/{tid}/status")
    ids = status.partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
    return int(ids[-1]) if ids else tid
