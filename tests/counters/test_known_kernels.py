"""The kernels' machine code, read back by LLVM's disassembler, and run where it can be."""

import os
import re
import shutil
import subprocess
from collections import Counter
from contextlib import closing

import pytest

from counterd.collectors import machine
from counterd.collectors.counters.kernels import arm64
from counterd.collectors.counters.kernels.catalogue import ARCHITECTURES, Kernel, kernels
from counterd.collectors.counters.kernels.loops import Loop
from counterd.collectors.counters.kernels.runner import KernelError, Runner
from counterd.collectors.machine import Cache

CACHES = [Cache(1, 32 << 10, 2), Cache(2, 1 << 20, 2), Cache(3, 32 << 20, 16)]
EVERYTHING = {"flags": "sse2 avx fma avx512f", "Features": "sve"}
X86_CHASE = ["add rcx, qword ptr [rsi + rcx]", "imul rcx, rcx, N", "add rcx, N", "and rcx, rdx"]
ARM_CHASE = ["ldr x4, [x1, x3]", "add x3, x3, x4", "mul x3, x3, x8", "add x3, x3, N"]
# Kernel: patterns that cover its turn, of which the first is its operation.
TURNS = {
    "x86_64": {
        "additions": ["add (r[acd]x|rsi|r[89]|r1[01]), rdi"],
        "branches": ["je N|jne N", "test rdi, rdi", r"add \w+, rdi"],
        "loads": [r"mov rax, qword ptr \[rsi( \+ N)?\]"],
        "stores": [r"mov qword ptr \[rsi( \+ N)?\], rdi"],
        "coin flips": [
            "js N",
            "imul r[ac]x, r8",
            "inc rcx",
            "mov rax, rcx",
            "test rax, rax",
            "nop",
        ],
        "jumps": ["jmp N"],
        "products": ["mulsd xmm0, xmm0"],
        "scalar single": ["addss xmm[0-6], xmm7"],
        "scalar double": ["addsd xmm[0-6], xmm7"],
        "128-bit single": ["addps xmm[0-6], xmm7"],
        "128-bit double": ["addpd xmm[0-6], xmm7"],
        "256-bit single": ["vaddps ymm[0-6], ymm7, ymm7"],
        "256-bit double": ["vaddpd ymm[0-6], ymm7, ymm7"],
        "256-bit double FMA": ["vfmadd231pd ymm[0-6], ymm7, ymm7"],
        "512-bit single": ["vaddps zmm[0-6], zmm7, zmm7"],
        "512-bit double": ["vaddpd zmm[0-6], zmm7, zmm7"],
        "chase": list(map(re.escape, X86_CHASE)),
        "stream": [r"mov rax, qword ptr \[rsi \+ rcx\]", *X86_CHASE[2:]],
    },
    "aarch64": {
        "additions": [r"add (x[4-9]|x1[0-5]), \1, x0"],
        "branches": ["cbz x0, N|b.ne N", r"add (x\d+), \1, x0"],
        "loads": [r"ldr x4, \[x1(, N)?\]"],
        "stores": [r"str x0, \[x1(, N)?\]"],
        "coin flips": ["tbnz x4, N, N", "mul x[34], x[34], x8", "add x3, x3, N", "nop"],
        "jumps": ["b N"],
        "products": ["fmul d0, d0, d0"],
        "scalar single": ["fadd s[0-7], s16, s16"],
        "scalar double": ["fadd d[0-7], d16, d16"],
        "128-bit single": ["fadd v[0-7].4s, v16.4s, v16.4s"],
        "128-bit double": ["fadd v[0-7].2d, v16.2d, v16.2d"],
        "128-bit double FMA": ["fmla v[0-7].2d, v16.2d, v16.2d"],
        "SVE single": ["fadd z[0-7].s, z16.s, z16.s"],
        "SVE double": ["fadd z[0-7].d, z16.d, z16.d"],
        "chase": [*map(re.escape, ARM_CHASE), "and x3, x3, x2"],
        "stream": [re.escape(ARM_CHASE[0]), ARM_CHASE[3], "and x3, x3, x2"],
    },
}
ENDS = {"x86_64": ["dec rdi", "jne N"], "aarch64": ["subs x0, x0, N", "b.ne N"]}


def disassemble(architecture, code):
    options = ["--output-asm-variant=1"] if architecture == "x86_64" else ["--mattr=+sve"]
    command = ["llvm-mc", "--disassemble", f"--triple={architecture}", *options]
    text = " ".join(map(hex, code))
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    assert not done.stderr
    lines = (" ".join(re.split("//|# ", line)[0].split()) for line in done.stdout.splitlines()[1:])
    return [re.sub(r"(?<= )#?-?(0x[0-9a-f]+|\d+)\b", "N", line) for line in lines if line]


@pytest.mark.skipif(not shutil.which("llvm-mc"), reason="llvm-mc is not installed")
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_kernel_is_what_it_claims(architecture, tmp_path, monkeypatch):
    monkeypatch.setattr(arm64, "SVE_BYTES", tmp_path / "width")
    arm64.SVE_BYTES.write_text("32\n")
    found = kernels(architecture, EVERYTHING, CACHES, 64)
    assert len(found) == len(TURNS[architecture]) + 3
    for name, _, loop, *_ in found:
        patterns = TURNS[architecture]["chase" if name.startswith("chase") else name]
        lines = [x for x in disassemble(architecture, loop.code) if x not in ("int3", "udf N")]
        end = lines.index(ENDS[architecture][1]) + 1
        turn = lines[end - int(loop.instructions + 0.5) : end]
        assert (turn[-2:], lines[-1]) == (ENDS[architecture], "ret")
        assert all(any(re.fullmatch(p, line) for p in patterns) for line in turn[:-2]), name
        assert Counter(bool(re.fullmatch(patterns[0], x)) for x in lines)[True] == loop.operations
        if loop.flops:
            bits = {"sca": 0, "SVE": 256}.get(name[:3], name[:3])
            lanes = max(int(bits) // (32 if "single" in name else 64), 1)
            assert loop.flops == lanes * (2 if "FMA" in name else 1)


@pytest.fixture
def runner():
    if os.uname().machine not in ARCHITECTURES:
        pytest.skip("there are no kernels for this architecture")
    with closing(Runner(min(os.sched_getaffinity(0)))) as runner:
        yield runner


def test_kernels_run_and_an_illegal_one_costs_only_itself(runner):
    illegal = {"x86_64": b"\x0f\x0b", "aarch64": bytes(4)}[os.uname().machine]
    with pytest.raises(KernelError, match="Illegal instruction"):
        runner.load(Kernel("illegal", "additions", Loop(illegal, 1, 1)))
    with pytest.raises(KernelError, match="allocate memory"):
        runner.load(Kernel("huge", "stream", Loop(illegal, 1, 1), 1 << 60))
    for kernel in kernels(os.uname().machine, machine.cpuinfo(), [], 64):
        assert runner.load(kernel._replace(buffer=min(kernel.buffer, 1 << 20), warm_turns=1)) > 0
