"""`doctor --verify` on simulated PMUs, right and wrong, and on the files of real runs."""

import errno
import getpass
import json
import socket
from pathlib import Path

import pytest

from counterd.base.decoding import decode
from counterd.collectors import limits, machine
from counterd.collectors.counters import tables
from counterd.collectors.counters.plan import Plan
from counterd.recording import environment
from counterd.report.wording.gaps import gap_sentence
from counterd.store import verifications
from counterd.store.reader import read_jobs
from counterd.store.verifications import VERIFIED, Verification
from counterd.verdict.counters import Counters
from counterd.verdict.processors import interpret_events
from counterd.verification import counting
from counterd.verification.comparing import Comparer
from counterd.verification.verify import save, verify
from counterd.verification.view import comparison_table
from tests.counters import simulated_core
from tests.counters.stand_in import PROCESSORS, Kernel, Recorder, make_hybrid, make_tree, write
from tests.counters.test_known_kernels import CACHES, EVERYTHING

FIXTURES = sorted(Path(__file__).with_name("verified").glob("*.json"))
LEVEL_ONE = {"slots", "retiring_slots", "frontend_slots", "bad_speculation_slots", "backend_slots"}


class Node:
    def __init__(self, monkeypatch, root, table):
        self.monkeypatch, self.root, self.table = monkeypatch, make_tree(root, table), table
        self.linux = Kernel(monkeypatch, PROCESSORS[table][1], fixed=table != "zen4")
        model = getattr(simulated_core, table, simulated_core.skylake)
        self.runner = simulated_core.SimulatedRunner(self.linux, model)
        monkeypatch.setattr(counting, "Runner", lambda cpu: self.runner)

    def change_table(self, section, name, value):
        self.monkeypatch.setitem(getattr(tables.load_table(self.table), section), name, value)
        interpret_events.cache_clear()

    def verify(self):
        self.result = verify(self.root)
        assert not self.linux.events
        return self.states("failed")

    def states(self, state):
        return {each.signal for each in self.result.outcomes if each.state == state}

    def record(self):
        """A job that mispredicts much."""
        self.linux.rates = {0xC4: 0.3, 0xC5: 0.05, 0x2C2: 1.5, 0x10E: 4.5}
        recorder = Recorder(self.linux, Plan(root=self.root))
        environment.describe_machine(recorder.writer)
        recorder.run(10)
        return recorder.finish()


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(verifications, "SITE_FOLDER", tmp_path / "site")


@pytest.fixture
def make_node(monkeypatch, tmp_path):
    described = environment.this_machine()._replace(virtual=False)
    for module in ("recording.environment", "verification.verify"):
        monkeypatch.setattr(f"counterd.{module}.this_machine", lambda: described)
    monkeypatch.setattr(machine, "data_caches", lambda cpu: CACHES)
    monkeypatch.setattr(machine, "cpuinfo", lambda: EVERYTHING)
    monkeypatch.setattr(limits, "free_memory", lambda: 8 << 30)
    yield lambda table: Node(monkeypatch, tmp_path / table, table)
    interpret_events.cache_clear()


@pytest.fixture
def node(make_node):
    return make_node("skylake")


@pytest.mark.parametrize(
    ("table", "untried"),
    [("skylake", {"itlb_misses"}), ("zen4", {"itlb_misses", "sibling_slots"})],
)
def test_a_correct_pmu_passes(table, untried, make_node):
    node = make_node(table)
    assert not node.verify()
    assert node.states("not checked") == untried
    assert node.states("passed") > LEVEL_ONE | {"flops", "llc_misses", "dram_bytes", "cycles"}
    assert "512-bit single" in comparison_table(node.result)


def scaled(code, factor):
    return lambda counts, _: counts.update({code: factor * counts.get(code, 0)})


FP = "FP_ARITH_INST_RETIRED"


@pytest.mark.parametrize(
    ("section", "name", "value", "failed"),
    [
        ("events", "DTLB_LOAD_MISSES.WALK_COMPLETED", "event=0x12,umask=0x0e", {"dtlb_misses"}),
        ("events", "BR_MISP_RETIRED.ALL_BRANCHES", "event=0xc4", {"branch_misses"}),
        ("events", "MEM_LOAD_RETIRED.L3_MISS", "event=0xd1,umask=0x10", {"llc_misses"}),
        ("events", f"{FP}.8_FLOPS", "event=0xc7,umask=0x18", {"flops", "vector_ops"}),
        ("signals", "flops", f"{FP}.SCALAR + 4 * {FP}.4_FLOPS + 8 * {FP}.8_FLOPS", {"flops"}),
        ("signals", "memory_stalls", "CYCLE_ACTIVITY.STALLS_TOTAL", {"memory_stalls"}),
        ("signals", "slots", "cycles", {"slots", "retiring_slots"}),
        ("signals", "frontend_slots", "UOPS_ISSUED.ANY", {"slots", "frontend_slots"}),
    ],
)
def test_a_wrong_code_or_formula_fails_its_signal(section, name, value, failed, node):
    node.change_table(section, name, value)
    found = node.verify()
    assert found >= failed and found - failed <= (LEVEL_ONE if "slots" in failed else set())


def test_a_wrong_scale_fails_its_signal(node):
    for box in (0, 1):
        folder = node.root / f"sys/bus/event_source/devices/uncore_imc_{box}"
        write(folder / "events/cas_count_read.scale", 2**-12)
    node.runner.fault = scaled(0x81D0, 2)
    assert node.verify() == {"dram_bytes", "loads"}


def test_one_disturbed_run_fails_nothing(node):
    upsets = iter([3] * 5)
    node.runner.fault = lambda counts, _: scaled("instructions", next(upsets, 1))(counts, _)
    assert not node.verify()


def test_what_cannot_be_tested_is_neither_passed_nor_failed(node, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 100 << 20)
    node.runner.illegal = ("stores", "512-bit single")
    node.linux.refuse = lambda attr, _: errno.EACCES if attr.type >= 20 else None
    assert not node.verify()
    assert node.states("not checked") > {"stores", "llc_misses", "dtlb_misses"}
    assert "flops" in node.states("passed") and "CAP_PERFMON" in node.result.remarks[0]
    assert "not checked: it could not run (Illegal instruction)" in comparison_table(node.result)


def test_counters_that_another_tool_takes_are_not_checked(node):
    node.runner.fault = lambda *_: setattr(node.linux, "counters", 3)
    assert not node.verify()
    assert node.states("not checked") > LEVEL_ONE | {"llc_misses", "flops"}


def test_a_busy_sibling_leaves_shares_and_memory_traffic_unchecked(node):
    busy = iter(range(0, 10**9, 1000))
    for cpu in range(1024):
        write(node.root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", 4096)

    def disturb(counts, _):
        write(node.root / "proc/stat", f"cpu\ncpu4096 {next(busy)} 0 0 0 0 0 0 0")
        counts |= {0x19C: 2 * counts["cycles"], 0x304: 9}

    disturb({"cycles": 0}, None)
    node.runner.fault = disturb
    assert not node.verify()
    assert node.states("not checked") > {"slots", "frontend_slots", "dram_bytes", "memory_stalls"}


def test_each_core_type_is_checked_by_its_own_table(make_node):
    node = make_node("alder_lake")
    make_hybrid(node.root, atoms="0")
    assert "dtlb_misses" in node.verify()  # Skylake's code, which the efficient cores share
    (walks,) = (each for each in node.result.outcomes if each.signal == "dtlb_misses")
    states = {each.kernel: each.state for each in walks.comparisons}
    assert states["chase over pages on cpu_core"] == "failed"
    assert states["chase over pages on cpu_atom"] == "passed"
    assert "scalar single on cpu_atom" not in comparison_table(node.result)


def test_a_failed_signal_feeds_no_label_until_it_passes(node):
    assert Counters(node.record()).diagnosis().label == "branch"
    node.runner.fault = lambda counts, _: counts.update({0xC5: 0, 0x10E: 4 * counts["cycles"]})
    node.verify()
    save(node.result, for_site=True)
    counters = Counters(node.record())
    assert counters.diagnosis().label != "branch"
    assert not counters.metrics.keys() & {"branch_mpki", "bad_speculation", "backend_bound"}
    assert any("branch misses" in s and "--verify" in s for s in map(gap_sentence, counters.gaps()))

    node.runner.fault, node.runner.illegal = lambda *_: None, ("coin flips",)
    node.verify()
    save(node.result)
    assert "branch_misses" in node.record().fact(VERIFIED).failed

    node.runner.illegal = ()
    node.verify()
    save(node.result)
    assert Counters(node.record()).diagnosis().label == "branch"


@pytest.mark.parametrize("part", ["kernel", "table_digest"])
def test_another_kernel_or_table_makes_a_result_stale(part, node):
    node.runner.fault = scaled(0xC5, 0)
    node.verify()
    save(node.result._replace(stamp=node.result.stamp._replace(**{part: "earlier"})))
    job = node.record()
    assert not job.has(VERIFIED) and "branch_mpki" in Counters(job).metrics
    assert "branch_misses failed verification under another" in job.notes[0].text


def test_a_file_is_judged_again_by_a_mended_table(node):
    with pytest.MonkeyPatch.context() as node.monkeypatch:
        node.change_table("signals", "llc_miss_stalls", "CYCLE_ACTIVITY.STALLS_TOTAL")
        node.change_table("events", "MEM_INST_RETIRED.ALL_STORES", "event=0xd0,umask=0x81")
        assert node.verify() == {"llc_miss_stalls", "stores"}
    interpret_events.cache_clear()
    states = replay(save(node.result))[1]
    assert states["llc_miss_stalls"] == "passed" and "stores" not in states


def replay(path):
    result = decode(Verification, json.loads(path.read_text()))
    return result, {each.signal: each.state for each in Comparer(result).outcomes(result.trials)}


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_todays_tables_agree_with_the_files_of_real_runs(path):
    result, states = replay(path)
    assert "passed" in states.values()
    assert {each.signal: each.state for each in result.outcomes}.items() <= states.items()


def test_the_command_saves_one_file_that_later_jobs_carry(cli, tmp_path, perf_events):
    found = json.loads(cli("doctor", "--verify", "--json").stdout)["verification"]
    path = Path(found["file"])
    assert replay(path)[1]["cpu_seconds"] != "not checked"
    words = set(path.read_text().replace("/", '"').split('"'))
    assert not words & {socket.gethostname(), getpass.getuser()}
    path.write_text(json.dumps(found | {"standing": {"failed": ["flops"]}}))
    cli("run", "-o", "job.db", "--", "true")
    assert read_jobs(tmp_path / "job.db")[0].fact(VERIFIED).failed == ["flops"]
    path.write_text(path.read_text()[:99])
    cli("run", "-o", "other.db", "--", "true")
    assert not read_jobs(tmp_path / "other.db")[0].has(VERIFIED)


def test_a_result_that_cannot_be_saved_is_still_shown(cli, tmp_path):
    (tmp_path / "data").write_text("a file")
    done = cli("doctor", "--verify")
    assert "Verified" in done.stdout and "set XDG_DATA_HOME" in done.stderr
