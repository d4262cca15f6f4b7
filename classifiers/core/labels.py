"""The one table of labels. A new label needs a row here, and a rule that gives it.

The rules read only `family` and `deciding_signals`. The wording stands in the row so that a label
is defined in one place; `report` is what reads it.
"""

from enum import Enum, auto
from typing import Literal, NamedTuple

Label = Literal[
    "compute",
    "memory-bandwidth",
    "memory-latency",
    "memory",
    "cache",
    "branch",
    "frontend",
    "sync",
    "communication",
    "kernel",
    "io",
    "idle",
    "gpu-compute",
    "gpu-memory",
    "gpu-latency",
    "mixed",
    "unknown",
]


class Family(Enum):
    """Labels that the rules treat alike."""

    EXECUTION = auto()
    INSTRUCTION_SUPPLY = auto()  # timer samples see little or nothing of these
    CACHE = auto()
    MAIN_MEMORY = auto()
    WAITING_FOR_PEERS = auto()  # often by spinning, which counters take for work
    OUTSIDE_OWN_CODE = auto()
    GPU = auto()
    UNCLEAR = auto()


class Sharing(NamedTuple):
    """What to expect on a shared node from the label alone, from 0 to 1. Model-labelled."""

    sensitivity: float  # to its neighbours
    pressure: float  # on its neighbours


class LabelRow(NamedTuple):
    family: Family
    colour: str
    headline: str
    measure_next: str | None = None
    measures_threads: bool = False  # so that step is no use to a job with one
    sharing: Sharing | None = None
    seen_in_samples: str | None = None  # completes "40% of samples ..."
    seen_in_time: str | None = None  # completes "40% of its own time ..."
    deciding_signals: tuple[str, ...] = ()  # counted more often while it is the likely label


LABELS: dict[Label, LabelRow] = {
    "compute": LabelRow(
        Family.EXECUTION,
        "#0072b2",
        "Limited by computation",
        measure_next="a run on twice the cores, to see whether it scales",
        measures_threads=True,
        sharing=Sharing(sensitivity=0.15, pressure=0.15),
        deciding_signals=("retiring_slots", "ops_retired", "memory_stalls"),
    ),
    "memory-bandwidth": LabelRow(
        Family.MAIN_MEMORY,
        "#d55e00",
        "Limited by memory bandwidth",
        measure_next="a run on half the threads: if it takes as long, the memory bus is full",
        measures_threads=True,
        sharing=Sharing(sensitivity=0.9, pressure=0.9),
    ),
    "memory-latency": LabelRow(
        Family.MAIN_MEMORY,
        "#e69f00",
        "Limited by memory latency",
        measure_next="a run on an input that fits the cache, to see what locality would gain",
        sharing=Sharing(sensitivity=0.7, pressure=0.5),
    ),
    "memory": LabelRow(
        Family.MAIN_MEMORY,
        "#e58a4e",
        "Limited by caches or memory",
        measure_next="a run on half the threads: a bandwidth-bound job takes nearly as long",
        measures_threads=True,
        sharing=Sharing(sensitivity=0.8, pressure=0.7),
        deciding_signals=("memory_stalls", "llc_miss_stalls", "llc_misses", "llc_fills"),
    ),
    "cache": LabelRow(
        Family.CACHE,
        "#d9c22e",
        "Limited by the shared cache",
        measure_next="`counterd interference measure`, to see how much a neighbour would cost",
        sharing=Sharing(sensitivity=1.0, pressure=0.3),
    ),
    "branch": LabelRow(
        Family.INSTRUCTION_SUPPLY,
        "#56b4e9",
        "Limited by mispredicted branches",
        measure_next="a run on sorted input, to see what the mispredictions cost",
        sharing=Sharing(sensitivity=0.1, pressure=0.1),
        seen_in_samples="land just after branches, as mispredictions do",
        deciding_signals=("bad_speculation_slots", "branch_misses"),
    ),
    "frontend": LabelRow(
        Family.INSTRUCTION_SUPPLY,
        "#7fd1c7",
        "Limited by fetching and decoding instructions",
        measure_next=(
            "a build with profile-guided optimisation, beside this run in `counterd compare`"
        ),
        sharing=Sharing(sensitivity=0.3, pressure=0.1),
        deciding_signals=("frontend_slots", "frontend_stalls"),
    ),
    "sync": LabelRow(
        Family.WAITING_FOR_PEERS,
        "#cc79a7",
        "Limited by threads waiting for each other",
        measure_next="a run on one thread, to separate the cost of locks from that of waiting",
        measures_threads=True,
        sharing=Sharing(sensitivity=0.3, pressure=0.15),
        seen_in_samples="are in locks, atomic operations or waits for other threads",
    ),
    "communication": LabelRow(
        Family.WAITING_FOR_PEERS,
        "#6a51a3",
        "Limited by MPI communication",
        measure_next="each rank alone (`mpirun counterd run -o DIR -- app`), to find imbalance",
        sharing=Sharing(sensitivity=0.5, pressure=0.4),
        seen_in_samples="are inside the MPI library, busy polling included",
    ),
    "kernel": LabelRow(
        Family.OUTSIDE_OWN_CODE,
        "#8c613c",
        "Limited by work in the kernel",
        measure_next="`strace -c -f`, for the calls that take the time; else it is page faults",
        sharing=Sharing(sensitivity=0.3, pressure=0.3),
        seen_in_time="is spent in the kernel: system calls and page faults",
    ),
    "io": LabelRow(
        Family.OUTSIDE_OWN_CODE,
        "#009e73",
        "Limited by input and output",
        measure_next="a run with its files in /dev/shm, to see what faster storage would gain",
        sharing=Sharing(sensitivity=0.4, pressure=0.4),
        seen_in_time="is spent waiting on devices, pipes or the network",
    ),
    "idle": LabelRow(
        Family.OUTSIDE_OWN_CODE,
        "#c9ced6",
        "Mostly asleep",
        measure_next="`strace -f -T`, to see which call it sleeps in",
        sharing=Sharing(sensitivity=0.02, pressure=0.02),
        seen_in_time="is spent asleep, with little or no data moving",
    ),
    "gpu-compute": LabelRow(Family.GPU, "#4d9221", "Limited by computation on the GPU"),
    "gpu-memory": LabelRow(Family.GPU, "#a1b92e", "Limited by the GPU's memory"),
    "gpu-latency": LabelRow(Family.GPU, "#b8e186", "Limited by latency on the GPU"),
    "mixed": LabelRow(
        Family.UNCLEAR,
        "#7c8aa0",
        "No single limit",
        measure_next="the longest phase alone, by `counterd run --pid` while it lasts",
    ),
    "unknown": LabelRow(
        Family.UNCLEAR,
        "#e3e6ea",
        "Not known",
        measure_next=(
            "a run of a second or more, where `counterd doctor` finds timer samples or counters"
        ),
    ),
}


def belongs_to(label: Label, *families: Family) -> bool:
    return LABELS[label].family in families


def sharing_of(label: str | None) -> Sharing | None:
    """None for a label that says nothing of it, and for text that is no label."""
    return next((row.sharing for name, row in LABELS.items() if name == label), None)
