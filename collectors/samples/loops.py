"""How an address changes from one turn of a loop to the next.

The order of sampled addresses cannot tell, because it aliases with the sampling period. So the
address is traced backwards once round the loop, through registers and fixed memory slots alike.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

from iced_x86 import FlowControl, Instruction, OpKind, Register

from counterd.collectors.samples.instructions import (
    SLOTS,
    Operand,
    arithmetic_bits,
    kind_of,
    memory_operand,
    mnemonic,
    operation_of,
    registers_of,
)
from counterd.collectors.samples.site import Turn

_STEPPING = {"add", "sub", "inc", "dec", "lea"}
_COPYING = {"mov", "movsxd", "movsx", "movzx", "cdqe", "and", "push", "pop"}
_SCALING = {"shl", "sal", "imul", "neg", "sar", "shr", "shlx"}
_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)
_CLOBBERED_BY_CALLS = {Register.RAX, Register.RCX, Register.RDX, Register.RSI, Register.RDI}
_VECTOR_REGISTERS = set(range(Register.ZMM0, Register.ZMM31 + 1))
_SLOW_INSTRUCTIONS = 15  # a division or a call takes as long as so many others, at least
_LINE_BYTES, _JUMP_BYTES = 64, 1024
_LEAST_BYTES_PER_INSTRUCTION = 0.5  # below this, no processor outruns its memory
# A recent core, roughly: what it starts in a cycle, and the cycles until a result can be used.
_WIDTH, _ACCESSES, _FLOATS = 5, 2, 3
_LATENCIES = {"float": 3, "divide": 13, "integer": 1}
_MULTIPLY_LATENCY, _LOAD_LATENCY, _MISS_LATENCY, _SLOW_CYCLES = 3, 4, 100_000, 5
_DEEPEST_TRACE, _LONGEST_STRIDE = 60, 1 << 30


class _Irregular(Exception):
    pass


class _Effect(NamedTuple):
    reads: set[int]
    writes: set[int]
    operand: Operand | None


class Loop:
    """The instructions from a backward jump's target to that jump."""

    def __init__(self, body: Sequence[Instruction]) -> None:
        self._body = body
        self._effects = [_Effect(*registers_of(i), memory_operand(i)) for i in body]
        self._writers: dict[Hashable, list[int]] = {}
        for position, (_, writes, operand) in enumerate(self._effects):
            places: set[Hashable] = set(writes - {Register.RSP})
            if body[position].flow_control in _CALLS:
                places |= _CLOBBERED_BY_CALLS
            elif operand and operand.stores:
                places.add(operand[:4])
            for place in places:
                self._writers.setdefault(place, []).append(position)
        moving = [e.operand for e in self._effects if e.operand and not self._is_fixed(e.operand)]
        self._bytes = sum(operand.width for operand in moving)
        self._cost = len(body) + _SLOW_INSTRUCTIONS * sum(
            kind_of(i) == "divide" or i.flow_control in _CALLS for i in body
        )

    def pattern(self, address: int, registers: Sequence[int]) -> tuple[str, Turn]:
        """Of the access at `address`: irregular, strided, or light (much work per byte)."""
        position = next((n for n, i in enumerate(self._body) if i.ip == address), None)
        operand = None if position is None else self._effects[position].operand
        if position is None or operand is None:
            return "irregular", Turn()
        self._registers, self._known = registers, dict[int, tuple[float, int]]()
        try:
            step = self._trace(operand.base, position, [])[0]
            step += operand.scale * self._trace(operand.index_register, position, [])[0]
        except _Irregular:
            stride = 0 if self._crosses_rows(operand) else None
            return "irregular", Turn(stride, self._bytes, self._cycles, self._is_chained(position))
        moved = round(max(self._bytes, min(step, _LINE_BYTES)))
        turn = Turn(round(step) if 0 < step < _LONGEST_STRIDE else None, moved, self._cycles, False)
        if not step or (step >= _JUMP_BYTES and operand.width < 32):
            return "irregular", turn  # prefetchers do not follow long jumps
        is_light = moved < _LEAST_BYTES_PER_INSTRUCTION * self._cost
        return "light" if is_light else "strided", turn

    def is_waiting(self) -> bool:
        """Whether it only rereads a fixed place, so that only another thread can end it."""
        if any(mnemonic(instruction) == "pause" for instruction in self._body):
            return True
        operands = [effect.operand for effect in self._effects if effect.operand]
        if not operands or any(o.stores or not self._is_fixed(o) for o in operands):
            return False
        return all(
            self._writers[register][0] < position
            for position, effect in enumerate(self._effects)
            for register in effect.reads & self._writers.keys()
        )

    @cached_property
    def has_recurrence(self) -> bool:
        """Whether a turn needs a number from the one before, other than a sum or the like."""
        stored = {o[:4] for _, _, o in self._effects if o and o.stores and not self._is_fixed(o)}
        behind = (o for _, _, o in self._effects if o and o.loads)
        return any((*o[:3], o.displacement + o.width) in stored for o in behind) or any(
            map(self._feeds_on_itself, self._writers.keys() & _VECTOR_REGISTERS)
        )

    def _feeds_on_itself(self, register: Hashable) -> bool:
        following, operations, is_stored = {register}, set[str | None](), False
        for instruction, (reads, writes, operand) in zip(self._body, self._effects, strict=True):
            # A conversion keeps the upper half of its result's register, and so seems to read it.
            if following.isdisjoint(reads) or "cvtsi" in mnemonic(instruction):
                following -= writes
                continue
            following |= writes
            is_stored |= bool(operand and operand.stores and not self._is_fixed(operand))
            if arithmetic_bits(instruction) is not None:
                operation = operation_of(instruction)
                operations.add("adds" if operation in ("subtracts", "fused") else operation)
        is_reduction = not is_stored and len(operations) <= 1 and None not in operations
        return register in following and bool(operations) and not is_reduction

    def _crosses_rows(self, operand: Operand) -> bool:
        """As `rows[i][j]` does over i: one offset, from each pointer of a table in turn."""
        sides = [r for r in (operand.base, operand.index_register) if r in self._writers]
        if not (operand.base and operand.index_register) or sides != [operand.base]:
            return False
        position, *others = self._writers[operand.base]
        table = self._effects[position].operand
        if others or not table or mnemonic(self._body[position]) != "mov":
            return False
        try:
            return any(self._trace(r, position, [])[0] for r in (table.base, table.index_register))
        except _Irregular:
            return False

    @cached_property
    def _cycles(self) -> int:
        """The larger of what the core's width and the values carried round the loop allow."""
        kinds = Counter(map(kind_of, self._body))
        slow = kinds["divide"] + sum(i.flow_control in _CALLS for i in self._body)
        accesses = sum(effect.operand is not None for effect in self._effects)
        busy = max(len(self._body) / _WIDTH, accesses / _ACCESSES, kinds["float"] / _FLOATS)
        return math.ceil(max(busy + _SLOW_CYCLES * slow, self._carried_cycles()))

    def _is_chained(self, position: int) -> bool:
        return self._carried_cycles(missing=self._body[position]) >= _MISS_LATENCY

    def _carried_cycles(self, missing: Instruction | None = None) -> int:
        """By which the second turn ends after the first, if only their values delay them."""
        ready: dict[Hashable, int] = defaultdict(int)
        first = self._run_once(ready, missing)
        return self._run_once(ready, missing) - first

    def _run_once(self, ready: dict[Hashable, int], missing: Instruction | None) -> int:
        """Advance the cycle at which each register and fixed slot has its value."""
        for instruction, (reads, writes, operand) in zip(self._body, self._effects, strict=True):
            start = max((ready[register] for register in reads), default=0)
            if operand and operand.loads:
                stored = ready[operand[:4]] if self._is_fixed(operand) else 0
                address = max(ready[operand.base], ready[operand.index_register], stored)
                latency = _MISS_LATENCY if instruction is missing else _LOAD_LATENCY
                start = max(start, address + latency)
            is_product = mnemonic(instruction) in ("imul", "mul", "mulx")
            start += _MULTIPLY_LATENCY if is_product else _LATENCIES.get(kind_of(instruction), 0)
            ready.update(dict.fromkeys(writes - {Register.RSP}, start))
            if operand and operand.stores:
                ready[operand[:4]] = start
        return max(ready.values(), default=0)

    def _is_fixed(self, operand: Operand) -> bool:
        return operand.base not in self._writers and operand.index_register not in self._writers

    def _trace(self, place: Hashable, before: int, path: list[int]) -> tuple[float, int]:
        """The value's change per turn, and the depth in `path` that it feeds back into."""
        writers = self._writers.get(place)
        if not writers:
            return 0, _DEEPEST_TRACE
        position = max(writers, key=lambda writer: (writer < before, writer))
        if position in path:
            return 0, path.index(position)
        if position not in self._known:
            self._known[position] = self._trace_instruction(position, [*path, position])
        return self._known[position]

    def _trace_instruction(self, position: int, path: list[int]) -> tuple[float, int]:
        instruction, (reads, _, operand) = self._body[position], self._effects[position]
        name = mnemonic(instruction)
        allowed = name in _STEPPING or name in _COPYING or name in _SCALING or name[:4] == "cmov"
        if len(path) > _DEEPEST_TRACE or not (allowed or (name == "xor" and not reads)):
            raise _Irregular
        sources: set[Hashable] = set(reads)
        if operand:
            if not self._is_fixed(operand):
                raise _Irregular
            sources = (sources - {operand.base, operand.index_register}) | (
                {operand[:4]} if operand.loads else set()
            )
        traced = {source: self._trace(source, position, path) for source in sources}
        feeds = min((depth for _, depth in traced.values()), default=_DEEPEST_TRACE)
        step = sum(step for step, _ in traced.values())
        constant = self._constant(instruction, sources)
        if feeds < len(path):  # a value that is carried from turn to turn
            if name in _SCALING:
                raise _Irregular
            step += constant if name in _STEPPING else 0
        elif name == "lea":
            step *= instruction.memory_index_scale
        elif name == "imul":
            step *= constant
        elif name in ("shl", "sal", "shr", "sar"):
            step *= 2.0 ** (min(constant, 63) * (1 if name[-1] == "l" else -1))
        return step, feeds if feeds < len(path) - 1 else _DEEPEST_TRACE

    def _constant(self, instruction: Instruction, sources: set[Hashable]) -> int:
        """The size of the operand that does not change: an immediate, or a sampled register."""
        last = instruction.op_count - 1
        fixed = [s for s in sources if isinstance(s, int) and s in SLOTS and s not in self._writers]
        if last >= 0 and OpKind.IMMEDIATE8 <= instruction.op_kind(last) <= OpKind.IMMEDIATE32TO64:
            value = instruction.immediate(last)
        elif fixed:
            value = self._registers[SLOTS[fixed[0]]]
        else:
            value = instruction.memory_displacement if mnemonic(instruction) == "lea" else 1
        return max(1, min(value, 2**64 - value))
