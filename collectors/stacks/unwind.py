"""From registers and a copy of the stack to the chain of calls. No frame pointers are needed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from counterd.collectors.samples.maps import Mapping, mapping_at
from counterd.collectors.samples.modules import Module, Modules, place_of
from counterd.collectors.stacks.dwarf import Unknown, evaluate
from counterd.collectors.stacks.registers import Layout
from counterd.collectors.stacks.tables import Computed, Rule, UnwindTable

_MOST_FRAMES, _MOST_RULES, _MOST_TABLES = 256, 20_000, 128
_ADDRESS_BITS = (1 << 48) - 1  # Arm keeps a signature above them
_CHUNK_BYTES = 1 << 14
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
    """A thread's stack: the copy, and beyond that whatever `read_on` gives now."""

    def __init__(
        self, bottom: int, copy: bytes | memoryview, read_on: Callable[[int, int], bytes] | None
    ) -> None:
        self.bottom, self.words = bottom, memoryview(copy)[: len(copy) & ~7].cast("Q")
        self.has_read_on = False
        self._read_on, self._chunk_at, self._chunk = read_on, 0, b""

    def word(self, address: int) -> int:
        if 0 <= (index := address - self.bottom >> 3) < len(self.words):
            return self.words[index]
        self.has_read_on = True
        return self.live_word(address)

    def live_word(self, address: int) -> int:
        if self._read_on and not 0 <= address - self._chunk_at <= len(self._chunk) - 8:
            self._chunk_at, self._chunk = address, self._read_on(address, _CHUNK_BYTES)
        if len(word := self._chunk[address - self._chunk_at :][:8]) < 8:
            raise Unknown
        return int.from_bytes(word, "little")


class Unwinder:
    def __init__(self, modules: Modules, layout: Layout) -> None:
        self._modules, self._layout = modules, layout
        self._tables: dict[Module, UnwindTable] = {}
        self._rules: dict[NativeFrame, Rule | None] = {}
        saved = (layout.frame_pointer, -16), (layout.return_address, -8)
        self._by_frame_pointer = Rule(layout.frame_pointer, 16, None, saved)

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
        """Frames that rest on a later reading or a frame pointer count only if the end is reached.

        `trusts_frame_pointers` is for a compiler at run time, whose code has no tables.
        """
        layout, frames = self._layout, list[NativeFrame]()
        address, mapping, module = registers[layout.pc] or 0, Mapping(0, 0, 0, ""), Module("")
        shift, certain, anchor = 0, _MOST_FRAMES, None
        try:
            while len(frames) < _MOST_FRAMES:
                if not mapping.start <= address < mapping.end:
                    if (found := mapping_at(code, address)) is None:
                        raise Unknown
                    mapping, module = found, self._modules.of(pid, found)
                    shift = place_of(address, mapping) - address
                frames.append(frame := (module, address + shift))
                rule = self._rules.get(frame) or self._new_rule(pid, mapping, frame)
                if stops_at and stops_at(address):
                    return self._stop(frames, registers, memory, rule)
                if rule is None and trusts_frame_pointers:
                    rule, certain = self._by_frame_pointer, min(certain, len(frames))
                if rule is None:
                    raise Unknown
                had_read_on = memory.has_read_on
                slot = self._step(rule, registers, memory, is_first=len(frames) == 1)
                if not (caller := (registers[layout.return_address] or 0) & _ADDRESS_BITS):
                    return Walk(frames, is_complete=True)
                if memory.has_read_on and not had_read_on:
                    certain = min(certain, len(frames))
                    is_still_there = anchor and memory.live_word(anchor[0]) == anchor[1]
                    callee = None if rule.function is None else rule.function - shift
                    if not (is_still_there or self._calls(pid, caller, callee)):
                        raise Unknown
                anchor = slot and (slot, registers[layout.return_address])
                address = caller if rule.is_signal_frame else caller - 1
        except Unknown:
            pass
        return Walk(frames[:certain], is_complete=False)

    def _step(
        self, rule: Rule, registers: Registers, memory: Memory, *, is_first: bool
    ) -> int | None:
        """Make the registers the caller's. Returns where the return address was kept.

        That address is 0 for the outermost frame.
        """
        layout, slot = self._layout, None
        top, below = _frame_top(rule, registers, memory), registers[layout.sp] or 0
        if top < below and not rule.is_signal_frame:
            raise Unknown
        before = registers[:]
        for register, location in rule.saved:
            if register >= len(registers):  # a vector register
                continue
            if isinstance(location, int):
                # Below the stack pointer, the function has popped it already.
                if (at := top + location) >= memory.bottom:
                    registers[register] = memory.word(at)
                if register == layout.return_address:
                    slot = at
            elif isinstance(location, Computed):
                value = evaluate(location.expression, before, memory.word, top)
                registers[register] = memory.word(value) if location.is_address else value
            else:
                registers[register] = None
        caller = registers[layout.return_address]
        if (layout.return_address, None) in rule.saved:
            registers[layout.return_address] = 0
        elif caller is None or (top == below and slot is None and not is_first):
            raise Unknown
        registers[layout.sp] = top
        return slot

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
        return Walk(frames, True, values, memory.words[first:stop].tolist())

    def _calls(self, pid: int, returns_to: int, callee: int | None) -> bool:
        code = self._modules.reader.memory(pid, returns_to - _CALL_BYTES, _CALL_BYTES)
        distance = int.from_bytes(code[1:], "little", signed=True)
        return code[:1] == bytes([_CALL]) and returns_to + distance == callee

    def _new_rule(self, pid: int, mapping: Mapping, frame: NativeFrame) -> Rule | None:
        module, place = frame
        if frame in self._rules or module.pid:
            return None
        if (read := self._modules.file_reader(pid, mapping)) is None:
            return None
        if len(self._rules) >= _MOST_RULES or len(self._tables) >= _MOST_TABLES:
            self._rules.clear()
            self._tables.clear()
        if module not in self._tables:
            if not read(0, 1):  # the vdso of a process that has ended
                return None
            self._tables[module] = UnwindTable(read)
        rule = self._rules[frame] = self._tables[module].rule(place, read)
        return rule


def _frame_top(rule: Rule, registers: Registers, memory: Memory) -> int:
    if rule.expression is not None:
        return evaluate(rule.expression, registers, memory.word)
    if rule.base >= len(registers) or (base := registers[rule.base]) is None:
        raise Unknown
    return base + rule.offset
