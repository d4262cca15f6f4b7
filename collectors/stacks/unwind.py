"""From registers and a copy of the stack to the chain of calls. No frame pointers are needed."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from counterd.collectors.samples.maps import Mapping, mapping_at
from counterd.collectors.samples.modules import Module, Modules, place_of
from counterd.collectors.stacks.dwarf import Unknown, evaluate
from counterd.collectors.stacks.ownership import is_installed_by_name
from counterd.collectors.stacks.registers import X86, Layout
from counterd.collectors.stacks.tables import Computed, Rule, UnwindTable

_MOST_FRAMES, _MOST_RULES, _MOST_TABLES = 256, 6000, 128
_ADDRESS_BITS = (1 << 48) - 1  # Arm keeps a signature above them
_WINDOW_BYTES, _SAVED_REGISTERS_BYTES, _PROLOGUE_BYTES = 1 << 15, 256, 256
_CALL, _CALL_BYTES = 0xE8, 5  # x86's direct call

# A module and an offset. For a caller that is its call's last byte, so that the line is the call's.
NativeFrame = tuple[Module, int]
Registers = list[int | None]


class Walk(NamedTuple):
    frames: list[NativeFrame]  # innermost first
    is_complete: bool
    # Of the frame at which it was told to stop.
    registers: Sequence[int] | None = None
    slots: Sequence[int] = ()


class Memory:
    """A window on a thread's stack: first the copy, and beyond it whatever `read_on` gives now."""

    def __init__(
        self, bottom: int, copy: bytes | memoryview, read_on: Callable[[int, int], bytes]
    ) -> None:
        self.lowest, self.has_read_on, self._read_on = bottom, False, read_on
        self._show(bottom, copy)

    def word(self, address: int) -> int:
        if not 0 <= (index := address - self.bottom >> 3) < len(self.words):
            self.has_read_on = True
            start = max(address - _SAVED_REGISTERS_BYTES, self.lowest)
            self._show(start, self._read_on(start, _WINDOW_BYTES))
            if not 0 <= (index := address - start >> 3) < len(self.words):
                raise Unknown
        return self.words[index]

    def still_holds(self, address: int, value: int) -> bool:
        return self._read_on(address, 8) == value.to_bytes(8, "little")

    def _show(self, bottom: int, data: bytes | memoryview) -> None:
        self.bottom, self.words = bottom, memoryview(data)[: len(data) & ~7].cast("Q")


class _Step(NamedTuple):
    """A rule, with its commonest form made ready: nothing but whole words below the frame's top."""

    rule: Rule
    words: tuple[tuple[int, int], ...] | None  # registers, and their distances in words
    deepest: int
    return_offset: int
    frame: NativeFrame | None = None  # to be stored in place of the exact one


class Unwinder:
    def __init__(self, modules: Modules, layout: Layout) -> None:
        self._modules, self._layout = modules, layout
        self._tables: dict[Module, UnwindTable] = {}
        self._steps: dict[NativeFrame, _Step | None] = {}
        saved = (layout.frame_pointer, -16), (layout.return_address, -8)
        self._by_frame_pointer = self._prepared(
            Rule(layout.frame_pointer, 16, None, saved, is_inferred=True)
        )

    def walk(
        self,
        pid: int,
        code: list[Mapping],
        registers: Registers,
        memory: Memory,
        *,
        stops_at: Callable[[int], bool] | None = None,
        trusts_frame_pointers: bool = False,
    ) -> Walk:
        """Frames that rest on a later reading or an inferred rule count only if the end is reached.

        `trusts_frame_pointers` is for a compiler at run time, whose code has no tables.
        """
        pc, sp, _, returns = self._layout[1:5]
        frames, steps = list[NativeFrame](), self._steps
        address, start, end, shift = registers[pc] or 0, 0, 0, 0
        certain, anchor = _MOST_FRAMES, (0, 0)
        try:
            for depth in range(1, _MOST_FRAMES):
                if not start <= address < end:
                    if (mapping := mapping_at(code, address)) is None:
                        raise Unknown
                    start, end, module = mapping.start, mapping.end, self._modules.of(pid, mapping)
                    shift = place_of(address, mapping) - address
                frames.append(frame := (module, address + shift))
                step = steps.get(frame) or self._new_step(pid, code, address, frame)
                if step and step.frame:
                    frames[-1] = step.frame
                if stops_at and stops_at(address):
                    return self._stop(frames, registers, memory, step and step.rule)
                if trusts_frame_pointers and (step is None or step.rule.is_inferred):
                    step = self._by_frame_pointer
                if step is None:
                    raise Unknown
                rule, saved, deepest, return_offset, _ = step
                if rule.is_inferred:
                    certain = min(certain, depth)
                had_read_on, top = memory.has_read_on, _frame_top(rule, registers, memory)
                words, index = memory.words, top - memory.bottom >> 3
                if saved and deepest <= index <= len(words) and top > (registers[sp] or 0):
                    for register, distance in saved:
                        registers[register] = words[index - distance]
                else:
                    self._restore(rule, top, registers, memory, is_first=depth == 1)
                registers[sp] = top
                if not (caller := (registers[returns] or 0) & _ADDRESS_BITS):
                    return Walk(frames, is_complete=True)
                if memory.has_read_on and not had_read_on:
                    certain = min(certain, depth)
                    callee = None if rule.function is None else rule.function - shift
                    if not (memory.still_holds(*anchor) or self._calls(pid, caller, callee)):
                        raise Unknown
                anchor = (top + return_offset, registers[returns] or 0) if saved else anchor
                address = caller if rule.is_signal_frame else caller - 1
        except Unknown:
            pass
        return Walk(frames[:certain], is_complete=False)

    def _restore(
        self, rule: Rule, top: int, registers: Registers, memory: Memory, *, is_first: bool
    ) -> None:
        """Make the registers the caller's. The outermost frame's return address becomes 0."""
        returns, before = self._layout.return_address, registers[:]
        below = registers[self._layout.sp] or 0
        is_stuck = top < below or (top == below and not is_first)
        if is_stuck and not rule.is_signal_frame and (returns, None) not in rule.saved:
            raise Unknown
        for register, location in rule.saved:
            if register >= len(registers):  # a vector register
                continue
            if isinstance(location, int):
                if top + location >= memory.lowest:  # or else it has been popped already
                    registers[register] = memory.word(top + location)
            elif isinstance(location, Computed):
                value = evaluate(location.expression, before, memory.word, top)
                registers[register] = memory.word(value) if location.is_address else value
            else:
                registers[register] = 0 if register == returns else None
        if registers[returns] is None:
            raise Unknown

    def _prepared(self, rule: Rule) -> _Step:
        saved = {n: at for n, at in rule.saved if n <= self._layout.pc}
        words = {n: -at // 8 for n, at in saved.items() if isinstance(at, int) and at < 0 == at % 8}
        if len(words) < len(saved) or self._layout.return_address not in words:
            return _Step(rule, None, 0, 0)
        return_offset = -8 * words[self._layout.return_address]
        return _Step(rule, tuple(words.items()), max(words.values()), return_offset)

    def _stop(
        self, frames: list[NativeFrame], registers: Registers, memory: Memory, rule: Rule | None
    ) -> Walk:
        live = range(len(registers)) if len(frames) == 1 else self._layout.kept_across_calls
        first = (registers[self._layout.sp] or 0) - memory.bottom >> 3
        try:
            stop = _frame_top(rule, registers, memory) - memory.bottom >> 3 if rule else first
        except Unknown:
            stop = first
        values = [(value or 0) if number in live else 0 for number, value in enumerate(registers)]
        return Walk(frames, True, values, memory.words[first:stop].tolist() if first >= 0 else ())

    def _calls(self, pid: int, returns_to: int, callee: int | None) -> bool:
        code = self._modules.reader.memory(pid, returns_to - _CALL_BYTES, _CALL_BYTES)
        distance = int.from_bytes(code[1:], "little", signed=True)
        return code[:1] == bytes([_CALL]) and returns_to + distance == callee

    def _new_step(
        self, pid: int, code: list[Mapping], address: int, frame: NativeFrame
    ) -> _Step | None:
        module, place = frame
        if frame in self._steps or module.pid or (mapping := mapping_at(code, address)) is None:
            return None
        if (read := self._modules.file_reader(pid, mapping)) is None:
            return None
        if len(self._steps) >= _MOST_RULES or len(self._tables) >= _MOST_TABLES:
            self._steps.clear()
            self._tables.clear()
        if module not in self._tables:
            if not read(0, 1):  # the vdso of a process that has ended
                return None
            self._tables[module] = UnwindTable(read)
        rule = self._tables[module].rule(place, read)
        if (
            rule is None
            and self._layout is X86
            and (found := self._modules.function(module, place, read))
        ):
            rule = _from_prologue(read(found.offset, min(place - found.offset, _PROLOGUE_BYTES)))
        step = rule and self._prepared(rule)
        if step and step.rule.function and is_installed_by_name(module.path):
            # It will get no lines, so one frame serves for the whole function.
            step = step._replace(frame=(module, step.rule.function))
        self._steps[frame] = step
        return step


@lru_cache(maxsize=256)
def _from_prologue(code: bytes) -> Rule | None:
    from counterd.collectors.stacks.prologue import rule_after  # few jobs need it

    return rule_after(code)


def _frame_top(rule: Rule, registers: Registers, memory: Memory) -> int:
    if rule.expression is not None:
        return evaluate(rule.expression, registers, memory.word)
    if rule.base >= len(registers) or (base := registers[rule.base]) is None:
        raise Unknown
    return base + rule.offset
