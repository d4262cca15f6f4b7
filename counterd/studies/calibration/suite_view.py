"""The NAS Parallel Benchmarks and their runs, as terminal text."""

from collections.abc import Sequence

from counterd.base.words import size
from counterd.npb.problems import CLASSES, KERNELS, memory_needed
from counterd.report.text import table
from counterd.studies.calibration.suite import NpbRun


def kernel_entries() -> list[dict[str, object]]:
    return [
        {"kernel": kernel, **about._asdict(), "classes": CLASSES, "memory": _memory(kernel)}
        for kernel, about in KERNELS.items()
    ]


def kernels_text() -> str:
    rows = [
        (kernel, about.title, about.stresses, *map(size, _memory(kernel).values()))
        for kernel, about in KERNELS.items()
    ]
    return table(("Kernel", "Method", "Stresses", *CLASSES), rows)


def runs_text(runs: Sequence[NpbRun], *, uses_mpi: bool) -> str:
    workers = "Ranks" if uses_mpi else "Threads"
    rows = [
        (
            run.kernel,
            run.size_class,
            run.processes or run.threads,
            run.seconds and f"{run.seconds:.3f}",
            run.mops and f"{run.mops:,.0f}",
            "yes" if run.verified else "NO",
            run.label,
            f"a neighbour slowed it {run.slowdown:.2g} times" if run.slowdown else "",
        )
        for run in runs
    ]
    return table(("Kernel", "Class", workers, "Seconds", "Mop/s", "Verified", "Label", ""), rows)


def _memory(kernel: str) -> dict[str, int]:
    return {size_class: memory_needed(kernel, size_class) for size_class in CLASSES}
