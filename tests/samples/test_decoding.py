"""Loops assembled by the real assembler, and what is made of a sample at their label `here`."""

import math
import os
import random
import shutil
import subprocess
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.collectors.samples.maps import CodeMaps, Mapping
from counterd.collectors.samples.reach import Revisits, covered, extent
from counterd.collectors.samples.site import Access
from counterd.collectors.samples.symbols import Symbols
from counterd.collectors.samples.timer import REGISTERS

pytest.importorskip("iced_x86", reason="only x86-64 is decoded")
from counterd.collectors.samples.x86 import Decoded

HEAP = 0x7F00_0000_0000


def registers(**values):
    return [values.get(name.lower(), 0x7FFF_0000_0000 * (name == "RSP")) for name in REGISTERS]


def reader(code):
    return lambda offset, size: code[offset : offset + size]


@pytest.fixture
def assemble(tmp_path):
    if os.uname().machine != "x86_64" or not shutil.which("as"):
        pytest.skip("no x86-64 assembler")

    def assemble(body):
        before, after = f"nop; top: {body}; jne top; ret".split("here:")
        source = f".intel_syntax noprefix; .byte here - start; start: {before} here: {after}\n"
        subprocess.run(["as", "-o", "loop.o"], input=source.encode(), cwd=tmp_path, check=True)
        subprocess.run(
            ["objcopy", "-O", "binary", "-j", ".text", "loop.o"], cwd=tmp_path, check=True
        )
        code = (tmp_path / "loop.o").read_bytes()
        read = partial(lambda code, _: (0, code), code[1:])
        return Decoded(code[0], read, None), read

    return assemble


@pytest.mark.parametrize(
    ("body", "pattern"),
    [
        ("addsd xmm0, [rsi+rax*8]; here: add rax, 1; cmp rax, rdx", "strided"),
        ("mov rsi, [rsi]; here: dec ecx", "irregular"),
        ("movsxd rax, dword ptr [rdi]; addsd xmm0, [rsi+rax*8]; here: add rdi, 4", "irregular"),
        (
            "imul rax, rbx; inc rax; mov rcx, rax; shr rcx, 40; add rdx, [rsi+rcx*8]; here: dec edi",
            "irregular",
        ),
        ("addsd xmm0, [rsi]; here: add rsi, r8; dec ecx", "irregular"),
        ("movzx eax, byte ptr [rsi]; here: xor rdx, rax; imul rdx, rbx; inc rsi", "light"),
        ("mov rax, [rbp-8]; addsd xmm0, [rsi+rax*8]; here: add qword ptr [rbp-8], 1", "strided"),
        ("call rbx; add rdx, [r12+rax*8]; here: dec ebp", "irregular"),
    ],
)
def test_the_pattern_of_an_access_comes_from_its_loop(assemble, body, pattern):
    decoded, read = assemble(body)
    assert decoded.pattern(read, registers(r8=8192)) == pattern


@pytest.mark.parametrize(
    ("body", "access"),
    [
        ("addsd xmm0, [rsi+rax*8+16]; here: inc rax", Access(address=HEAP + 96)),
        ("mov rax, [rsi+rax*8]; here: dec ecx", Access(address=HEAP + 80)),
        (
            "mov edx, [rsi+rax*4]; mov eax, [rsi+rdx*4]; mov eax, [rsi+rax*4]; here: dec ecx",
            Access(address=HEAP + 40),
        ),
        ("movzx eax, dl; mov eax, [rsi+rax*4]; here: xor edx, eax", Access(at_most=1024)),
        ("mov rax, [rdi]; mov rax, [rsi+rax*8]; here: add rdi, 8", Access(table=HEAP)),
        ("mov rax, [rsp+8]; here: dec ecx", None),
    ],
)
def test_an_overwritten_address_is_never_made_up(assemble, body, access):
    assert assemble(body)[0].access(registers(rsi=HEAP, rax=10)) == access


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("mov eax, [rdi]; here: test eax, eax", "sync"),
        ("pause; dec ecx; here: nop", "sync"),
        ("lock add [rdi], eax; here: dec ecx", "sync"),
        ("add eax, [rdi]; here: dec ecx", "integer"),
        ("vfmadd231pd ymm0, ymm1, ymm2; here: dec ecx", "float"),
        ("sqrtsd xmm0, xmm0; here: dec ecx", "divide"),
    ],
)
def test_the_instruction_before_the_sample_is_blamed(assemble, body, kind):
    assert assemble(body)[0].traits.kind == kind


@given(st.binary(min_size=1, max_size=80), st.integers(0, 79), st.integers(0, 2**64 - 1))
def test_any_bytes_can_be_sampled(code, address, value):
    decoded = Decoded(address, lambda _: (0, code), None)
    if decoded.access([value] * len(REGISTERS)) is not None:
        pattern = decoded.pattern(lambda _: (0, code), [value] * len(REGISTERS))
        assert pattern in ("strided", "light", "irregular")


@given(st.randoms(use_true_random=False), st.integers(20, 34))
def test_an_arrays_size_is_found_beside_another_array(random, bits):
    stride = (1 << bits) // 20
    addresses = [HEAP + n * stride + random.randrange(stride // 2) for n in range(20)]
    low, high = extent([*addresses, 1 << 20, (1 << 20) + 64], addresses[3])
    assert 0.8 < (high - low) / (1 << bits) < 1.25


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 20))))
def test_overlapping_extents_count_once(spans):
    points = {point for low, length in spans for point in range(low, low + length)}
    assert covered((low, low + length) for low, length in spans) == len(points)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 20)), max_size=8))
def test_a_later_mapping_covers_earlier_ones(spans):
    maps, expected = CodeMaps(), {}
    for number, (start, length) in enumerate(spans):
        maps.add(1, Mapping(start, start + length, 100, str(number)))
        expected |= {start + n: (str(number), 100 + n) for n in range(length)}
    found = {a: (m.path, m.offset + a - m.start) for a in range(61) if (m := maps.find(1, a))}
    assert found == expected


def test_symbols_agree_with_nm_and_survive_damage(kernels):
    code = kernels.read_bytes()
    listing = subprocess.run(["nm", kernels], capture_output=True, text=True, check=True).stdout
    address = next(int(line[:16], 16) for line in listing.splitlines() if line.endswith(" horner"))
    assert Symbols(reader(code)).find(address + 5, reader(code)) == ("horner", address)
    for length in (0, 10, 64, 500, len(code) - 100):
        assert Symbols(reader(code[:length])).find(address, reader(code)) is None


def test_every_byte_of_crowded_and_long_functions_is_named(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    sizes = [1, 3, 70, 200_000, 5, 64, 1] * 3
    source = "".join(
        f".type f{n},%function\nf{n}: .skip {size}\n.size f{n},{size}\n.skip 1\n"
        for n, size in enumerate(sizes)
    )
    command = ["cc", "-shared", "-nostdlib", "-xassembler", "-", "-o", tmp_path / "a.so"]
    subprocess.run(command, input='.text\n.ascii "mark"\n' + source, text=True, check=True)
    code = (tmp_path / "a.so").read_bytes()
    symbols, start = Symbols(reader(code)), code.index(b"mark") + 4
    for n, size in enumerate(sizes):
        for inside in (0, size // 2, size - 1):
            assert symbols.find(start + inside, reader(code)) == (f"f{n}", start)
        assert symbols.find(start + size, reader(code)) is None
        start += size + 1


@pytest.mark.parametrize(
    ("body", "moved", "cycles", "is_chained"),
    [
        ("addsd xmm0, [rsi+rax*8]; here: add rax, 1; cmp rax, rdx", 8, 3, False),
        ("vmovupd ymm0, [rsi+rax]; here: vmovupd [rdi+rax], ymm0; add rax, 32", 64, 1, False),
        ("mov rsi, [rsi]; here: dec ecx", 8, 4, True),
        ("mov eax, [rdi]; add rdx, [rsi+rax*8]; here: add rdi, 4", 12, 1, False),
    ],
)
def test_a_turn_of_the_loop_has_its_bytes_and_its_cycles(assemble, body, moved, cycles, is_chained):
    decoded, read = assemble(body)
    decoded.pattern(read, registers())
    assert decoded.turn[1:] == (moved, cycles, is_chained)


@pytest.mark.parametrize(
    ("access", "stride"),
    [
        ("mov rdx, [rax]; addsd xmm0, [rdx+rcx]", 0),
        ("mov rdx, [rax]; addsd xmm0, [rdx+16]", None),
        ("mov rdx, [rax]; addsd xmm0, [rcx+rdx*8]", None),
        ("mov rdx, [rdx]; addsd xmm0, [rdx+rcx]", None),
    ],
    ids=["a column", "a field", "a gather", "a chase"],
)
def test_a_walk_across_rows_is_told_from_other_pointers(assemble, access, stride):
    decoded, read = assemble(f"{access}; here: add rax, 24")
    decoded.pattern(read, registers())
    assert decoded.turn.stride == stride


@pytest.mark.parametrize(
    ("work", "is_plain"),
    [
        ("addsd xmm1, xmm0", True),
        ("vfmadd231sd xmm1, xmm0, xmm0", True),
        ("mulsd xmm0, xmm2; movsd [rdi+rax], xmm0", True),
        ("addsd xmm1, xmm0; movsd [rdi+rax], xmm1", False),
        ("mulsd xmm1, xmm2; addsd xmm1, xmm0", False),
        ("divsd xmm0, xmm1; movapd xmm1, xmm0", False),
        ("mulsd xmm0, xmm2; movsd [rsi+rax+8], xmm0", False),
    ],
    ids=["sum", "dot", "scale", "running sum", "filter", "fraction", "through memory"],
)
def test_a_recurrence_is_no_plain_loop(assemble, work, is_plain):
    decoded, _ = assemble(f"movsd xmm0, [rsi+rax]; here: {work}; add rax, 8")
    assert decoded.traits.is_plain == is_plain


@pytest.mark.parametrize(
    ("before", "depth", "follows_test"),
    [
        ("cmp dword ptr [rsi], 5; jg top", 0, True),
        ("add rsi, 4; cmp [rsi], edx; jg top; nop", 0, True),
        ("test al, 1; je top; inc rbx", 1, True),
        ("add rax, 1; cmp rax, rdx; jl top", 0, False),
        ("dec ecx; jne top", 0, False),
        ("dec ecx; jne top; inc r8; inc r9; inc r10", None, None),
    ],
)
def test_a_branch_on_data_is_told_from_one_on_a_counter(assemble, before, depth, follows_test):
    traits = assemble(f"{before}; xor edi, edx; here: inc rbx")[0].traits
    assert (traits.block_depth, traits.follows_test) == (depth, follows_test)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("few", "hot_share"), [(64, 1), (64, 0), (2, 0.3)])
def test_repeats_tell_a_few_spread_lines_from_many(seed, few, hot_share):
    chance, revisits = random.Random(seed), Revisits()
    hot = [chance.randrange(1 << 32) for _ in range(few)]
    addresses = [
        chance.choice(hot) if n % 10 < 10 * hot_share else chance.randrange(1 << 32)
        for n in range(1000)
    ]
    for address in addresses:
        revisits.add(address)
    assert revisits.touched(addresses[-24:]) == (64 * 512 if hot_share == 1 else math.inf)
