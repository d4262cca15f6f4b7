"""What a job file carries of its machine, so that it gives the same verdict on any other."""

import os
import subprocess
from contextlib import suppress

from counterd.base.paths import cache_folder, write_whole
from counterd.bootstrap import python_command
from counterd.collectors import machine
from counterd.store import calibrations
from counterd.store.writer import JobWriter

_LARGEST_REACH = "SELECT max(abs(reach_kb)) FROM samples WHERE job = ?1"


def describe_machine(writer: JobWriter) -> None:
    described = machine.describe()
    writer.set_fact("machine", described)
    size = known_usable_cache()
    if calibration := calibrations.load(str(described["model"])):
        writer.set_fact("calibration", calibration)
        size = calibration["caches"][-1]["size"] if len(calibration["caches"]) > 2 else size
    if size:
        writer.set_fact("usable_cache", size)


def add_usable_cache(writer: JobWriter) -> None:
    """After the job has ended, and only if its verdict depends on the size."""
    job, private = writer.job(), machine.data_caches()[-2:-1]
    (reach_kb,) = next(job.query(_LARGEST_REACH))
    matters = private and (reach_kb or 0) * 1024 > private[0].size
    if matters and "usable_cache" not in job.facts and (size := usable_cache()):
        writer.set_fact("usable_cache", size)


def known_usable_cache() -> int | None:
    with suppress(OSError, ValueError):
        return int((cache_folder() / _file_name()).read_text())
    return None


def usable_cache() -> int | None:
    """Of the last level. Probed once per processor model, and only on an idle machine."""
    caches = machine.data_caches()
    if (known := known_usable_cache()) or len(caches) < 3:
        return known
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        if os.access(cache_folder(), os.W_OK) and machine.is_quiet():
            sizes = [str(cache.size) for cache in caches[-2:]]
            probe = subprocess.run(
                python_command("counterd.collectors.cache_probe", *sizes),
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=20,
            )
            size = int(probe.stdout)
            if machine.is_quiet():
                write_whole(cache_folder() / _file_name(), str(size))
                return size
    return None


def _file_name() -> str:
    return f"usable-cache-{machine.describe()['model']}"
