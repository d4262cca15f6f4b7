"""What real PMUs do wrong, on the simulated kernel."""

import errno
import resource

import pytest

from counterd.collectors.counters.names import parse_events
from counterd.collectors.counters.plan import Plan
from counterd.collectors.counters.selftest import check_pmu
from counterd.collectors.perf_event import (
    EXCLUDE_KERNEL,
    TYPE_HARDWARE,
    TYPE_SOFTWARE,
    Attr,
    Target,
)
from counterd.report.wording.gaps import gap_sentence
from counterd.store.counters import EventRow
from counterd.verdict.counters import Counters
from tests.counters.stand_in import INTEL, JOB, PINNED, Kernel, Recorder, add_pmu, make_tree, write

TICK_NS = 100_000_000
BRANCHES = "BR_INST_RETIRED.ALL_BRANCHES"


@pytest.fixture
def root(tmp_path):
    return make_tree(tmp_path, "skylake")


@pytest.fixture
def kernel(monkeypatch):
    kernel = Kernel(monkeypatch)
    kernel.rates = {0xC4: 0.2}
    return kernel


@pytest.fixture
def start(kernel, root):
    def recorder(events=None, **options):
        plan = Plan(parse_events(events, root) if events else (), root=root)
        return Recorder(kernel, plan, **options)

    return recorder


def hardware_fails(code):
    return lambda attr, target: code if attr.type != TYPE_SOFTWARE else None


@pytest.mark.parametrize(
    ("fault", "paranoid", "state", "fix"),
    [
        ({}, 2, "working", ""),
        ({"refuse": hardware_fails(errno.ENOENT)}, 2, "absent", "pass the PMU through"),
        ({"refuse": hardware_fails(errno.EBUSY)}, 2, "busy", "stop the other tool"),
        ({"counters": -1, "refuse": lambda *_: None}, 2, "busy", "nmi_watchdog=0"),
        ({"rates": {"instructions": 395e-9}}, 2, "implausible", "hypervisor"),
        ({"rates": {"cycles": 0}}, 2, "implausible", "hypervisor"),
        ({"refuse": lambda *_: errno.EACCES}, 3, "denied", "perf_event_paranoid=2"),
        ({"refuse": lambda *_: errno.EPERM}, 2, "denied", "--cap-add PERFMON"),
    ],
)
def test_the_self_test_names_the_state_and_its_fix(fault, paranoid, state, fix, kernel, root):
    vars(kernel).update(fault)
    write(root / "proc/sys/kernel/perf_event_paranoid", paranoid)
    status = check_pmu(root)
    assert status.state == state
    assert fix in status.fix
    assert not kernel.events


def test_an_implausible_pmu_loses_only_hardware_events(kernel, start):
    kernel.rates["instructions"] = 1e-6
    recorder = start()
    recorder.run(2)
    job = recorder.finish()
    counts = Counters(job).counts
    assert (counts["task-clock"], counts["cycles"]) == (200, None)
    assert [note.state for note in job.notes] == ["invalid"]


def test_forbidden_perf_event_gives_a_note_and_no_zero(kernel, start):
    kernel.refuse = lambda *_: errno.EACCES
    recorder = start()
    recorder.run(1)
    job = recorder.finish()
    assert set(Counters(job).counts.values()) == {None}
    assert Counters(job).diagnosis() is None
    assert [note.state for note in job.notes] == ["denied"]


def test_user_mode_is_recorded_and_kernel_events_are_missing(kernel, start):
    kernel.refuse = lambda attr, _: None if attr.flags & EXCLUDE_KERNEL else errno.EACCES
    recorder = start()
    recorder.run(3)
    job = recorder.finish()
    counters = Counters(job)
    assert counters.counts["context-switches"] is counters.counts["power/energy-pkg/"] is None
    assert counters.counts["page-faults"] == 0
    assert {row.mode for row in job.rows("events", EventRow) if row.state == "counted"} == {"user"}
    assert any("only user mode" in line for line in map(gap_sentence, counters.gaps()))


def test_an_unsupported_event_does_not_take_its_group_along(kernel, start):
    kernel.refuse = lambda attr, _: errno.ENOENT if attr.config == 0xBAD else None
    recorder = start("rc4,rbad,rc5")
    recorder.run(1)
    counters = Counters(recorder.finish())
    assert [counters.counts[name] for name in ("rc4", "rbad", "rc5")] == [2e7, None, 1e6]
    assert "rbad: not supported on this machine" in map(gap_sentence, counters.gaps())


@pytest.mark.parametrize("counters", [1, 2, 3, 4])
def test_groups_are_split_until_they_run_beside_cycles(counters, kernel, start):
    kernel.counters = counters
    recorder = start()
    recorder.run(12)
    result = Counters(recorder.finish())
    assert None not in result.counts.values()
    assert result.counts["instructions"] == 1.5 * 12 * TICK_NS
    assert result.counts[BRANCHES] == pytest.approx(0.2 * 12 * TICK_NS)
    share = result.metrics["branch_share"]
    assert share.coverage < 0.5
    assert share.low <= share.value <= share.high


def test_a_group_that_never_runs_has_no_estimate(kernel, start):
    recorder = start("rc4,rc5")
    kernel.counters = 1  # someone pins events after the probe
    recorder.run(3)
    counters = Counters(recorder.finish())
    assert counters.counts["rc4"] is None
    assert "rc4, rc5: not counted" in map(gap_sentence, counters.gaps())


def test_a_code_that_reads_zero_feeds_no_metric(kernel, start):
    kernel.rates[0x412E] = 0
    recorder = start()
    recorder.run(3)
    counters = Counters(recorder.finish())
    assert "llc_fills_pki" not in counters.metrics
    assert any("did not work" in line for line in map(gap_sentence, counters.gaps()))


def test_a_sleeping_job_counts_zero_and_is_left_alone(kernel, start):
    recorder = start()
    recorder.run(1, asleep=True)
    switches, rows = kernel.switches, recorder.writer.waiting_rows
    recorder.run(20, asleep=True)
    assert kernel.switches == switches
    assert recorder.writer.waiting_rows == rows + 20  # the ticks themselves
    counters = Counters(recorder.finish())
    assert counters.counts["task-clock"] == counters.counts["cycles"] == 0
    assert "ipc" not in counters.metrics


def test_a_pause_frees_the_pmu_and_lowers_coverage(kernel, start):
    recorder = start()
    recorder.run(2)
    recorder.source.pause()
    recorder.run(2)
    assert {e.attr.type for e in kernel.events.values() if e.on and e.members} == {TYPE_SOFTWARE}
    recorder.source.resume()
    recorder.run(4)
    counters = Counters(recorder.finish())
    assert counters.counts["instructions"] == pytest.approx(1.5 * 8 * TICK_NS)
    assert counters.metrics["ipc"].coverage == pytest.approx(0.75)
    assert counters.metrics["package_watts"].coverage == pytest.approx(0.75)


def test_turns_beside_another_recorders_pinned_group_count_every_event(kernel, start):
    recorder, other = start(), Attr(TYPE_HARDWARE, 1, flags=PINNED)
    kernel.open(other, JOB)
    for kept in ("software", "rotating", "software", "always"):
        recorder.source.pause(but_for=kept)
        recorder.run(1)
    counts = Counters(recorder.finish()).counts
    assert counts["instructions"] == pytest.approx(1.5 * 4 * TICK_NS)
    assert counts[BRANCHES] == pytest.approx(0.2 * 4 * TICK_NS)


def test_hybrid_cores_are_counted_apart_and_invent_no_work(kernel, root, start):
    devices = root / "sys/bus/event_source/devices"
    (devices / "cpu").rename(devices / "cpu_core")
    write(devices / "cpu_core/cpus", "0-1023")
    add_pmu(root, "cpu_atom", 10, INTEL, cpus="1024-1031")
    kernel.core_share = {4: 0.99, 10: 0.01}
    recorder = start()
    recorder.run(4)
    counters = Counters(recorder.finish())
    assert counters.counts["cpu_atom/cycles/"] == pytest.approx(0.01 * 1.5 * 4 * TICK_NS)
    assert counters.signals()["instructions"] == pytest.approx(1.5 * 4 * TICK_NS)
    assert counters.signals()["branches"] == pytest.approx(0.01 * 4 * TICK_NS)


def test_a_cpu_that_goes_offline_is_opened_again(kernel, start):
    cpus = [Target(cpu=cpu, cgroup_fd=3) for cpu in (0, 5)]
    recorder = start("cs", targets=cpus)
    recorder.run(1)
    for event in kernel.events.values():
        event.broken = event.target.cpu == 5
    kernel.refuse = lambda _, target: errno.ENODEV if target.cpu == 5 else None
    recorder.run(1)
    recorder.source.watch(cpus)
    recorder.run(1)
    kernel.refuse = lambda *_: None
    recorder.source.watch(cpus)
    recorder.run(1)
    assert Counters(recorder.finish()).counts["task-clock"] == 200 + 100 + 100 + 200


def test_an_empty_cpumask_and_a_reset_energy_counter_give_no_number(kernel, root, start):
    for name in ("imc_0", "imc_1"):
        write(root / f"sys/bus/event_source/devices/uncore_{name}/cpumask", "")
    kernel.rates[2] = 100 * 2**32 / 1e9
    recorder = start()
    recorder.run(2)
    for event in kernel.events.values():
        event.value *= event.attr.type != 20
    recorder.run(2)
    metrics = Counters(recorder.finish()).metrics
    assert "dram_gb_s" not in metrics
    assert metrics["package_watts"][::3] == pytest.approx((200, 0.75))


def test_too_few_descriptors_cost_the_last_groups_only(kernel, start, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 1024))
    recorder = start(targets=[Target(pid=pid) for pid in range(100, 200)])
    assert len(kernel.events) < 1024
    recorder.run(2)
    job = recorder.finish()
    assert Counters(job).counts["instructions"] == 100 * 1.5 * 2 * TICK_NS
    assert Counters(job).counts[BRANCHES] is None
    assert "ulimit -n" in job.notes[0].text


def test_a_thread_that_is_gone_is_skipped(kernel, start):
    kernel.refuse = lambda _, target: errno.ESRCH if target.pid == 7 else None
    recorder = start(targets=[Target(pid=7), JOB])
    recorder.run(1)
    job = recorder.finish()
    assert Counters(job).counts["task-clock"] == 100
    assert not job.notes


@pytest.mark.parametrize("later_events", ["rc4", "rc5,rc4,faults"])
def test_a_resumed_job_adds_up(later_events, start):
    first = start("rc4")
    first.run(2)
    first.finish()
    second = start(later_events, writer=first.writer, ticks=2)
    second.run(3)
    counts = Counters(second.finish()).counts
    assert (counts["task-clock"], counts["rc4"]) == (500, 0.2 * 5 * TICK_NS)


def test_the_long_view_scales_each_tick(start):
    recorder = start()
    recorder.run(1)
    query = "SELECT estimate, raw FROM counter_values WHERE job = ?1 AND event = ?2"
    ((estimate, raw),) = recorder.finish().query(query, BRANCHES)
    assert raw < estimate == pytest.approx(0.2 * TICK_NS)


def test_turns_go_to_the_likely_cause_of_stalls(kernel, root, start):
    write(root / "sys/devices/system/cpu/smt/active", 0)  # so top-down is one group

    def coverage(rates):
        kernel.rates = {0xC4: 0.2, 0x10E: rates[0x2C2], 0x10D: 1e-4} | rates
        recorder = start()
        recorder.run(20)
        counters = Counters(recorder.finish())
        assert counters.counts[BRANCHES] == pytest.approx(0.2 * 20 * TICK_NS)
        assert counters.metrics["ipc"].coverage == 1
        return counters.metrics["llc_mpki"].coverage, counters.metrics["frontend_bound"].coverage

    waiting = coverage({"instructions": 0.4, 0x2C2: 0.5, 0x140014A3: 1.0, 0x40004A3: 1.1})
    starved = coverage({"instructions": 1.0, 0x2C2: 1.1, 0x19C: 4.0})
    assert waiting[0] > 1.5 * starved[0]
    assert starved[1] > 1.5 * waiting[1]


def test_an_always_on_group_that_was_pushed_out_comes_back(kernel, start):
    recorder = start()
    recorder.run(2)
    kernel.counters = -1  # someone pins events on every counter
    recorder.run(2)
    kernel.counters = 4
    recorder.run(4)
    counters = Counters(recorder.finish())
    assert counters.counts["instructions"] == pytest.approx(1.5 * 8 * TICK_NS)
    assert counters.metrics["ipc"].coverage == pytest.approx(0.75)


@pytest.mark.parametrize("free", [1, 2, 3, 4, 9])
def test_counters_that_are_to_stay_free_are_never_used(free, kernel, root):
    recorder = Recorder(kernel, Plan(free_counters=free, root=root))
    for _ in range(60):
        recorder.run(1)
        on = [e for e in kernel.events.values() if e.leader.on and e.target == JOB]
        assert kernel._needed(on) <= max(4 - free, 0)
    counts = Counters(recorder.finish()).counts
    assert counts["instructions"] == 1.5 * 60 * TICK_NS
    assert counts.get(BRANCHES) == (pytest.approx(0.2 * 60 * TICK_NS) if free < 4 else None)


def test_a_job_that_wakes_between_two_reads_loses_no_counts(kernel, start):
    recorder = start()
    recorder.run(1, asleep=True)
    for event in kernel.events.values():
        event.value += 7 * (event.attr[:2] == (TYPE_SOFTWARE, 2))
    recorder.run(1, asleep=True)
    recorder.run(1)
    assert Counters(recorder.finish()).counts["page-faults"] == 7
