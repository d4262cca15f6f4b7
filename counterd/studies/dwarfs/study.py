"""Running dwarfs on devices, each as a recorded job that keeps every launch's time."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from counterd.base.decoding import decode
from counterd.base.errors import CounterdError
from counterd.classifiers.core.gpu_dwarfs import FEATURES
from counterd.classifiers.core.resemblance import Reference
from counterd.collectors.gpu.records import Device
from counterd.report.judging import saved_verdict, store_verdict
from counterd.store.experiments import KERNELS_RUN_ON, SOLUTION_TIMES_S
from counterd.store.gpu import DeviceRow, GpuTables
from counterd.store.references import keep_references
from counterd.studies.dwarfs import catalogue, discovery
from counterd.studies.dwarfs.catalogue import DEFAULT_GROUP, DWARFS, SIZES
from counterd.studies.dwarfs.discovery import WORKER, DwarfDevice
from counterd.studies.dwarfs.messages import Answer
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.launch import execute
from counterd.studies.runner.runs import Result, Run

MOST_REPEATS = 100_000
_LABEL_TIME_S = {"cpu": 0.5, "gpu": 2.5}  # NVML's counters need several samples
_LABEL_NEEDS_SHARE = 0.67  # of the time in kernels; below it the label describes launching
_SAMPLE_HZ = 997.0
_TIME_LIMIT_S = 3600


@dataclass(frozen=True)
class DwarfRun:
    dwarf: str
    device: str
    address: str
    size: str
    work_group: int
    carveout: int | None
    verified: bool = False
    seconds: float | None = None  # in kernels, for one solution: the median of the repeats
    transfer_s: float | None = None
    build_s: float | None = None
    rate: float | None = None  # units of work for each second in kernels
    unit: str = ""
    repeats: int = 0
    label: str | None = None  # None: not asked for, or launching took too much of the time
    problem: str | None = None  # why there is no result
    slowdown: float | None = None  # by a neighbour, where one was detected


def run_dwarfs(
    names: Sequence[str] = (),
    size: str = "medium",
    *,
    devices: Sequence[str] = (),
    work_group: int = DEFAULT_GROUP,
    carveout: int | None = None,
    repeats: int = 5,
    label: bool = True,
    counters: bool = False,
    output: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int, str], None] = lambda *_: None,
) -> list[DwarfRun]:
    """Run dwarfs (all, if none is named) on devices (all that work), and add them to `output`.

    For a `label`, the repeats go on under the recorder until it has seen enough. With `counters`
    it comes from a second run under ncu, whose times are not used, and that run becomes one of
    the user's references for GPU kernels.
    """
    names, devices = ([each] if isinstance(each, str) else each for each in (names, devices))
    dwarfs = list(dict.fromkeys(map(catalogue.find, names or DWARFS)))
    if (size := size.lower()) not in SIZES:
        raise CounterdError(f"there is no size {size!r}; choose from {', '.join(SIZES)}")
    if work_group < 1 or not 1 <= repeats <= MOST_REPEATS or not 0 <= (carveout or 0) <= 100:
        raise CounterdError(
            f"a work group needs 1 item or more, repeats run from 1 to {MOST_REPEATS:,},"
            " and a carve-out from 0 to 100"
        )
    chosen = discovery.choose(devices, needs_cuda=carveout is not None or counters)
    runs: list[DwarfRun] = []
    with Experiment(output, resume=False) as experiment:
        for device in chosen:
            for dwarf in dwarfs:
                progress(len(runs), len(chosen) * len(dwarfs), f"{dwarf.name} on {device.name}")
                planned = DwarfRun(
                    dwarf.name, str(device.name), device.address, size, work_group, carveout
                )
                run = _measure(experiment, planned, device, repeats, label=label and not counters)
                runs.append(_with_counters(experiment, run) if counters and run.verified else run)
    return runs


def _measure(
    experiment: Experiment, run: DwarfRun, device: DwarfDevice, repeats: int, *, label: bool
) -> DwarfRun:
    at_least_s = _LABEL_TIME_S[device.kind or "gpu"] if label else 0.0
    result, found = _execute(
        run, repeats, at_least_s, record=label, gated=label, sample_hz=_SAMPLE_HZ
    )
    if not found:
        return replace(run, problem=result.problem)
    seconds = median(found.kernel_s)
    run = replace(
        run,
        verified=found.verified,
        seconds=seconds,
        transfer_s=found.transfer_s,
        build_s=found.build_s,
        rate=found.work / seconds if seconds else None,
        unit=f"{DWARFS[run.dwarf].unit}/s",
        repeats=len(found.kernel_s),
    )
    kept = {
        key: getattr(run, key) for key in ("verified", "seconds", "transfer_s", "build_s", "rate")
    }
    result = experiment.add(replace(result, values=kept))
    writer = experiment.writer(result)
    writer.set_fact(KERNELS_RUN_ON, device.kind)
    writer.set_fact(SOLUTION_TIMES_S, found.kernel_s)
    _store_launches(GpuTables(writer), run, found)
    verdict = store_verdict(writer)
    if verdict.interference["detected"]:
        run = replace(run, slowdown=verdict.interference["slowdown"])
    if label and sum(found.kernel_s) >= _LABEL_NEEDS_SHARE * result.elapsed_s:
        return replace(run, label=verdict.label)
    return run


def _with_counters(experiment: Experiment, run: DwarfRun) -> DwarfRun:
    result, _ = _execute(run, 1, 0.0, record_options=("--gpu", "counters"))
    if not result.ok:
        return replace(run, problem=f"under ncu: {result.problem}")
    verdict = saved_verdict(experiment.job(experiment.add(result)))
    if verdict.basis != "gpu" or not verdict.gpu:
        return replace(run, problem=f"under ncu: {verdict.not_measured[-1]}")
    measured = verdict.gpu.kernels[0].signals
    shares = {name: measured[name] for name in FEATURES if name in measured}
    title, variant = DWARFS[run.dwarf].problem, f"{run.size} on {run.device}"
    keep_references([Reference(f"dwarf/{run.dwarf}", shares, title, variant)])
    return replace(run, label=verdict.label)


def _execute(
    run: DwarfRun, repeats: int, at_least_s: float, **options: Any
) -> tuple[Result, Answer | None]:
    params = {
        "dwarf": run.dwarf,
        "size": run.size,
        "device": run.address,
        "work_group": run.work_group,
        "carveout": run.carveout,
    }
    request = json.dumps(params | {"repeats": repeats, "at_least_s": at_least_s})
    with tempfile.TemporaryDirectory(prefix="counterd-") as folder:
        path = Path(folder, "result.json")
        command = [*WORKER, "run", request, str(path)]
        name = f"{run.dwarf}.{run.size}"
        result = execute(Run(command, name, params, timeout_s=_TIME_LIMIT_S, **options))
        return result, decode(Answer, json.loads(path.read_bytes())) if result.ok else None


def _store_launches(tables: GpuTables, run: DwarfRun, found: Answer) -> None:
    # If NVML saw the run, it knows the card better than the backend does.
    seen = tables.writer.job().rows("gpu_devices", DeviceRow)
    device = Device(name=run.device)
    if len(seen) == 1:
        device = Device(seen[0].uuid, seen[0].instance, seen[0].name, seen[0].number)
    numbers = [tables.kernel(kernel._replace(device=device)) for kernel in found.kernels]
    tables.add_numbered_launches(
        [
            (numbers[kernel], stream, start_ns, duration_ns)
            for kernel, stream, start_ns, duration_ns in found.launches
        ]
    )
