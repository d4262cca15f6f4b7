"""The event tables, against libpfm4 and through the opening code."""

import ctypes.util
import json
import os
import subprocess
import sys
from functools import reduce
from operator import or_

import pytest

from counterd.classifiers.core.signals import name_key, parse_formula
from counterd.collectors.counters.names import parse_events
from counterd.collectors.counters.plan import Plan
from counterd.collectors.counters.sysfs import Devices
from counterd.collectors.counters.tables import cpuid_of, load_table, table_for, table_keys
from counterd.verdict.counters import Counters
from tests.counters.stand_in import PROCESSORS, Kernel, Recorder, add_pmu, make_tree, write

TOP_DOWN = {"retiring", "frontend_bound", "bad_speculation", "backend_bound"}
EVERYWHERE = {"ipc", "l1_mpki", "llc_fills_pki", "branch_mpki", "dtlb_mpki", "load_share"}
X86 = {"llc_mpki", "dram_gb_s", "package_watts"}
FLOPS = {"gflops", "vector_share"}
METRICS = {
    "knights_landing": X86 | TOP_DOWN | {"mcdram_gb_s", "vector_share"},
    "haswell": X86 | TOP_DOWN | {"memory_bound"},
    "broadwell": X86 | TOP_DOWN | FLOPS | {"memory_bound"},
    "skylake": X86 | TOP_DOWN | FLOPS | {"memory_bound", "dram_bound"},
    "ice_lake": X86 | TOP_DOWN | FLOPS | {"memory_bound", "dram_bound"},
    "sapphire_rapids": X86 | TOP_DOWN | FLOPS | {"memory_bound", "dram_bound"},
    "granite_rapids": X86 | TOP_DOWN | FLOPS | {"memory_bound", "dram_bound"},
    "alder_lake": X86 | TOP_DOWN | FLOPS | {"memory_bound", "dram_bound"},
    "gracemont": X86 | TOP_DOWN | {"memory_bound", "dram_bound"},
    "sierra_forest": X86 | TOP_DOWN | {"gflops", "memory_bound", "dram_bound"},
    "zen2": X86 | {"gflops", "frontend_stall_share"},
    "zen3": X86 | {"gflops", "frontend_stall_share"},
    "zen4": X86 | TOP_DOWN | FLOPS | {"memory_bound", "smt_contention"},
    "zen5": X86 | TOP_DOWN | FLOPS | {"memory_bound", "smt_contention"},
    "neoverse_n1": {"stall_share", "frontend_stall_share", "vector_share"},
    "neoverse_v1": TOP_DOWN | FLOPS,
    "neoverse_v2": TOP_DOWN | FLOPS,
    "neoverse_v3": TOP_DOWN | FLOPS | {"memory_bound"},
    "neoverse_n2": TOP_DOWN | FLOPS,
    "neoverse_n2_r0p2": TOP_DOWN | FLOPS,
    "a64fx": FLOPS | {"frontend_stall_share", "memory_bound", "dram_bound", "llc_mpki"},
    "generic": X86,
}
# Rates at which the top-down shares add up: Intel's four and its slots, Zen's and Arm's back end.
RATES = {0x400: 6, 0x8000: 1, 0x8100: 1, 0x8200: 1, 0x8300: 3, 0x100001EA0: 8, 0x3D: 6, 0x3F: 7}
RATES |= {0xC4: 0.2, 0xC2: 0.2, 0x21: 0.2, 0x12: 0.2, 0x74: 4, 0x17: 0.05, 0x3E: 1.6}


def test_every_table_is_tested():
    assert table_keys() == sorted(PROCESSORS) == sorted(METRICS)


@pytest.mark.parametrize("key", PROCESSORS)
def test_a_table_opens_and_gives_its_metrics(key, tmp_path, monkeypatch):
    intel = PROCESSORS[key][0][0] == "GenuineIntel"
    kernel = Kernel(monkeypatch, PROCESSORS[key][1], fixed=intel)
    kernel.rates = RATES | ({4: 0.2} if key == "generic" else {})
    plan = Plan(root=make_tree(tmp_path, key))
    assert plan.table == key
    recorder = Recorder(kernel, plan)
    recorder.run(5)
    job = recorder.finish()
    counters = Counters(job)
    assert not kernel.events
    assert all(counters.counts[name] for name in load_table(key).events)
    assert counters.metrics.keys() >= EVERYWHERE | METRICS[key]
    assert counters.metrics["ipc"].coverage == 1
    assert counters.diagnosis().label != "unknown"
    shared = {name for name, metric in counters.metrics.items() if metric.shared}
    assert shared >= METRICS[key] & {"dram_gb_s", "mcdram_gb_s", "package_watts"}
    assert not shared & EVERYWHERE


def test_memory_traffic_adds_every_controller_of_every_socket(tmp_path, monkeypatch):
    kernel = Kernel(monkeypatch, 2)
    kernel.rates = {0x103: 0.1, 0x203: 0.05}
    recorder = Recorder(kernel, Plan(root=make_tree(tmp_path, "knights_landing")))
    recorder.run(2)
    controllers, sockets = 2, 2  # uncore_imc_uclk_0 is not one
    bandwidth = Counters(recorder.finish()).metrics["dram_gb_s"].value
    assert bandwidth == pytest.approx(controllers * sockets * 0.15 * 64)
    assert recorder.source.totals["UNC_M_CAS_COUNT.RD"] == pytest.approx(4 * 0.1 * 2e8)


@pytest.mark.parametrize("key", PROCESSORS)
def test_formulas_use_only_events_that_are_counted(key):
    table = load_table(key)
    counted = {name_key(name) for topic in table.topics.values() for name in topic}
    counted |= table.signals.keys()
    for signal, ways in table.signals.items():
        ways = [ways] if isinstance(ways, str) else ways
        usable = any(parse_formula(way).events <= counted for way in ways)
        assert usable or not ways or signal in ("frontend_stalls", "execution_stalls"), signal


@pytest.mark.parametrize(
    ("vendor", "family", "model", "key"),
    [
        ("GenuineIntel", 6, 0x85, "knights_landing"),
        ("GenuineIntel", 6, 0xCF, "sapphire_rapids"),
        ("GenuineIntel", 6, 0xAE, "granite_rapids"),
        ("GenuineIntel", 6, 0x97, "alder_lake"),
        ("GenuineIntel", 6, 0xAA, "generic"),
        ("GenuineIntel", 15, 0x55, "generic"),
        ("AuthenticAMD", 23, 0x01, "generic"),
        ("AuthenticAMD", 25, 0x50, "zen3"),
        ("AuthenticAMD", 25, 0x10, "zen4"),
        ("AuthenticAMD", 25, 0xA0, "zen4"),
        ("AuthenticAMD", 26, 0x11, "zen5"),
        ("AuthenticAMD", 26, 0x50, "generic"),
        ("HygonGenuine", 24, 0x01, "generic"),
    ],
)
def test_raw_codes_need_an_exact_model(vendor, family, model, key):
    info = {"vendor_id": vendor, "cpu family": str(family), "model": str(model), "stepping": "?"}
    assert table_for(cpuid_of(info)).key == key


@pytest.mark.parametrize(
    ("variant", "revision", "key"),
    [("0x0", "2", "neoverse_n2_r0p2"), ("0x0", "3", "neoverse_n2"), ("0x1", "0", "neoverse_n2")],
)
def test_an_n2_is_known_by_its_revision(variant, revision, key):
    info = {"CPU implementer": "0x41", "CPU part": "0xd49"}
    assert table_for(cpuid_of(info | {"CPU variant": variant, "CPU revision": revision})).key == key


def core_codes(key, root):
    (pmu,) = Devices(make_tree(root, key)).cores
    events = load_table(key).events.items()
    return {name: pmu.encode(code).config for name, code in events if "/" not in code}


LIBPFM = """
import ctypes, json, sys
libpfm = ctypes.CDLL("libpfm.so.4")
libpfm.pfm_initialize()
def encode(name):
    codes, count = (ctypes.c_uint64 * 4)(), ctypes.c_int(4)
    arguments = ctypes.byref(ctypes.pointer(codes)), ctypes.byref(count)
    failed = libpfm.pfm_get_event_encoding(name.encode(), 9, None, None, *arguments)
    return None if failed else codes[0] & ~0x530000  # the kernel sets the mode and enable bits
print(json.dumps([encode(name) for name in sys.argv[1:]]))
"""
FP = "FP_ARITH_INST_RETIRED"
FILLS = "DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM"
ITLB = "L1_ITLB_MISS_L2_ITLB_MISS IF4K IF2M IF1G"
# libpfm4's name, then the parts of the union, where they differ from the vendor's or the kernel's.
ALIASES = {
    f"{FP}.SCALAR": f"{FP} SCALAR_DOUBLE SCALAR_SINGLE",
    f"{FP}.4_FLOPS": f"{FP} 128B_PACKED_SINGLE 256B_PACKED_DOUBLE",
    f"{FP}.8_FLOPS": f"{FP} 256B_PACKED_SINGLE 512B_PACKED_DOUBLE",
    "ex_ret_brn": "RETIRED_BRANCH_INSTRUCTIONS",
    "ex_ret_brn_misp": "RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED",
    "de_dis_uop_queue_empty_di0": "UOPS_QUEUE_EMPTY",
    "ex_ret_ops": "RETIRED_OPS",
    "fp_ret_sse_avx_ops.all": "RETIRED_SSE_AVX_FLOPS ANY",
    "l2_cache_req_stat.ic_dc_miss_in_l2": "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS "
    "LS_RD_BLK_C IC_FILL_MISS",
    "ls_l1_d_tlb_miss.all_l2_miss": "L1_DTLB_MISS TLB_RELOAD_1G_L2_MISS TLB_RELOAD_2M_L2_MISS "
    "TLB_RELOAD_COALESCED_PAGE_MISS TLB_RELOAD_4K_L2_MISS",
    "bp_l1_tlb_miss_l2_tlb_miss.all": ITLB,
    "de_no_dispatch_per_slot.backend_stalls": "DISPATCH_STALLS_1 BE_STALLS",
    "de_no_dispatch_per_slot.no_ops_from_frontend": "DISPATCH_STALLS_1 FE_NO_OPS",
    "de_no_dispatch_per_slot.smt_contention": "DISPATCH_STALLS_1 SMT_CONTENTION",
    "de_src_op_disp.all": "OPS_SOURCE_DISPATCHED_FROM_DECODER DECODER OPCACHE LOOP_BUFFER",
    "ex_no_retire.load_not_complete": "CYCLES_NO_RETIRE NOT_COMPLETE_MISSING_LOAD",
    "ex_no_retire.not_complete": "CYCLES_NO_RETIRE NOT_COMPLETE_LOAD_AND_ALU",
    "fp_ops_retired_by_width.scalar_uops_retired": "RETIRED_FP_OPS_BY_WIDTH SCALAR_UOPS_RETIRED",
    "fp_ops_retired_by_width.packed_uops_retired": "RETIRED_FP_OPS_BY_WIDTH "
    "PACK128_UOPS_RETIRED PACK256_UOPS_RETIRED PACK512_UOPS_RETIRED",
}
OWN_ALIASES = {
    "zen2": {
        "ls_dmnd_fills_from_sys.dram_io_all": "DATA_CACHE_REFILLS_FROM_SYSTEM "
        "LS_MABRESP_LCL_DRAM LS_MABRESP_RMT_DRAM",
        "ls_dmnd_fills_from_sys.all": "DATA_CACHE_REFILLS_FROM_SYSTEM MABRESP_LCL_L2 "
        "LS_MABRESP_LCL_CACHE LS_MABRESP_RMT_CACHE LS_MABRESP_LCL_DRAM LS_MABRESP_RMT_DRAM",
        "l2_pf_miss_l2_l3.all": "L2_PREFETCH_MISS_L3 ANY",
    },
    "zen3": {
        "ls_dmnd_fills_from_sys.dram_io_all": f"{FILLS} MEM_IO_LCL MEM_IO_RMT",
        "ls_dmnd_fills_from_sys.all": f"{FILLS} LCL_L2 INT_CACHE EXT_CACHE_LCL EXT_CACHE_RMT "
        "MEM_IO_LCL MEM_IO_RMT",
        "l2_pf_miss_l2_l3.all": "L2_PREFETCH_MISS_L3 L2_HW_PREFETCHER L1_HW_PREFETCHER",
    },
    "zen4": {
        "ls_dmnd_fills_from_sys.dram_io_all": f"{FILLS} DRAM_IO_NEAR DRAM_IO_FAR",
        "ls_dmnd_fills_from_sys.all": f"{FILLS} LCL_L2 LOCAL_CCX NEAR_CACHE_NEAR_FAR "
        "FAR_CACHE_NEAR_FAR DRAM_IO_NEAR DRAM_IO_FAR ALT_MEM_NEAR_FAR",
        "l2_pf_miss_l2_l3.all": "L2_PREFETCH_MISS_L3 L2_STREAM L2_NEXT_LINE L2_UP_DOWN L2_BURST "
        "L2_STRIDE L1_STREAM L1_STRIDE L1_REGION",
        "bp_l1_tlb_miss_l2_tlb_miss.all": f"{ITLB} COALESCED4K",
    },
}


@pytest.mark.skipif(
    not ctypes.util.find_library("pfm") or os.uname().machine != "x86_64",
    reason="libpfm4 for x86 is not installed",
)
@pytest.mark.parametrize(
    ("key", "pmu"),
    [
        ("knights_landing", "knl"),
        ("haswell", "hsw_ep"),
        ("broadwell", "bdw_ep"),
        ("skylake", "skx"),
        ("ice_lake", "icx"),
        ("sapphire_rapids", "spr"),
        ("zen2", "amd64_fam17h_zen2"),
        ("zen3", "amd64_fam19h_zen3"),
        ("zen4", "amd64_fam19h_zen4"),
    ],
)
def test_codes_agree_with_libpfm(key, pmu, tmp_path):
    ours = core_codes(key, tmp_path)
    parts = {}
    for name in ours:
        event, *masks = (ALIASES | OWN_ALIASES.get(key, {})).get(name, name).split()
        parts[name] = [f"{pmu}::{event}:{mask}" for mask in masks] or [f"{pmu}::{event}"]
    names = [part for each in parts.values() for part in each]
    environment = os.environ | {"LIBPFM_ENCODE_INACTIVE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", LIBPFM, *names], env=environment)
    codes = dict(zip(names, json.loads(printed), strict=True))
    theirs = {name: reduce(or_, map(codes.get, each)) for name, each in parts.items()}
    if key == "knights_landing":  # with edge detection libpfm4 sets a cmask; Intel's table does not
        theirs["PAGE_WALKS.I_SIDE_WALKS"] -= 1 << 24
    assert ours == theirs


@pytest.fixture
def skylake(tmp_path):
    return make_tree(tmp_path, "skylake")


def test_events_are_spelled_as_for_perf(skylake):
    add_pmu(skylake, "msr", 9, {"event": "0-63"}, {"tsc": "event=0"})
    write(skylake / "sys/kernel/tracing/events/sched/sched_switch/id", 316)
    text = (
        "cycles:u, LLC-load-misses,r01a8:k,{branches,cs}:u,cpu/event=0xa8,umask=1,name=lsd/u,"
        "mem_load_retired.l3_miss,msr/tsc/,sched:sched_switch,cycles:u"
    )
    assert list(map(tuple, parse_events(text, skylake))) == [
        ("cycles:u", "cycles", "user"),
        ("LLC-load-misses", "llc-load-misses", "all"),
        ("r01a8:k", "r01a8", "kernel"),
        ("branches:u", "branches", "user"),
        ("cs:u", "cs", "user"),
        ("lsd", "cpu/event=0xa8,umask=1,name=lsd/", "user"),
        ("mem_load_retired.l3_miss", "event=0xd1,umask=0x20", "all"),
        ("msr/tsc/", "msr/tsc/", "all"),
        ("sched:sched_switch", "tracepoint/config=316/", "all"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cache-mises", "did you mean cache-misses"),
        (" , ", "takes 1 to 256 names"),
        ("cpu/event=0x1a8/", "does not fit in 8 bits"),
        ("cpu/evnt=1/", "no event or field called 'evnt'"),
        ("cpu/event=zz/", "not a number"),
        ("cpu/event=1", "cannot read the event"),
    ],
)
def test_a_mistyped_event_is_named(text, message, skylake):
    with pytest.raises(ValueError, match=message):
        parse_events(text, skylake)


def test_high_event_bits_of_amd_go_to_bit_32(tmp_path):
    assert core_codes("zen5", tmp_path)["de_no_dispatch_per_slot.backend_stalls"] == 0x100001EA0
