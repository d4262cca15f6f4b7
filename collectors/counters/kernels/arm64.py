"""The loops for arm64. The arguments are in x0 to x3."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from counterd.collectors.counters.kernels.loops import (
    JUMP_BYTES,
    JUMPS,
    LONG_MULTIPLIER,
    SHORT_MULTIPLIER,
    UNROLLED,
    Loop,
)

SVE_BYTES = Path("/proc/sys/abi/sve_default_vector_length")

_ADD, _AND, _MUL, _LOAD_INDEXED = 0x8B000000, 0x8A000000, 0x9B007C00, 0xF8606800
_LOAD, _STORE, _ADD_NUMBER = 0xF9400000, 0xF9000000, 0x91000000
_NOP, _ZERO_VECTOR = 0xD503201F, 0x6F00E400
_TURNS, _BUFFER, _MASK, _POSITION, _VALUE, _FACTOR = 0, 1, 2, 3, 4, 8
_SUMS, _ADDEND = 8, 16  # v0 to v7, and v16: the caller keeps v8 to v15


def _with(opcode: int, target: int, first: int, second: int = 0, *, number: int = 0) -> int:
    return opcode | second << 16 | number << 10 | first << 5 | target


def _factor(value: int) -> list[int]:
    """movz, and three times movk."""
    return [
        (0xF2800000 if part else 0xD2800000)
        | part << 21
        | (value >> 16 * part & 0xFFFF) << 5
        | _FACTOR
        for part in range(4)
    ]


def _loop(body: Sequence[int], operations: float, before: Sequence[int] = ()) -> Loop:
    start = [*before, *[_NOP] * (-len(before) % (JUMP_BYTES // 4))]
    back = 0x54000001 | (-len(body) - 1 & 0x7FFFF) << 5  # b.ne, after subs x0, x0, 1
    words = [*start, *body, 0xF1000400, back, 0xAA0303E0, 0xD65F03C0]
    return Loop(struct.pack(f"<{len(words)}I", *words), len(body) + 2, operations)


def _adds(times: int) -> list[int]:
    return [_with(_ADD, register, register, _TURNS) for register in range(4, 16)] * times


def additions() -> Loop:
    body = _adds(16)
    return _loop(body, len(body))


def branches() -> Loop:
    return _loop([0xB4000020, *_adds(1)] * 16, 16 + 1)  # cbz x0, which is never taken


def loads() -> Loop:
    return _loop([_with(_LOAD, _VALUE, _BUFFER, number=9 * n) for n in range(UNROLLED)], UNROLLED)


def stores() -> Loop:
    return _loop([_with(_STORE, _TURNS, _BUFFER, number=9 * n) for n in range(UNROLLED)], UNROLLED)


def coin_flips() -> Loop:
    """The multiplications delay the branch, so that much is done on the wrong path."""
    draw = [_with(_MUL, _POSITION, _POSITION, _FACTOR), _advance(1)]
    delay = [_with(_MUL, _VALUE, source, _FACTOR) for source in (_POSITION, _VALUE, _VALUE)]
    flip = [0xB7F80040 | _VALUE, _NOP]  # tbnz: skip the nop if the value is negative
    loop = _loop([*draw, *delay, *flip], 1, _factor(LONG_MULTIPLIER))
    return loop._replace(instructions=loop.instructions - 0.5)


def jumps() -> Loop:
    words = JUMP_BYTES // 4
    loop = _loop([0x14000000 | words, *[0] * (words - 1)] * JUMPS, JUMPS)
    return loop._replace(instructions=JUMPS + 2)


def products() -> Loop:
    """Each fmul waits for the last."""
    return _loop([0x1E600800] * UNROLLED, UNROLLED, [_ZERO_VECTOR])


def _advance(step: int) -> int:
    return _with(_ADD_NUMBER, _POSITION, _POSITION, number=step)


_LOAD_HERE = _with(_LOAD_INDEXED, _VALUE, _BUFFER, _POSITION)
_MASK_POSITION = _with(_AND, _POSITION, _POSITION, _MASK)


def chase(line: int) -> Loop:
    """The buffer holds zeros, but the next address must wait for them."""
    wait = _with(_ADD, _POSITION, _POSITION, _VALUE)
    scramble = _with(_MUL, _POSITION, _POSITION, _FACTOR)
    body = [_LOAD_HERE, wait, scramble, _advance(line), _MASK_POSITION]
    return _loop(body, 1, _factor(SHORT_MULTIPLIER))


def stream(line: int) -> Loop:
    return _loop([_LOAD_HERE, _advance(line), _MASK_POSITION], 1)


def arithmetic(cpuinfo: Mapping[str, str]) -> dict[str, Loop]:
    """One loop for each width and precision that this processor has."""
    forms = {
        "scalar single": (0x1E202800, 1),
        "scalar double": (0x1E602800, 1),
        "128-bit single": (0x4E20D400, 4),
        "128-bit double": (0x4E60D400, 2),
        "128-bit double FMA": (0x4E60CC00, 4),
    }
    if "sve" in cpuinfo.get("Features", "").split() and SVE_BYTES.exists():
        width = int(SVE_BYTES.read_text())
        forms |= {"SVE single": (0x65800000, width // 4), "SVE double": (0x65C00000, width // 8)}
    # Zeros, because what the registers held might be denormal.
    zeros = [_ZERO_VECTOR | register for register in (*range(_SUMS), _ADDEND)]
    return {
        name: _loop(
            [_with(opcode, n % _SUMS, _ADDEND, _ADDEND) for n in range(UNROLLED)], UNROLLED, zeros
        )._replace(flops=flops)
        for name, (opcode, flops) in forms.items()
    }
