"""Measuring this machine once: its memory, its arithmetic, NPB, and what its samples mean."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from counterd.base.decoding import decode
from counterd.base.errors import CounterdError
from counterd.base.plain import plain
from counterd.classifiers.core.resemblance import OFFICIAL, Reference, pack
from counterd.classifiers.core.traits import RANKED, tells_programs_apart
from counterd.collectors import cache_probe, limits, machine
from counterd.npb.output import read_output
from counterd.npb.problems import KERNELS, NpbError, memory_needed
from counterd.npb.programs import OFFICIAL_KERNELS, official_program, title_of
from counterd.report.judging import saved_verdict
from counterd.store import calibrations
from counterd.store.calibrations import Calibration
from counterd.studies.calibration import peaks
from counterd.studies.calibration.suite import official_run, own_run
from counterd.studies.calibration.twins.refitting import refit
from counterd.studies.runner.journal import recorded_job
from counterd.studies.runner.launch import execute
from counterd.studies.runner.runs import Run
from counterd.verification.verify import save, verify
from counterd.verification.view import summary_lines

Progress = Callable[[int, int, str], None]

_SAMPLE_HZ = 1999.0
_SHORT_SAMPLE_HZ = 4999.0  # official programs cannot be made to repeat
_OWN_S, _OWN_LIMIT_S, _OFFICIAL_LIMIT_S = 2.0, 7.0, 4.0
_SLOW_MACHINE = 6  # times the limit, for a second try
_CLASSES_BY_MERIT, _CLASSES_TAKEN = "AWBCS", 2
_TWINS, _TWINS_A_STEP = 160, 16  # a step of the progress bar
_LEAST_BEYOND_CACHES = 256 << 20


def calibrate(
    bin_dir: str | os.PathLike[str] | None = None, *, progress: Progress = lambda *_: None
) -> Calibration:
    """Measure this machine, save the result for later recordings to carry, and return it.

    `bin_dir` holds official OpenMP programs, such as cg.A.x, to be profiled beside ours.
    """
    official = official_runs(Path(bin_dir)) if bin_dir is not None else []
    size_class = "A" if limits.free_memory() > max(memory_needed(k, "A") for k in KERNELS) else "W"
    own = [own_run(kernel, size_class, 1, _OWN_S) for kernel in KERNELS]
    described = machine.describe()
    calibrations.check_writable()
    remarks = []
    if not machine.is_quiet():
        remarks.append(
            "other work was running, so the figures may be low: calibrate again when idle"
        )
    total = 2 + len(own) + len(official) + _TWINS // _TWINS_A_STEP
    progress(0, total, "kernels whose counts are known")
    verification = verify()  # first, so that the profiles below use no signal that fails
    save(verification)
    if verification.table or verification.standing.failed:
        remarks += summary_lines(verification)
    progress(1, total, "caches, memory and arithmetic")
    hardware = _hardware()
    references = []
    for done, run in enumerate([*own, *official], 2):
        progress(done, total, f"{OFFICIAL} {run.name}" if not run.gated else run.name)
        try:
            references.append(reference_from(run))
        except CounterdError as error:
            remarks.append(str(error))
    fitted = {}
    try:
        usable = hardware["caches"][-1]["size"] if hardware["caches"] else None
        first = total - _TWINS // _TWINS_A_STEP
        fitted["cost_model"] = refit(
            _TWINS, usable, lambda done: progress(first + done // _TWINS_A_STEP, total, "twins")
        )
    except CounterdError as error:
        remarks.append(f"the classifier was not refitted: {error}")
    measured = {
        "version": calibrations.VERSION,
        "processor": described["processor"],
        "model": described["model"],
        "measured_at": round(time.time()),
        **hardware,
        "remarks": remarks,
        **pack(references),
        **fitted,
    }
    calibration = decode(Calibration, plain(measured))  # as a later recording will read it
    calibrations.save(calibration)
    return calibration


def reference_from(run: Run) -> Reference:
    """Profile a benchmark for a few seconds; its behaviour does not change after those."""
    kernel, size_class = run.params["kernel"], run.params["class"]
    variant = f"{'numba' if run.gated else OFFICIAL} {size_class}"
    if run.gated:  # compiles it, and shows that it computes what it should
        check = execute(replace(own_run(kernel, "S", 1), record=False, gated=False))
        if not check.ok:
            raise CounterdError(f"{kernel} is left out: class S failed here ({check.problem})")
    limit = _OWN_LIMIT_S if run.gated else _OFFICIAL_LIMIT_S
    rate = _SHORT_SAMPLE_HZ if size_class in "SW" and not run.gated else _SAMPLE_HZ
    for seconds in (limit, _SLOW_MACHINE * limit):
        result = execute(replace(run, timeout_s=seconds, sample_hz=rate))
        job = recorded_job(result)
        if result.status != "timeout" or (job and result.elapsed_s >= _OWN_S):
            break
    problem = None if result.status in ("ok", "timeout") else result.problem
    if result.ok and not _verified(result.stdout):
        problem = "it did not verify"
    profile = saved_verdict(job).profile if job else {}
    if problem or not tells_programs_apart(profile):
        why = problem or "it gave too few timer samples and no counts"
        raise CounterdError(f"{kernel} ({variant}) is left out: {why}")
    # Ranks would be among the profiles of the calibration that this one replaces.
    profile = {name: value for name, value in profile.items() if name not in RANKED.values()}
    return Reference(f"npb/{kernel}", profile, title_of(kernel), variant)


def _verified(output: str) -> bool:
    try:
        return read_output(output).verified
    except NpbError:
        return False


def official_runs(folder: Path) -> list[Run]:
    """Up to two classes of each benchmark that is there, the smaller first."""
    runs = []
    for kernel in OFFICIAL_KERNELS:
        try:
            found = [
                (c, p) for c in _CLASSES_BY_MERIT if (p := official_program(folder, kernel, c))
            ]
        except NpbError as error:
            raise CounterdError(str(error)) from error
        for size_class, program in sorted(
            found[:_CLASSES_TAKEN], key=lambda f: "SWABC".index(f[0])
        ):
            runs.append(official_run([str(program)], kernel, size_class, 1))
    if not runs:
        raise CounterdError(f"{folder} has no program like cg.A.x; name NPB's bin folder")
    return runs


def _hardware() -> dict[str, Any]:
    threads, advertised = max(1, int(limits.allotted_cpus(os.getpid()))), machine.data_caches()
    last = advertised[-1].size if advertised else 0
    all_last = last * max(1, threads // advertised[-1].shared_by) if advertised else 0
    room = limits.free_memory() // 3
    caches, inner = list[dict[str, float]](), 2048
    for cache in advertised:
        size = cache_probe.usable_bytes(inner, cache.size, peaks.latency_ns)
        within = min(3 * inner, size // 2) if caches else size // 2
        latency = round(peaks.latency_ns(within), 2)
        caches.append(
            {"level": cache.level, "size": size, "advertised": cache.size, "latency_ns": latency}
        )
        inner = cache.size
    streamed = min(max(12 * all_last, _LEAST_BEYOND_CACHES), room)
    teams = {"one_thread": 1, "all_threads": threads}
    return {
        "threads": threads,
        "caches": caches,
        "memory_latency_ns": round(
            peaks.latency_ns(min(max(4 * last, _LEAST_BEYOND_CACHES), room)), 1
        ),
        "bandwidth_gbs": {k: round(peaks.bandwidth_gbs(n, streamed), 1) for k, n in teams.items()},
        "peak_gflops": {k: round(peaks.peak_gflops(n), 1) for k, n in teams.items()},
    }
