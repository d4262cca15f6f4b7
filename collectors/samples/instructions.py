"""What kind of work an x86-64 instruction is."""

import re
from functools import cache
from typing import Any, NamedTuple

from iced_x86 import (
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from counterd.collectors.samples.timer import REGISTERS

# Positions in a sample's registers.
SLOTS = {getattr(Register, name): slot for slot, name in enumerate(REGISTERS)}
JUMPS = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)

_MNEMONICS = {number: name.lower() for name, number in vars(Mnemonic).items() if name.isupper()}
_KINDS = [
    (kind, re.compile(pattern))
    for kind, pattern in [
        ("sync", r"t?pause|u?mwaitx?|mfence"),
        ("syscall", r"syscall"),
        ("nop", r"nop|endbr64"),
        ("branch", r"j\w+|call|ret|loop\w*"),
        ("divide", r"[vf]?i?(div|sqrt)\w*|fprem1?"),
        ("move", r"[vk]?p?(mov|maskmov|broadcast|gather|scatter|insert|extract)\w*|push|pop|xchg"),
        ("move", r"(stos|lods)[bwdq]|prefetch\w*|leave|f(ld|stp?|xch)"),
        ("float", r"v?(?!p)\w+[ps][sdh]|v?cvt\w+|f\w+"),
    ]
]
VECTOR_BITS = (128, 256, 512)
_ARITHMETIC = re.compile(r"v?(add|sub|mul|div|sqrt|min|max|fn?m(add|sub)\d*)(?P<shape>[ps])[sd]")
_OPERATIONS = [
    (operation, re.compile(pattern))
    for operation, pattern in [
        ("fused", r"vfn?m(add|sub)\w+"),
        ("adds", r"v?h?add[ps][sd]|faddp?"),
        ("subtracts", r"v?(add)?sub[ps][sd]|fsubr?p?"),
        ("multiplies", r"v?mul[ps][sd]|fmulp?"),
        ("roots", r"[vf]?r?sqrt\w*"),
        ("shuffles", r"v?(p?shuf|p?unpck|perm|mov[sd][lh]?dup|mov[lh][lh]ps|p?alignr?)\w*"),
        ("selects", r"v?p?(min|max|compress)\w+|v?u?comis[sd]|v?pcmp\w+|vcmp\w+|(cmov|set)\w+"),
    ]
]
OPERATIONS = tuple(operation for operation, _ in _OPERATIONS)
_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_info = InstructionInfoFactory().info


class Operand(NamedTuple):
    """A memory operand. Registers are full 64-bit ones, or Register.NONE."""

    base: int
    index_register: int
    scale: int
    displacement: int
    width: int
    loads: bool
    stores: bool


def decode(code: bytes, address: int) -> list[Instruction]:
    return list(Decoder(64, code, ip=address))


def mnemonic(instruction: Instruction) -> str:
    return _MNEMONICS[instruction.mnemonic]


def kind_of(instruction: Instruction) -> str:
    """move, integer, float, divide, branch, sync, syscall or nop."""
    if instruction.has_lock_prefix or (
        instruction.mnemonic == Mnemonic.XCHG and instruction.op0_kind == OpKind.MEMORY
    ):
        return "sync"
    return _kind_of_mnemonic(instruction.mnemonic)


@cache
def _kind_of_mnemonic(number: int) -> str:
    return next((kind for kind, names in _KINDS if names.fullmatch(_MNEMONICS[number])), "integer")


def operation_of(instruction: Instruction) -> str | None:
    """One of `OPERATIONS`, which tell kinds of algorithm apart."""
    name = mnemonic(instruction)
    return next((operation for operation, names in _OPERATIONS if names.fullmatch(name)), None)


def arithmetic_bits(instruction: Instruction) -> int | None:
    """The width of floating-point arithmetic: 0 on single values; None for other instructions."""
    if (found := _ARITHMETIC.fullmatch(mnemonic(instruction))) is None:
        return None
    return 0 if found["shape"] == "s" else 8 * RegisterExt.size(instruction.op0_register)


def memory_operand(instruction: Instruction) -> Operand | None:
    used = _info(instruction).used_memory()
    if not used:
        return None
    memory = used[0]
    return Operand(
        full(memory.base),
        full(memory.index),
        memory.scale,
        memory.displacement_i64,
        _width(memory.memory_size),
        memory.access in _READS,
        memory.access in _WRITES,
    )


def registers_of(instruction: Instruction) -> tuple[set[int], set[int]]:
    """The registers that it reads, and those that it writes."""
    used = [(full(use.register), use.access) for use in _info(instruction).used_registers()]
    return {r for r, access in used if access in _READS}, {
        r for r, access in used if access in _WRITES
    }


@cache
def full(register: Any) -> int:
    return int(RegisterExt.full_register(register))


@cache
def _width(memory_size: Any) -> int:
    return int(MemorySizeExt.size(memory_size))
