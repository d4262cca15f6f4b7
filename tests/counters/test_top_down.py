"""Top-down on the simulated kernel, against the vendors' formulas worked out by hand."""

import errno

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.classifiers.core.signals import compute_signals, find_recipes
from counterd.collectors.counters.names import parse_events
from counterd.collectors.counters.plan import Plan
from counterd.verdict.counters import Counters
from tests.counters.stand_in import PROCESSORS, Kernel, Recorder, make_hybrid, make_tree, write

LEVEL_ONE = ("retiring", "frontend_bound", "bad_speculation", "backend_bound")
ONE_THREAD_ACTIVE, REF_XCLK, RETIRED, ISSUED, NOT_DELIVERED = 0x23C, 0x13C, 0x2C2, 0x10E, 0x19C
NO_RECOVERY = {0x10D: 0, 0x100030D: 0}


@pytest.fixture
def record(monkeypatch, tmp_path):
    """Rates are counts a cycle."""

    def counted(table, rates, change=lambda root: None, **of_kernel):
        kernel = Kernel(monkeypatch, PROCESSORS[table][1])
        vars(kernel).update(of_kernel, rates={"cycles": 1, "instructions": 1.5, **rates})
        change(make_tree(tmp_path, table))
        recorder = Recorder(kernel, Plan(root=tmp_path))
        recorder.run(10)
        return recorder.finish()

    return counted


def shares(job, names=LEVEL_ONE):
    metrics = Counters(job).metrics
    return pytest.approx([metrics[name].value for name in names], abs=1e-3)


@pytest.mark.parametrize("table", ["haswell", "broadwell", "skylake"])
@pytest.mark.parametrize(("alone", "slots"), [(0, 2), (0.5, 3), (1, 4)])
def test_a_busy_sibling_takes_half_of_the_slots(table, alone, slots, record):
    rates = {RETIRED: 1.6, ISSUED: 1.7, NOT_DELIVERED: 0.2, **NO_RECOVERY}
    job = record(table, rates | {REF_XCLK: 0.01, ONE_THREAD_ACTIVE: 0.01 * alone})
    assert shares(job) == [1.6 / slots, 0.2 / slots, 0.1 / slots, 1 - 1.9 / slots]


def test_without_smt_a_thread_has_all_slots(record):
    def switch_off(root):
        write(root / "sys/devices/system/cpu/smt/active", 0)

    job = record("skylake", {RETIRED: 2, ISSUED: 2, ONE_THREAD_ACTIVE: 0}, switch_off)
    assert shares(job, ["retiring"]) == [0.5]
    assert "CPU_CLK_UNHALTED.REF_XCLK" not in Counters(job).counts


def test_skylake_weighs_cycles_on_two_ports_by_retiring(record):
    rates = {RETIRED: 2, ISSUED: 2, NOT_DELIVERED: 0, **NO_RECOVERY}
    rates |= {0x140014A3: 0.1, 0x40004A3: 0.15, 0x40A6: 0.02, 0x2A6: 0.1, 0x4A6: 0.4}
    expected = 0.5 * (0.1 + 0.02) / (0.15 + 0.1 + 0.5 * 0.4 + 0.02)
    assert shares(record("skylake", rates), ["memory_bound"]) == [expected]


INTEL_SLOTS = {0x400: 5, 0x8000: 2, 0x8100: 1, 0x8200: 1, 0x8300: 1}
ARM_OPS = {0x3A: 1.5, 0x3B: 2, 0x10: 0.01}


@pytest.mark.parametrize(
    ("table", "rates", "expected"),
    [
        ("ice_lake", INTEL_SLOTS | {0x100D: 0.5, 0x104010D: 0.02}, [0.4, 0.1, 0.28, 0.22]),
        ("sapphire_rapids", INTEL_SLOTS | {0x10AD: 0.5}, [0.4, 0.1, 0.3, 0.2]),
        ("granite_rapids", INTEL_SLOTS | {0x10AD: 0.5}, [0.4, 0.1, 0.3, 0.2]),
        ("gracemont", {0xC2: 2, 0x71: 1, 0x74: 1.5}, [0.4, 0.2, 0.1, 0.3]),
        ("sierra_forest", {0x72: 3, 0x71: 0.6, 0x73: 0.6, 0x74: 1.8}, [0.5, 0.1, 0.1, 0.3]),
        ("neoverse_n2", ARM_OPS | {0x3E: 1, 0x3D: 2, 0x3F: 3}, [0.3, 0.19, 0.14, 0.37]),
        ("neoverse_n2_r0p2", ARM_OPS | {0x3E: 2, 0x3D: 2, 0x3F: 4}, [0.3, 0.19, 0.14, 0.37]),
        (
            "neoverse_v3",
            ARM_OPS | {0x3E: 2, 0x3D: 4, 0x3F: 6, 0x8162: 0.05},
            [0.3, 0.15, 0.15, 0.4],
        ),
    ],
)
def test_level_one(table, rates, expected, record):
    assert shares(record(table, rates)) == expected


@pytest.mark.parametrize("table", ["zen2", "zen3"])
def test_an_empty_queue_of_operations_is_the_front_end_on_zen(table, record):
    job = record(table, {0xA9: 0.6, 0xC3: 1e-4, 0x4843: 1e-6, 0x1F72: 1e-6, 0xFF72: 1e-6})
    assert Counters(job).diagnosis().label == "frontend"


@pytest.mark.parametrize(("on_big", "memory"), [(1, 0.1), (0.5, 0.35), (0, 0.6)])
def test_each_core_type_of_alder_lake_has_its_own_table(on_big, memory, record):
    rates = INTEL_SLOTS | {0x8700: 0.5, 0xC2: 1, 0x71: 0.5, 0x74: 3.4, 0x734: 0.6, 0xF405: 0}
    job = record("alder_lake", rates, make_hybrid, core_share={4: on_big, 10: 1 - on_big})
    assert shares(job, ["memory_bound"]) == [memory]
    assert "cpu_atom/MEM_LOAD_RETIRED.L3_MISS/" not in Counters(job).counts


def test_a_vendor_name_stays_on_the_cores_whose_code_it_has(tmp_path):
    root = make_hybrid(make_tree(tmp_path, "alder_lake"))
    name = "DTLB_LOAD_MISSES.WALK_COMPLETED"
    assert [event[1:] for event in parse_events(f"{name}:u,cpu_atom/{name}/", root)] == [
        ("cpu_core/event=0x12,umask=0x0e/", "user"),
        ("cpu_atom/event=0x08,umask=0x0e/", "all"),
    ]


def test_memory_controllers_that_will_not_open_are_named(record):
    job = record("skylake", {}, refuse=lambda attr, _: errno.EINVAL if attr.type >= 30 else None)
    (note,) = job.notes
    assert "uncore_imc" in note.text and "EINVAL" in note.text


def test_a_core_count_that_goes_back_costs_one_tick(monkeypatch, tmp_path):
    kernel = Kernel(monkeypatch)
    recorder = Recorder(kernel, Plan(root=make_tree(tmp_path, "skylake")))
    recorder.run(4)
    for event in kernel.events.values():
        if event.attr[:2] == (0, 1):
            event.value *= 0.3
    recorder.run(4)
    ipc = Counters(recorder.finish()).metrics["ipc"]
    assert (ipc.value, ipc.coverage) == pytest.approx((1, 7 / 8))


@given(*[st.floats(0, 1e12).map(round)] * 3)
def test_a_formula_is_ordinary_arithmetic(a, b, c):
    formulas = {"first": ["A - 2 * B"], "second": ["B + first * A / C / 4"]}
    recipes = find_recipes(formulas, {name: name.upper() for name in "abc"})
    expected = {"first": a - 2 * b} | ({"second": b + (a - 2 * b) * a / c / 4} if c else {})
    assert compute_signals([recipes], {"A": a, "B": b, "C": c}) == pytest.approx(expected)
