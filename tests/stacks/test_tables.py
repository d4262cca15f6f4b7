"""Our reading of unwind tables, against pyelftools'."""

import platform
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

from counterd.collectors.samples.elf import Elf, build_of, reader_of
from counterd.collectors.samples.maps import parse_maps
from counterd.collectors.stacks.dwarf import Cursor, Unknown, evaluate
from counterd.collectors.stacks.tables import UnwindTable


def mapped(name):
    paths = (each.path for each in parse_maps(Path("/proc/self/maps").read_bytes()))
    return Path(next(path for path in paths if Path(path).name.startswith(name)))


def assert_agrees(path):
    read = reader_of(path.read_bytes())
    table, elf, rows = UnwindTable(read), Elf(read), 0
    with path.open("rb") as file:
        entries = [e for e in ELFFile(file).get_dwarf_info().EH_CFI_entries() if isinstance(e, FDE)]
    for entry in random.Random(1).sample(entries, min(len(entries), 300)):
        if any(each.opcode == 0x2E for each in entry.instructions):  # which pyelftools lacks
            continue
        end = entry["initial_location"] + entry["address_range"]
        for row in (row for row in entry.get_decoded().table if row["pc"] < end):
            rule, top = table.rule(elf.offset_of(row["pc"]), read), row["cfa"]
            assert bool(rule.expression) == bool(top.expr)
            assert top.expr or (rule.base, rule.offset) == (top.reg, top.offset)
            saved = {n: r.arg for n, r in row.items() if type(n) is int and r.type == "OFFSET"}
            assert {n: at for n, at in rule.saved if isinstance(at, int)} == saved
            rows += 1
    assert rows > 300


def test_the_loaders_rules():
    assert_agrees(mapped("ld-"))


def test_a_static_programs_rules(program):
    try:
        _, (binary,) = program("empty.c", "int main() {}", "-static")
    except subprocess.CalledProcessError:
        pytest.skip("needs a static C library")
    assert_agrees(binary)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32))
def test_damaged_tables_give_a_rule_or_none(seed):
    data, chance = bytearray(mapped("ld-").read_bytes()), random.Random(seed)
    for _ in range(len(data) // 50):
        data[chance.randrange(4096, len(data))] = chance.randrange(256)
    table = UnwindTable(read := reader_of(bytes(data)))
    rules = [table.rule(place, read) for place in range(0, len(data), 997)]
    assert all(rule is None or rule.function is not None for rule in rules)


@given(st.integers(-(2**63), 2**63))
def test_signed_numbers(value):
    code, rest = bytearray(), value
    while not -64 <= rest < 64:
        code.append(rest & 0x7F | 0x80)
        rest >>= 7
    assert Cursor(bytes([*code, rest & 0x7F])).signed() == value


def test_the_expression_of_a_linkage_table():
    code = bytes.fromhex("770880003f1a3b2a332422")  # 8 more from an entry's 11th byte on

    def top(pc):
        return evaluate(code, [*[None] * 7, 1000, *[None] * 8, pc], None)

    assert (top(0x1020), top(0x102B)) == (1008, 1016)
    with pytest.raises(Unknown):
        top(None)


@pytest.mark.skipif(not shutil.which("readelf"), reason="needs readelf")
def test_the_build_id_is_the_linkers():
    notes = subprocess.check_output(["readelf", "-n", mapped("libc")], text=True)
    assert f"Build ID: {build_of(mapped('libc').read_bytes()[:4096])}\n" in notes


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 is decoded")
def test_a_prologue_that_aligns_the_stack():
    from counterd.collectors.stacks.prologue import rule_after

    # sub rsp, 96; mov [rsp], rbx; mov [rsp+8], rbp; mov rbx, rsp; sub rsp, 0x7080; and rsp, -4096
    code = bytes.fromhex("4883ec60 48891c24 48896c2408 4889e3 4881ec80700000 4881e400f0ffff")
    assert rule_after(code)[:4] == (3, 104, None, ((16, -8), (3, -104), (6, -96)))
    assert rule_after(code[:4])[:2] == (7, 104)
    assert rule_after(code[-7:]) is None
