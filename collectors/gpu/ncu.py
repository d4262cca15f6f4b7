"""Running a job under Nsight Compute, and reading the report that it leaves."""

import math
import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from counterd.collectors.gpu import ncu_output
from counterd.collectors.gpu.records import Profile, Report
from counterd.collectors.gpu.signals import ncu_name

# Seven to nine passes on every chip from Turing to Blackwell.
METRICS = [
    ncu_name(signal)
    for signal in (
        *("compute", "memory", "dram", "l2", "l1", "occupancy", "issue", "tensor", "fp64"),
        *("l1_hits", "l2_hits", "active_threads", "duration_ns"),
        *("waves", "registers", "carveout", "static_shared", "dynamic_shared"),
    )
]

# Launches 1, 3, 10, 30, 100... of each kernel and configuration. How far a kernel gets in that
# series tells how often it ran, which ncu does not report and a weighting by time needs.
CHOSEN_LAUNCHES = ":::^(1|3)0*$"
_IMPORT_LIMIT_S, _ANSWER_LIMIT_S = 600, 30


def wrap(ncu: str, command: Sequence[str], folder: Path) -> list[str]:
    """The job keeps its own output, locale and clocks; ncu writes only into the folder."""
    place = str(folder).replace("%", "%%")
    return [
        ncu,
        *("--config-file", "off", "--log-file", f"{place}/log", "--export", f"{place}/report"),
        *("--target-processes", "all", "--clock-control", "none"),
        *(["--forward-signals"] if forwards_signals(ncu) else []),
        *("--kernel-name-base", "mangled", "--kernel-id", CHOSEN_LAUNCHES),
        *("--metrics", ",".join(METRICS)),
        *command,
    ]


@cache
def forwards_signals(ncu: str) -> bool:
    """From 2025.3 on. An older ncu refuses the option, and then does not start the job."""
    return "--forward-signals" in _ask([ncu, "--help"])


def refusal(ncu: str) -> str | None:
    """What ncu holds against the very command line that a job would get."""
    with tempfile.TemporaryDirectory() as folder:
        said = _ask(wrap(ncu, ["true"], Path(folder)))
        with suppress(FileNotFoundError):
            said += Path(folder, "log").read_text(errors="replace")
    errors = (line for line in said.splitlines() if line.startswith("==ERROR=="))
    return next((line.removeprefix("==ERROR==").strip() for line in errors), None)


def _ask(command: list[str]) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_ANSWER_LIMIT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"==ERROR== {error}"
    return done.stdout + done.stderr


def collect(ncu: str, folder: Path) -> Report:
    """The profiles that `wrap` led to. Without any, `problems` says why."""
    log = folder / "log"
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    said = [line for line in lines if "application returned an error code" not in line]
    reports = sorted(folder.glob("report.ncu-rep*"))
    try:
        if reports:
            said += export(ncu, reports[0])
        report = ncu_output.read(said)
    except (ValueError, subprocess.TimeoutExpired) as error:
        report = Report("ncu")
        report.problems.append(str(error))
    report.profiles = with_estimated_launches(report.profiles)
    return report


def export(ncu: str, report: Path) -> list[str]:
    """A stored report's raw page."""
    options = ["--config-file", "off", "--csv", "--page", "raw", "--print-units", "base"]
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        subprocess.run(
            [ncu, "--import", str(report.absolute()), *options],
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            timeout=_IMPORT_LIMIT_S,
        )
        output.seek(0)
        return output.readlines()


def with_estimated_launches(profiles: list[Profile]) -> list[Profile]:
    """Each profile stands for the launches up to the next; the last, for half that step."""
    series: dict[object, list[int]] = {}
    for index, profile in enumerate(profiles):
        kernel = profile.kernel
        key = profile.process, kernel.name, kernel.grid, kernel.block, kernel.shared_bytes
        series.setdefault(key, []).append(index)
    estimated = list(profiles)
    for indices in series.values():
        ordinals = [
            (3 if step % 2 else 1) * 10 ** min(step // 2, 12) for step in range(len(indices) + 1)
        ]
        ordinals[-1] = math.isqrt(ordinals[-2] * ordinals[-1]) + 1
        for step, index in enumerate(indices):
            launches = max(ordinals[step + 1] - ordinals[step], 1)
            estimated[index] = profiles[index]._replace(launches=launches)
    return estimated
