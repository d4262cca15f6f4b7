"""What a job file carries of its machine, so that it gives the same verdict on any other."""

import os
import subprocess
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from counterd.base.atomic import write_whole
from counterd.base.paths import cache_folder
from counterd.bootstrap import python_command
from counterd.collectors import machine
from counterd.store import calibrations, verifications
from counterd.store.facts import MACHINE, USABLE_CACHE, Machine
from counterd.store.queries.sites import largest_reach_kb
from counterd.store.verifications import Stamp, Standing
from counterd.store.writer import JobWriter

_LEVELS_WITH_A_SHARED_CACHE = 3
_LONGEST_PROBE_S = 20


@cache
def this_machine() -> Machine:
    return MACHINE.decode(machine.describe())


def describe_machine(writer: JobWriter) -> None:
    writer.set_fact(MACHINE, this_machine())
    size = known_usable_cache()
    if calibration := calibrations.load(this_machine().model):
        writer.set_fact(calibrations.CALIBRATION, calibration)
        if len(calibration["caches"]) >= _LEVELS_WITH_A_SHARED_CACHE:
            size = calibration["caches"][-1]["size"]
    if size:
        writer.set_fact(USABLE_CACHE, size)
    standing, once_failed = signal_standing()
    if standing:
        writer.set_fact(verifications.VERIFIED, standing)
    if once_failed:
        text = (
            f"{', '.join(once_failed)} failed verification under another kernel or event table, "
            "and may still be wrong: run `counterd doctor --verify` again"
        )
        writer.note("verification", "remark", text)


@cache
def verification_stamp() -> Stamp:
    from counterd.collectors.counters.tables import formulas, load_table, local_table

    tables = [local_table()]
    tables += map(load_table, tables[0].core_types.values())
    meaning = repr([(table.events, formulas(table)) for table in tables])
    return Stamp(this_machine().model, this_machine().kernel, f"{zlib.crc32(meaning.encode()):08x}")


def signal_standing() -> tuple[Standing | None, list[str]]:
    """What the verifications that still hold have found, and what only stale ones failed."""
    standing, stale = None, Standing()
    for summary in verifications.summaries(this_machine().model):
        if not (summary.table or summary.standing.failed):
            continue  # nothing to carry, so no table need be read
        if summary.stamp == verification_stamp():
            standing = (standing or Standing()).then(summary.standing)
        else:
            stale = stale.then(summary.standing)
    return standing, sorted({*stale.failed}.difference(*standing or ()))


def add_usable_cache(writer: JobWriter) -> None:
    """After the job has ended, and only if its verdict depends on the size."""
    job, private = writer.job(), this_machine().caches[-2:-1]
    matters = private and largest_reach_kb(job) * 1024 > private[0].size
    if matters and not job.has(USABLE_CACHE) and (size := usable_cache()):
        writer.set_fact(USABLE_CACHE, size)


def known_usable_cache() -> int | None:
    with suppress(OSError, ValueError):
        return int(_probed_file().read_text())
    return None


def usable_cache() -> int | None:
    """Of the last level. Probed once per processor model, and only on an idle machine."""
    caches = this_machine().caches
    if (known := known_usable_cache()) or len(caches) < _LEVELS_WITH_A_SHARED_CACHE:
        return known
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        if os.access(cache_folder(), os.W_OK) and machine.is_quiet():
            sizes = [str(level.size) for level in caches[-2:]]
            probe = subprocess.run(
                python_command("counterd.collectors.cache_probe", *sizes),
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=_LONGEST_PROBE_S,
            )
            size = int(probe.stdout)
            if machine.is_quiet():
                write_whole(_probed_file(), str(size))
                return size
    return None


def _probed_file() -> Path:
    return cache_folder() / f"usable-cache-{this_machine().model}"
