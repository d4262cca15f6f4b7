"""Software-clock sampling events and their ring buffers. They need no PMU."""

import fcntl
import mmap
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from operator import attrgetter
from typing import NamedTuple

from counterd.collectors import perf_event
from counterd.collectors.perf_event import Attr, Target
from counterd.collectors.samples.maps import Mapping

_CPU_CLOCK = 0
_SAMPLE_ID_ALL = 1 << 18
_IP_TID_TIME, _REGS_AND_STACK = 0b111, 0b11 << 12
_RECORD_MMAP, _RECORD_LOST, _RECORD_COMM, _RECORD_EXIT, _RECORD_FORK, _RECORD_SAMPLE = (
    1,
    2,
    3,
    4,
    7,
    9,
)
_MISC_COMM_EXEC = 1 << 13
_ABI_64 = 2
_DATA_HEAD, _DATA_TAIL = 1024 // 8, 1032 // 8

# asm/perf_regs.h on x86-64: everything but flags and segments.
REGISTERS = (
    "RAX",
    "RBX",
    "RCX",
    "RDX",
    "RSI",
    "RDI",
    "RBP",
    "RSP",
    "RIP",
    *(f"R{n}" for n in range(8, 16)),
)
_MACHINE = os.uname().machine
_REGISTER_MASK = {"x86_64": 0xFF01FF, "aarch64": (1 << 33) - 1}.get(_MACHINE, 0)
_STACK_WORDS = 6
_MOST_STACK_BYTES, _SAMPLES_IN_A_RING = 1 << 15, 4

_HEADER = struct.Struct("=IHH")
_SAMPLE = struct.Struct("=8xQIIQ")
_REGISTERS = struct.Struct(f"=32xQ{_REGISTER_MASK.bit_count()}Q8x")
_TOP = struct.Struct(f"={_STACK_WORDS}Q")
_BESIDE_THE_STACK = 512  # bytes of a sample, at most
_MMAP = struct.Struct("=8xI4xQQQ")
_TASK = struct.Struct("=8xIII")
_EXIT_BYTES = 48
_WORD = struct.Struct("=Q")


class Sample(NamedTuple):
    time_ns: int
    pid: int
    tid: int
    ip: int
    raw: bytes

    def state(self) -> tuple[Sequence[int], Sequence[int]] | None:
        """The registers and the top of the stack, on x86-64. They must never be stored."""
        if _MACHINE != "x86_64" or len(self.raw) < _REGISTERS.size + _TOP.size:
            return None
        abi, *registers = _REGISTERS.unpack_from(self.raw)
        return (registers, _TOP.unpack_from(self.raw, _REGISTERS.size)) if abi == _ABI_64 else None

    def registers_and_stack(self) -> tuple[Sequence[int], memoryview] | None:
        """All of the stack that was copied. Neither must ever be stored."""
        if not _REGISTER_MASK or len(self.raw) < _REGISTERS.size:
            return None
        abi, *registers = _REGISTERS.unpack_from(self.raw)
        stack = memoryview(self.raw)[_REGISTERS.size :]
        return (registers, stack) if abi == _ABI_64 else None


class Mapped(NamedTuple):
    time_ns: int
    pid: int
    mapping: Mapping


class Forked(NamedTuple):
    time_ns: int
    pid: int
    parent: int


class Unmapped(NamedTuple):
    """The process has ended, or runs another program."""

    time_ns: int
    pid: int
    program: str | None = None


Record = Sample | Mapped | Forked | Unmapped


class Timer:
    """Samples each target at the sum of `rates` per second of its CPU time.

    A thread on one CPU passes its timer on to later threads and children. A thread on no
    particular CPU cannot: the kernel gives an inherited event a ring only on one.

    The period of inherited events cannot be changed, so there is one event for each rate. They are
    switched off, not closed: closing some makes the kernel switch the others at every context
    switch, where it could swap two threads' identical sets. `spare_rate` is off at first.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        rates: Sequence[float],
        ring_bytes: int = mmap.PAGESIZE,
        *,
        on_exec: bool = False,
        follows_maps: bool = True,
        copies_stacks: bool = False,
        spare_rate: float | None = None,
    ) -> None:
        self.lost = self.forks = 0
        self.is_inherited = any(target.cpu >= 0 for target in targets)
        self._rates = sorted(rates) + ([spare_rate] if spare_rate else [])
        self._in_use = len(rates)
        self._rings: dict[tuple[int, int], tuple[int, mmap.mmap]] = {}
        self._tiers: list[list[int]] = []
        self._ring_bytes = max(mmap.PAGESIZE, ring_bytes)
        roomy = min(self._ring_bytes // _SAMPLES_IN_A_RING, _MOST_STACK_BYTES + _BESIDE_THE_STACK)
        self._stack_bytes = roomy - _BESIDE_THE_STACK if copies_stacks else _TOP.size
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for rate in self._rates:
                is_follower = follows_maps and not self._tiers
                attr = _attr(rate, self._stack_bytes, on_exec=on_exec, follows_maps=is_follower)
                if len(self._tiers) == len(rates):
                    attr = attr._replace(
                        flags=attr.flags & ~perf_event.ENABLE_ON_EXEC | perf_event.DISABLED
                    )
                self._tiers.append([])
                for target in targets:
                    self._open(attr, target)
            on_failure.pop_all()
        # With `copies_stacks`, each becomes readable at every sample in its ring.
        self.descriptors = [fd for fd, _ in self._rings.values()]

    @property
    def tiers(self) -> int:
        return len(self._rates)

    @property
    def hertz(self) -> float:
        return sum(self._rates[: self._in_use])

    @property
    def seconds_to_fill(self) -> float:
        return self._ring_bytes / ((_REGISTERS.size + self._stack_bytes) * self.hertz)

    def drain(self) -> list[Record]:
        """What happened since the last call, in order."""
        records = [r for _, ring in self._rings.values() for r in self._parse(self._take(ring))]
        records.sort(key=attrgetter("time_ns"))
        return records

    def saw_end_of(self, pid: int) -> bool:
        """Lately, drained or not. It changes nothing, so any thread may ask."""
        start = _HEADER.pack(_RECORD_EXIT, 0, _EXIT_BYTES) + struct.pack("=I", pid)
        with suppress(ValueError):  # it was closed meanwhile
            return any(ring.find(start, mmap.PAGESIZE) > 0 for _, ring in [*self._rings.values()])
        return False

    def use_slowest(self, count: int) -> None:
        """Switch that many of the rates on, and the others off."""
        count = min(count, self.tiers)
        request = perf_event.IOC_ENABLE if count > self._in_use else perf_event.IOC_DISABLE
        for tier in self._tiers[min(count, self._in_use) : max(count, self._in_use)]:
            for fd in tier:
                fcntl.ioctl(fd, request)
        self._in_use = count

    def close(self) -> None:
        while self._rings:
            self._rings.popitem()[1][1].close()
        while self._tiers:
            for fd in self._tiers.pop():
                os.close(fd)

    def _open(self, attr: Attr, target: Target) -> None:
        if target.pid > 0 and target.cpu >= 0:
            attr = attr._replace(flags=attr.flags | perf_event.INHERIT)
        try:
            fd = perf_event.open_event(attr, target)
        except ProcessLookupError:
            return
        self._tiers[-1].append(fd)
        place = (target.pid, -1) if target.cpu < 0 else (-1, target.cpu)
        if place in self._rings:
            fcntl.ioctl(fd, perf_event.IOC_SET_OUTPUT, self._rings[place][0])
        else:
            self._rings[place] = fd, mmap.mmap(fd, mmap.PAGESIZE + self._ring_bytes)

    def _take(self, ring: mmap.mmap) -> Iterator[bytes]:
        """Each new record. A sample loses the unused room for its stack, which is most of it."""
        # struct.pack_into would clear the tail before writing it, under the kernel's eyes.
        with memoryview(ring) as view, view.cast("Q") as words:
            head, tail, room = words[_DATA_HEAD], words[_DATA_TAIL], self._ring_bytes
            while tail < head:
                start = mmap.PAGESIZE + tail % room
                kind, _, size = _HEADER.unpack_from(ring, start)
                tail += size
                if kind == _RECORD_SAMPLE and size > _REGISTERS.size + _TOP.size + _WORD.size:
                    copied = words[(mmap.PAGESIZE + (tail - _WORD.size) % room) // _WORD.size]
                    size = _REGISTERS.size + max(copied, _TOP.size)
                raw = ring[start : start + size]
                yield raw + ring[mmap.PAGESIZE : mmap.PAGESIZE + size - len(raw)]
            words[_DATA_TAIL] = head

    def _parse(self, records: Iterator[bytes]) -> Iterator[Record]:
        for raw in records:
            kind, misc, size = _HEADER.unpack_from(raw)
            if kind == _RECORD_SAMPLE:
                ip, pid, tid, time_ns = _SAMPLE.unpack_from(raw)
                yield Sample(time_ns, pid, tid, ip, raw)
                continue
            (time_ns,) = _WORD.unpack_from(raw, size - _WORD.size)
            pid, parent, tid = _TASK.unpack_from(raw)
            if kind == _RECORD_MMAP:
                pid, start, length, offset = _MMAP.unpack_from(raw)
                path = os.fsdecode(raw[_MMAP.size : raw.index(0, _MMAP.size)])
                yield Mapped(time_ns, pid, Mapping(start, start + length, offset, path))
            elif kind == _RECORD_FORK:
                self.forks += 1  # a new thread copies the events too
                if pid != parent:
                    yield Forked(time_ns, pid, parent)
            elif kind == _RECORD_EXIT and pid == tid:
                yield Unmapped(time_ns, pid)
            elif kind == _RECORD_COMM and misc & _MISC_COMM_EXEC:
                yield Unmapped(time_ns, pid, os.fsdecode(raw[16 : raw.index(0, 16)]))
            elif kind == _RECORD_LOST:
                self.lost += _WORD.unpack_from(raw, 16)[0]


def _attr(rate: float, stack_bytes: int, *, on_exec: bool, follows_maps: bool) -> Attr:
    flags = perf_event.EXCLUDE_KERNEL | perf_event.EXCLUDE_HV | _SAMPLE_ID_ALL
    if on_exec:
        flags |= perf_event.DISABLED | perf_event.ENABLE_ON_EXEC
    if follows_maps:
        flags |= perf_event.MMAP | perf_event.COMM | perf_event.TASK
    attr = Attr(perf_event.TYPE_SOFTWARE, _CPU_CLOCK, round(1e9 / rate), _IP_TID_TIME, flags=flags)
    if not _REGISTER_MASK:
        return attr
    return attr._replace(
        sample_type=_IP_TID_TIME | _REGS_AND_STACK,
        sample_regs_user=_REGISTER_MASK,
        sample_stack_user=stack_bytes,
        wakeup_events=int(stack_bytes > _TOP.size),
    )
