"""What a sample at one x86-64 address says.

A timer interrupt is taken once the oldest instruction has retired, so a sample blames the
instruction before the sampled one.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain

from iced_x86 import Code, FlowControl, Instruction, Mnemonic, OpKind, Register

from counterd.collectors.samples.instructions import (
    JUMPS,
    OPERATIONS,
    SLOTS,
    VECTOR_BITS,
    Operand,
    arithmetic_bits,
    decode,
    full,
    kind_of,
    memory_operand,
    mnemonic,
    operation_of,
    registers_of,
)
from counterd.collectors.samples.landings import ENDS_FLOW, Landing, jumps_by_target, landing
from counterd.collectors.samples.loops import Loop
from counterd.collectors.samples.site import Access, Traits, Turn

ReadAround = Callable[[int], tuple[int, bytes]]

_WINDOW_BYTES, _LONGEST_LOOP_BYTES, _LONGEST_WAIT_BYTES = 176, 3072, 40
_MIX_INSTRUCTIONS = 24
_SKID = 3  # instructions that may retire together with a stalled load
_LEAST_FUSED, _FUSED_PER_LOAD = 10, 1.2
_STACK_BYTES = 1 << 16
_LAST_REGISTERS = {
    *range(Register.R13, Register.R15 + 1),
    *range(Register.ZMM6, Register.ZMM31 + 1),
}
_LAST_REGISTERS |= {Register.R10, Register.R11}
_STACK_COLUMNS = {Register.RBP: "locals", Register.RSP: "spills"}
_UPDATE_INSTRUCTIONS, _FEW_BRANCHES = 16, 0.15
_NEAR = [name for name in Traits._fields if name.startswith("near_")]
_COLUMNS_BY_FORM: dict[tuple[object, ...], tuple[str, ...]] = {}


class Decoded:
    """One sampled address. `read(n)` gives a start, and the code up to n bytes either side."""

    def __init__(self, address: int, read: ReadAround, function_start: int | None) -> None:
        self._access: Instruction | None = None
        self._lost: set[int] = set()
        self._bound: tuple[int, int | None] | None = None
        self._chases = False
        self._written: Operand | None = None
        self._address, self.traits = address, Traits()
        self.turn = Turn()  # known with the pattern
        start, code = read(_WINDOW_BYTES)
        if function_start is not None and start < function_start < address:
            start, code = function_start, code[function_start - start :]
        # Instructions vary in length: move the start until the stream meets the address.
        for skip in range(min(16, address - start)):
            window = decode(code[skip:], start + skip)
            here = next((n for n, i in enumerate(window) if i.ip == address), None)
            if here and all(i.code != Code.INVALID for i in window[max(0, here - 8) : here + 1]):
                self._describe(window, here, code[skip:])
                if window[here - 1].ip == function_start:
                    self.traits = self.traits._replace(entered_indirectly=True, block_depth=0)
                return

    def access(self, registers: Sequence[int]) -> Access | None:
        """The data that this sample waited on, unless it is on the stack or at a fixed address."""
        if self._access is None:
            return None
        base_register, index_register, scale, displacement = self._operand[:4]
        base = registers[SLOTS[base_register]] if base_register else 0
        index = registers[SLOTS[index_register]] if index_register in SLOTS else 0
        address = (base + index * scale + displacement) % 2**64
        if self._bound:
            constant, register = self._bound
            return Access(at_most=scale * (registers[SLOTS[register]] if register else constant))
        if index_register in self._lost and not self._chases:
            table = base + displacement
            return Access(table=None if base_register in self._lost else table)
        # A load that overwrote its own pointer leaves the next pointer, which serves as well.
        lowest = 1 << 32 if self._lost and not self._chases else 1 << 16
        if not lowest < address < 1 << 47:
            return Access()
        if -256 <= address - registers[SLOTS[Register.RSP]] < _STACK_BYTES:
            return None
        return Access(address=address)

    def written(self, registers: Sequence[int]) -> int | None:
        """The address, if the sample waited on a value that is being changed in place."""
        if self._written is None:
            return None
        base, index, scale, displacement = self._written[:4]
        if not (base or index):  # a global, by its distance from the code
            return registers[SLOTS[Register.RIP]] + displacement - self._address
        start = registers[SLOTS[base]] if base else 0
        return (start + (registers[SLOTS[index]] * scale if index else 0) + displacement) % 2**64

    def pattern(self, read: ReadAround, registers: Sequence[int]) -> str:
        """Costs more than all the rest, so it is asked only where the data is large."""
        assert self._access is not None
        if self._access.is_string_instruction:
            return "strided"
        start, code = read(_LONGEST_LOOP_BYTES)
        ahead = decode(code[self._access.ip - start :], self._access.ip)
        if _is_dense(ahead[: 2 * _MIX_INSTRUCTIONS]):
            return "light"
        for jump in ahead:
            if jump.flow_control in JUMPS and start <= jump.near_branch_target <= self._access.ip:
                first = jump.near_branch_target
                body = code[first - start : jump.next_ip - start]
                pattern, self.turn = _loop(body, first).pattern(self._access.ip, registers)
                return pattern
        return "strided" if self._operand.width >= 32 else "irregular"

    def _describe(self, window: list[Instruction], here: int, code: bytes) -> None:
        # A repeated string instruction is interrupted in its middle.
        repeats = window[here].is_string_instruction and window[here].has_rep_prefix
        at = here if repeats else here - 1
        blamed = window[at]
        jumps = jumps_by_target(window)
        around = window[max(0, here - _MIX_INSTRUCTIONS // 2) :][:_MIX_INSTRUCTIONS]
        mix = _mix(around)
        # What lies before a block that can only be jumped to did not run: the jump did.
        jumped = blamed.flow_control in ENDS_FLOW or (
            kind_of(blamed) == "nop" and window[here].ip in jumps
        )
        kind = "branch" if jumped else kind_of(blamed)
        spins = _in_wait_loop(window, here if jumped else at, jumps) or mnemonic(blamed) == "pause"
        body = _enclosing(window, at)
        loop = _mix(body) if body else mix
        widths = [bits for bits in VECTOR_BITS if loop[str(bits)]]
        is_plain = loop["near_load"] > loop["spills"] and loop["near_branch"] <= max(
            1, _FEW_BRANCHES * loop["near_total"]
        )
        if is_plain and body and loop["0"]:
            first, end = body[0].ip, body[-1].next_ip
            is_plain = not _loop(
                code[first - window[0].ip : end - window[0].ip], first
            ).has_recurrence
        self._written = None if jumped else _changed_in_place(window, at, here)
        self.traits = Traits(
            "sync" if spins else kind,
            **(Landing() if jumped else landing(window, at, jumps))._asdict(),
            **{name: mix[name] for name in _NEAR},  # type: ignore[arg-type]
            locals=0 if mix["locals"] and _has_many_registers(around) else mix["locals"],
            spills=mix["spills"],
            scalars=loop["0"],
            vectors=sum(loop[str(bits)] for bits in widths),
            vector_bits=max(widths, default=0),
            is_plain=is_plain,
            spins=spins,
            loop_total=loop["near_total"],
            loop_loads=loop["near_load"],
            loop_stores=loop["near_store"],
            **{name: loop[name] for name in OPERATIONS},  # type: ignore[arg-type]
            lookups=_lookups(body or around),
        )
        if self.traits.kind in ("divide", "sync") or jumped:
            return
        for position in range(at, max(at - _SKID, 0) - 1, -1):
            operand = memory_operand(window[position])
            if operand and _may_be_heap(operand):
                self._note_access(window, position, here, operand)
                return
            if window[position].ip in jumps or window[position - 1].flow_control in ENDS_FLOW:
                return

    def _note_access(self, window: list[Instruction], at: int, here: int, operand: Operand) -> None:
        self._access, self._operand = window[at], operand
        for instruction in window[at:here]:
            if (
                mnemonic(instruction) not in ("add", "sub", "inc", "dec")
                or instruction is window[at]
            ):
                self._lost |= registers_of(instruction)[1] & {operand.base, operand.index_register}
        if (
            operand.index_register and operand.index_register not in SLOTS
        ):  # a gather's indices are not sampled
            self._lost.add(operand.index_register)
        elif self._lost:
            source = _last_writer(window, at, operand.index_register or operand.base)
            self._chases = source is window[at] or (
                source is not None
                and mnemonic(source) in ("mov", "movsxd", "cdqe")
                and registers_of(source)[0] == self._lost
            )
            if source and operand.index_register in registers_of(window[at])[1]:
                self._chases |= _reads_same_array(source, operand)  # an unrolled chase
            if source and operand.index_register in self._lost:
                self._bound = _index_bound(source)


@lru_cache(maxsize=16)
def _loop(body: bytes, address: int) -> Loop:
    return Loop(decode(body, address))


def _is_dense(instructions: list[Instruction]) -> bool:
    """Whether each load feeds several multiply-adds, as in blocked matrix products."""
    fused = sum(mnemonic(instruction).startswith(("vfm", "vfnm")) for instruction in instructions)
    return fused >= max(_LEAST_FUSED, _FUSED_PER_LOAD * _mix(instructions)["near_load"])


def _changed_in_place(window: list[Instruction], at: int, here: int) -> Operand | None:
    """The blamed access, if it or one soon after stores to the same place."""
    for position in range(at, max(at - _SKID, 0) - 1, -1):
        if window[position].flow_control != FlowControl.NEXT:
            continue
        if operand := memory_operand(window[position]):
            later = map(memory_operand, window[position : position + _UPDATE_INSTRUCTIONS])
            registers = {operand.base, operand.index_register} - {Register.NONE}
            is_known = registers <= SLOTS.keys() - {Register.RSP} and not any(
                registers & registers_of(each)[1] for each in window[position:here]
            )
            is_stored = is_known and any(o and o.stores and o[:4] == operand[:4] for o in later)
            return operand if is_stored else None
    return None


def _may_be_heap(operand: Operand) -> bool:
    if operand.base == Register.RSP and not operand.index_register:
        return False
    return operand.base in SLOTS or (not operand.base and bool(operand.index_register))


def _enclosing(window: list[Instruction], at: int) -> list[Instruction]:
    """The innermost loop around an instruction, if it lies within the window."""
    for end in range(at, len(window)):
        jump = window[end]
        if jump.flow_control in JUMPS and window[0].ip <= jump.near_branch_target <= window[at].ip:
            return [i for i in window[: end + 1] if i.ip >= jump.near_branch_target]
    return []


def _last_writer(window: list[Instruction], at: int, register: int) -> Instruction | None:
    earlier = loop = _enclosing(window, at)
    if loop:
        position = next(n for n, i in enumerate(loop) if i is window[at])
        earlier = loop[position:] + loop[:position]
    return next(
        (i for i in reversed(earlier or window[:at]) if register in registers_of(i)[1]), None
    )


def _reads_same_array(instruction: Instruction, operand: Operand) -> bool:
    other = memory_operand(instruction)
    if other is None or mnemonic(instruction) not in ("mov", "movsxd"):
        return False
    return (other.base, *other[2:4]) == (operand.base, *operand[2:4])


def _index_bound(source: Instruction) -> tuple[int, int | None] | None:
    """A constant, or a register, that an index made by this instruction cannot exceed."""
    name = mnemonic(source)
    if name == "movzx":
        return (256 if source.code in (Code.MOVZX_R32_RM8, Code.MOVZX_R64_RM8) else 65536), None
    if name not in ("and", "shr") or source.op1_kind == OpKind.MEMORY:
        return None
    if source.op1_kind == OpKind.REGISTER:
        return (0, full(source.op1_register)) if name == "and" else None
    if name == "and":
        return source.immediate(1), None
    bits = 64 if source.op0_register == full(source.op0_register) else 32
    return 1 << max(0, bits - source.immediate(1)), None


def _in_wait_loop(window: list[Instruction], at: int, jumps: dict[int, int]) -> bool:
    if not any(0 <= window[at].ip - target < _LONGEST_WAIT_BYTES for target in jumps):
        return False
    body = _enclosing(window, at)
    return bool(body) and body[-1].ip - body[0].ip < _LONGEST_WAIT_BYTES and Loop(body).is_waiting()


def _lookups(instructions: list[Instruction]) -> int:
    """How many accesses use an address or an index that one of these instructions has loaded."""
    loaded, count = set[int](), 0
    for each in instructions:
        if not (loaded or each.memory_base or each.memory_index):
            continue
        base, index, kind = full(each.memory_base), full(each.memory_index), kind_of(each)
        if base in loaded or index in loaded or (index and index not in SLOTS):
            count += each.mnemonic != Mnemonic.LEA and kind != "nop"
        if kind == "move" and each.op0_kind == OpKind.REGISTER:
            is_loaded = base in SLOTS and (index or base not in _STACK_COLUMNS)
            if (is_loaded and each.op1_kind == OpKind.MEMORY) or full(each.op1_register) in loaded:
                loaded.add(full(each.op0_register))
            else:
                loaded.discard(full(each.op0_register))
    return count


def _has_many_registers(instructions: list[Instruction]) -> bool:
    """Only an optimiser hands out the last ones."""
    named = ((i.op0_register, i.op1_register, i.memory_base, i.memory_index) for i in instructions)
    return not _LAST_REGISTERS.isdisjoint(map(full, chain.from_iterable(named)))


def _mix(instructions: list[Instruction]) -> Counter[str]:
    return Counter(chain.from_iterable(map(_mix_columns, instructions)))


def _mix_columns(instruction: Instruction) -> tuple[str, ...]:
    operands = instruction.op0_kind, instruction.op1_kind, instruction.op2_kind
    on_stack = None if instruction.memory_index else _STACK_COLUMNS.get(instruction.memory_base)
    if on_stack == "locals" and instruction.memory_displacement < 1 << 63:
        on_stack = None  # they lie below the frame pointer
    form = instruction.code, instruction.has_lock_prefix, on_stack, *operands
    if form not in _COLUMNS_BY_FORM:
        kind, operand = kind_of(instruction), memory_operand(instruction)
        names = [] if kind in ("nop", "syscall") else ["total", kind]
        if names and operand and operand.loads:
            names.append("load")
        if names and operand and operand.stores:
            names.append("store")
        bits = arithmetic_bits(instruction)
        others = [on_stack if operand else None, None if bits is None else str(bits)]
        others.append(operation_of(instruction))
        _COLUMNS_BY_FORM[form] = (*(f"near_{name}" for name in names), *filter(None, others))
    return _COLUMNS_BY_FORM[form]
