"""The loops for x86-64. The arguments are in rdi, rsi, rdx and rcx."""

import struct
from collections.abc import Mapping, Sequence

from counterd.collectors.counters.kernels.loops import (
    JUMP_BYTES,
    JUMPS,
    LONG_MULTIPLIER,
    SHORT_MULTIPLIER,
    UNROLLED,
    Loop,
)

_code = bytes.fromhex
_NOP, _TRAP = _code("90"), _code("cc")
_MASK_POSITION = _code("4821d1")  # and rcx, rdx
_FREE_REGISTERS = (0, 1, 2, 6, 8, 9, 10, 11)
_SUMS = 7  # independent ones, in xmm0 to xmm6; xmm7 is added to them


def _word(value: int) -> bytes:
    return struct.pack("<i", value)


def _loop(
    body: Sequence[bytes], operations: float, before: bytes = b"", after: bytes = b""
) -> Loop:
    turn = b"".join(body) + _code("48ffcf 0f85")  # dec rdi; jnz
    turn += _word(-len(turn) - 4)
    start = before + _NOP * (-len(before) % JUMP_BYTES)
    return Loop(start + turn + after + _code("4889c8 c3"), len(body) + 2, operations)


def _adds(times: int) -> list[bytes]:
    """add REGISTER, rdi"""
    return [bytes([0x48 | r >> 3, 0x01, 0xF8 | r & 7]) for r in _FREE_REGISTERS] * times


def additions() -> Loop:
    body = _adds(16)
    return _loop(body, len(body))


def branches() -> Loop:
    never_taken = [_code("4885ff"), _code("7400")]  # test rdi, rdi; jz
    return _loop([*never_taken, *_adds(1)] * 16, 16 + 1)


def loads() -> Loop:
    return _loop([_code("488b86") + _word(72 * n) for n in range(UNROLLED)], UNROLLED)


def stores() -> Loop:
    return _loop([_code("4889be") + _word(72 * n) for n in range(UNROLLED)], UNROLLED)


def coin_flips() -> Loop:
    """The multiplications delay the branch, so that much is done on the wrong path."""
    draw = [_code("490fafc8"), _code("48ffc1"), _code("4889c8")]  # rax = rcx = rcx * r8 + 1
    delay = [_code("490fafc0")] * 3  # imul rax, r8
    flip = [_code("4885c0"), _code("7801"), _NOP]  # skip the nop if rax is negative
    loop = _loop([*draw, *delay, *flip], 1, _code("49b8") + struct.pack("<Q", LONG_MULTIPLIER))
    return loop._replace(instructions=loop.instructions - 0.5)


def jumps() -> Loop:
    return _loop([bytes([0xEB, JUMP_BYTES - 2]).ljust(JUMP_BYTES, _TRAP)] * JUMPS, JUMPS)


def products() -> Loop:
    """Each mulsd waits for the last. xorps starts them at zero."""
    return _loop([_code("f20f59c0")] * UNROLLED, UNROLLED, _code("0f57c0"))


def chase(line: int) -> Loop:
    """The buffer holds zeros, but the next address must wait for them."""
    load = _code("48030c0e")  # add rcx, [rsi + rcx]
    scramble = _code("4869c9") + _word(SHORT_MULTIPLIER)
    return _loop([load, scramble, _code("4881c1") + _word(line), _MASK_POSITION], 1)


def stream(line: int) -> Loop:
    return _loop([_code("488b040e"), _code("4881c1") + _word(line), _MASK_POSITION], 1)


def arithmetic(cpuinfo: Mapping[str, str]) -> dict[str, Loop]:
    """One loop for each width and precision that this processor has."""
    # The processor's flag, the name, the instruction without its last byte, and its FLOPs. The
    # wide forms name xmm7 as their second source.
    forms = (
        ("sse2", "scalar single", "f30f58", 1),
        ("sse2", "scalar double", "f20f58", 1),
        ("sse2", "128-bit single", "0f58", 4),
        ("sse2", "128-bit double", "660f58", 2),
        ("avx", "256-bit single", "c5c458", 8),
        ("avx", "256-bit double", "c5c558", 4),
        ("fma", "256-bit double FMA", "c4e2c5b8", 8),
        ("avx512f", "512-bit single", "62f1444858", 16),
        ("avx512f", "512-bit double", "62f1c54858", 8),
    )
    flags, loops = cpuinfo.get("flags", "").split(), {}
    for flag, name, start, flops in forms:
        if flag in flags:
            body = [_code(start) + bytes([0xC7 | n % _SUMS << 3]) for n in range(UNROLLED)]
            # Zeros, because what the registers held might be denormal.
            before, after = _code("c5fc77"), _code("c5f877")  # vzeroall, vzeroupper
            if flag == "sse2":
                xors = (bytes([0x0F, 0x57, 0xC0 | 9 * n]) for n in range(_SUMS + 1))
                before, after = b"".join(xors), b""
            loops[name] = _loop(body, UNROLLED, before, after)._replace(flops=flops)
    return loops
