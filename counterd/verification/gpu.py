"""Recording known copies at each depth, as `counterd run --gpu` would."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.bootstrap import python_command
from counterd.collectors.gpu import known_copies
from counterd.jobs import record
from counterd.recording.options import GpuDepth
from counterd.store.gpu import SampleRow
from counterd.store.reader import Job, read_jobs
from counterd.store.verifications import Trial
from counterd.verdict import gpu_summary

# The depth, then the least launches and seconds. Activity is read only twice a second.
_RUNS: dict[str, tuple[GpuDepth, int, float]] = {
    "gpu_activity": ("auto", 10, 3.0),
    "gpu_trace": ("trace", 200, 0.0),
    "gpu_counters": ("counters", 10, 0.0),
}


def count_copies() -> Iterator[Trial]:
    for kind, (depth, launches, seconds) in _RUNS.items():
        trial = Trial(f"copies, --gpu {depth}", kind)
        with tempfile.TemporaryDirectory(prefix="counterd-") as folder:
            answer, output = Path(folder, "answer.json"), Path(folder, "job.db")
            words = python_command(known_copies.__name__, str(launches), str(seconds), str(answer))
            try:
                verdict = record(words, output, sample_rate=0, gpu=depth)
                done = json.loads(answer.read_text())
            except (CounterdError, FileNotFoundError):
                # The error may hold paths, and the file must not name the user.
                done = {"problem": "this depth does not work here, as `counterd doctor` explains"}
            if "problem" in done:
                yield trial._replace(problem=done["problem"])
                continue
            trial = trial._replace(
                operations=done["launches"],
                amount=done["launches"] * 2 * known_copies.BYTES,
                seconds=done["seconds"],
            )
            yield with_counts(trial, read_jobs(Path(str(verdict.path)))[0], done["peak_bytes_s"])


def with_counts(trial: Trial, job: Job, peak_bytes_s: float) -> Trial:
    devices = gpu_summary.devices(job, job.rows("gpu_samples", SampleRow))
    # The peak of a MIG instance is not known.
    has_peak = peak_bytes_s and all(device.instance is None for device in devices)
    counts = {}
    if trial.kind == "gpu_activity" and devices:
        means, span_s = devices[0].means, devices[0].span_s
        if "busy" in means:
            counts["gpu_busy_seconds"] = means["busy"] * span_s
        if "dram" in means and has_peak:
            counts["gpu_device_bytes"] = means["dram"] * span_s * peak_bytes_s
    elif trial.kind == "gpu_trace" and (traced := gpu_summary.traced_kernels(job)):
        counts["gpu_launches"] = sum(kernel.launches for kernel in traced)
        counts["gpu_launch_seconds"] = sum(kernel.seconds or 0 for kernel in traced)
    elif (profiles := gpu_summary.profiled_kernels(job)) and has_peak:
        signals = profiles.kernels[0].signals
        if signals.keys() >= {"dram", "duration_ns"}:
            each = signals["dram"] * peak_bytes_s * signals["duration_ns"] / 1e9
            counts["gpu_kernel_bytes"] = each * trial.operations
    return trial._replace(counts=counts, machine_busy=any(device.shared for device in devices))
