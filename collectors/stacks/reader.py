"""A thread's whole stack: its Python frames, if it has any, and the native ones inside them."""

from functools import partial
from typing import NamedTuple

from counterd.collectors import processes
from counterd.collectors.python.interpreter import Interpreter, PythonFrame, find_interpreter
from counterd.collectors.samples.maps import GENERATED, Mapping, library_name, mapping_at
from counterd.collectors.samples.modules import Modules, place_of
from counterd.collectors.samples.timer import Sample
from counterd.collectors.stacks.registers import LAYOUT
from counterd.collectors.stacks.unwind import Memory, NativeFrame, Registers, Unwinder, Walk

_MOST_PROCESSES, _BLOCKED_BYTES = 1000, 1 << 15

Frame = NativeFrame | PythonFrame | None  # None stands for frames that are not known


class Stack(NamedTuple):
    program: str
    frames: tuple[Frame, ...]  # outermost first


class _Process:
    __slots__ = ("compiles", "interpreter", "is_searched", "name")

    def __init__(self, name: str | None) -> None:
        self.name = name
        self.interpreter: Interpreter | None = None
        self.is_searched = self.compiles = False


class StackReader:
    """`code` is always the process's executable mappings."""

    def __init__(self, modules: Modules) -> None:
        self.needs_haste = False  # it had to read the running process, which does not wait for us
        self.has_met_python = False
        self._modules = modules
        self._unwinder = LAYOUT and modules.reader.opens_files and Unwinder(modules, LAYOUT)
        self._processes: dict[int, _Process] = {}

    def renew(self, pid: int, name: str | None = None) -> None:
        """The process is new, runs another program, or has ended."""
        self._processes.pop(pid, None)
        if name:
            self._process(pid).name = name

    def fork(self, pid: int, parent: int) -> None:
        """The child may be gone before its samples are read, and has its parent's name."""
        known = self._process(parent)
        known.name = known.name or processes.name(parent) or None
        self.renew(pid, known.name)

    def forget_all(self) -> None:
        self._processes.clear()

    def has_new_code(self, pid: int) -> None:
        if process := self._processes.get(pid):
            process.is_searched = False

    def of_sample(self, sample: Sample, code: list[Mapping]) -> Stack:
        if self._unwinder and LAYOUT and (copied := sample.registers_and_stack()):
            registers: Registers = [copied[0][at] for at in LAYOUT.from_sample]
            return self._stack(sample.pid, sample.tid, code, registers, copied[1], is_running=True)
        mapping = mapping_at(code, sample.ip)
        leaf = mapping and (self._modules.of(sample.pid, mapping), place_of(sample.ip, mapping))
        return Stack(self._name(sample.pid), (None, leaf) if leaf else (None,))

    def of_blocked(
        self, pid: int, tid: int, code: list[Mapping], sp: int, pc: int, *, with_native: bool
    ) -> Stack:
        """The kernel tells only these two registers. Python's frames need neither."""
        if not (self._unwinder and LAYOUT) or (not with_native and self._interpreter(pid, code)):
            return self.of_running(pid, tid, code)
        registers: Registers = [None] * len(LAYOUT.from_sample)
        registers[LAYOUT.sp], registers[LAYOUT.pc] = sp, pc
        copy = self._modules.reader.memory(pid, sp, _BLOCKED_BYTES)
        return self._stack(pid, tid, code, registers, copy, is_running=False)

    def is_python(self, pid: int, code: list[Mapping]) -> bool:
        return self._interpreter(pid, code) is not None

    def of_running(self, pid: int, tid: int, code: list[Mapping]) -> Stack:
        """Without registers, only Python's frames can be read."""
        interpreter = self._interpreter(pid, code)
        frames = interpreter and interpreter.frames(tid)
        return Stack(self._name(pid), _marking_cuts(frames) if frames else (None,))

    def _stack(
        self,
        pid: int,
        tid: int,
        code: list[Mapping],
        registers: Registers,
        copy: bytes | memoryview,
        *,
        is_running: bool,
    ) -> Stack:
        assert LAYOUT and self._unwinder
        interpreter, process = self._interpreter(pid, code), self._process(pid)
        memory = Memory(registers[LAYOUT.sp] or 0, copy, partial(self._modules.reader.memory, pid))
        walk = self._unwinder.walk(
            pid,
            code,
            registers,
            memory,
            stops_at=interpreter.evaluates if interpreter else None,
            trusts_frame_pointers=process.compiles and not interpreter,
        )
        self.needs_haste |= is_running and (memory.has_read_on or interpreter is not None)
        outer = _python_frames(interpreter, tid, walk) if interpreter else ()
        cut = () if walk.is_complete else (None,)
        return Stack(self._name(pid), (*outer, *cut, *reversed(walk.frames)))

    def _process(self, pid: int) -> _Process:
        if (process := self._processes.get(pid)) is None:
            if len(self._processes) >= _MOST_PROCESSES:
                del self._processes[next(iter(self._processes))]
            process = self._processes[pid] = _Process(None)
        return process

    def _name(self, pid: int) -> str:
        process = self._process(pid)
        if process.name is None:
            process.name = processes.name(pid) or "[unknown]"
        return process.name

    def _interpreter(self, pid: int, code: list[Mapping]) -> Interpreter | None:
        process = self._process(pid)
        if not (process.is_searched or process.interpreter) and self._modules.reader.opens_files:
            process.is_searched, process.interpreter = True, find_interpreter(pid, code)
            process.compiles = any(not m.is_file and library_name(m) == GENERATED for m in code)
            self.has_met_python |= process.interpreter is not None
        return process.interpreter


def _python_frames(interpreter: Interpreter, tid: int, walk: Walk) -> tuple[Frame, ...]:
    is_in_python = walk.registers is not None
    if walk.is_complete and not is_in_python:
        return ()
    frames = interpreter.frames(tid, walk.registers or (), walk.slots)
    return _marking_cuts(frames) if frames else (None,) if is_in_python else ()


def _marking_cuts(frames: list[PythonFrame]) -> tuple[Frame, ...]:
    return tuple(frames) if frames[0].file else (None, *frames[1:])
