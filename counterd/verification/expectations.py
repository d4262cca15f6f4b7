"""What each kind of kernel must count.

The limits are wide wherever a correct PMU may stray: prefetchers and page walks add misses,
some events count speculated work, and each design fills its pipeline differently.
"""

from typing import Literal, NamedTuple

Base = Literal["instructions", "operations", "amount", "lines", "seconds", "cycles", "slots"]
Quiet = Literal["", "core", "machine"]


class Expectation(NamedTuple):
    """The signal is `low` to `high` times the base, while the core or the machine is `quiet`."""

    signal: str
    base: Base
    low: float
    high: float
    quiet: Quiet = ""


_EXACT, _CLOSE, _NONE = (0.98, 1.02), (0.9, 1.15), (0.0, 0.05)
_ONE_MISS, _ONE_FILL, _FEW_MISSES = (0.5, 1.8), (0.5, 4.0), (0.0, 0.25)
_WHOLE = 1.5  # stalls of several kinds are summed, and come from different runs


def _mostly(signal: str, least: float) -> Expectation:
    return Expectation(signal, _share_of(signal), least, _WHOLE, "core")


def _hardly(signal: str) -> Expectation:
    return Expectation(signal, _share_of(signal), 0.0, 0.25, "core")


def _share_of(signal: str) -> Base:
    return "slots" if signal.endswith("_slots") else "cycles"


_FLOPS = Expectation("flops", "amount", *_CLOSE)
_LAUNCH_BYTES = (0.5, 1.5)

EXPECTATIONS: dict[str, tuple[Expectation, ...]] = {
    "additions": (
        Expectation("cpu_seconds", "seconds", 0.8, 3.0),  # task-clock includes stolen time
        Expectation("cycles", "seconds", 0.2e9, 6.5e9),
        Expectation("instructions", "instructions", *_EXACT),
        Expectation("retiring_slots", "instructions", 0.85, 1.2),
        _mostly("retiring_slots", 0.35),  # Neoverse V1 has four adders for eight slots
        _hardly("bad_speculation_slots"),
        *(
            Expectation(signal, "operations", *_NONE)
            for signal in ("branches", "loads", "stores", "flops", "scalar_ops", "vector_ops")
        ),
    ),
    "branches": (
        Expectation("instructions", "instructions", *_EXACT),
        Expectation("branches", "operations", *_CLOSE),
        Expectation("branch_misses", "operations", *_NONE),
    ),
    "loads": (
        Expectation("loads", "operations", *_CLOSE),
        *(Expectation(name, "operations", *_NONE) for name in ("l1_misses", "dtlb_misses")),
    ),
    "stores": (Expectation("stores", "operations", *_CLOSE),),
    "coin_flips": (
        Expectation("instructions", "instructions", *_EXACT),
        Expectation("branch_misses", "operations", 0.35, 0.8),
        _mostly("bad_speculation_slots", 0.1),
    ),
    "jumps": (
        _mostly("frontend_slots", 0.4),
        _mostly("frontend_stalls", 0.25),
        _hardly("retiring_slots"),
    ),
    "products": (
        _mostly("backend_slots", 0.5),
        _mostly("execution_stalls", 0.4),
        *map(_hardly, ("retiring_slots", "frontend_slots", "frontend_stalls")),
        *map(_hardly, ("memory_slots", "memory_stalls", "llc_miss_stalls")),
    ),
    "scalar": (_FLOPS, Expectation("scalar_ops", "operations", *_CLOSE)),
    # Intel counts an FMA twice, and some cores split their widest vectors in two.
    "vector": (_FLOPS, Expectation("vector_ops", "operations", 0.9, 2.2)),
    "chase_l2": (
        Expectation("l1_misses", "operations", 0.5, 2.5),
        *(Expectation(name, "operations", 0, 0.6, "core") for name in ("l2_misses", "l2_fills")),
        *(Expectation(name, "lines", *_FEW_MISSES, "core") for name in ("llc_misses", "llc_fills")),
    ),
    "chase_l3": (
        Expectation("l2_misses", "operations", *_ONE_MISS),
        Expectation("llc_misses", "lines", 0.0, 0.6, "machine"),
    ),
    "chase_memory": (
        Expectation("l1_misses", "operations", *_ONE_FILL),
        Expectation("l2_misses", "operations", *_ONE_MISS),
        Expectation("l2_fills", "operations", *_ONE_FILL),
        Expectation("llc_misses", "lines", *_ONE_MISS),
        Expectation("llc_fills", "lines", *_ONE_FILL),
        _mostly("backend_slots", 0.5),
        *(_mostly(name, 0.4) for name in ("memory_slots", "memory_stalls")),
        _mostly("llc_miss_stalls", 0.3),
    ),
    "chase_pages": (Expectation("dtlb_misses", "operations", 0.4, 3.0),),
    "stream": (
        # A read from another socket may also write the line's directory entry.
        Expectation("dram_bytes", "amount", 0.6, 2.3, "machine"),
        Expectation("mcdram_bytes", "amount", 0.6, 2.3, "machine"),
        Expectation("package_joules", "seconds", 0.5, 5000),
    ),
    "gpu_activity": (
        Expectation("gpu_busy_seconds", "seconds", 0.5, 1.5, "machine"),
        Expectation("gpu_device_bytes", "amount", *_LAUNCH_BYTES, "machine"),
    ),
    "gpu_trace": (
        Expectation("gpu_launches", "operations", 1, 1),
        Expectation("gpu_launch_seconds", "seconds", 0.5, 1.05, "machine"),
    ),
    "gpu_counters": (Expectation("gpu_kernel_bytes", "amount", *_LAUNCH_BYTES, "machine"),),
}
