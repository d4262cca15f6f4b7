"""The output of ncu and nvprof, as a job."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from counterd.collectors.formats.result import FormatError
from counterd.collectors.formats.source import Source
from counterd.collectors.gpu import ncu, ncu_output, nvprof_output
from counterd.collectors.gpu.libraries import find_ncu
from counterd.collectors.gpu.records import Report
from counterd.inputs.importing.jobs import ImportedJobs
from counterd.store.gpu import GpuTables
from counterd.store.rows import JobInfo

MOST_BYTES = 256 << 20  # a profile is held in memory, at up to 25 times its size


def importer(text: str) -> Callable[[Source, ImportedJobs], None] | None:
    tool = next((each for each in (nvprof_output, ncu_output) if each.recognises(text)), None)
    return (lambda source, jobs: _store(tool.read, source.lines(), jobs)) if tool else None


def import_ncu_report(path: Path, jobs: ImportedJobs) -> None:
    """Only ncu reads its binary reports."""
    if not (program := find_ncu()):
        raise FormatError(
            "only Nsight Compute reads this; put ncu on PATH, or give the output of"
            " `ncu --import FILE --csv --page raw`"
        )
    _store(ncu_output.read, ncu.export(program, path), jobs)


def _store(
    read: Callable[[Iterable[str]], Report], printed: Iterable[str], jobs: ImportedJobs
) -> None:
    content = hashlib.sha256()

    def lines() -> Iterable[str]:
        taken, on_disk = 0, jobs.path.stat().st_size if jobs.path.suffix != ".ncu-rep" else 0
        for line in printed:
            taken += len(line)
            if max(taken, on_disk) > MOST_BYTES:
                raise ValueError(
                    f"it is larger than the limit of {MOST_BYTES >> 20} MiB for a GPU profile;"
                    " profile fewer launches (ncu --launch-count, nvprof --timeout)"
                )
            content.update(line.encode())
            yield line

    try:
        report = read(lines())
    except ValueError as error:
        raise FormatError(str(error)) from error
    info = JobInfo(report.program or jobs.path.name, report.tool, report.command)
    writer = jobs.new(info, report.tool, content.digest())
    tables = GpuTables(writer)
    tables.add_launches(report.launches)
    tables.add_profiles(report.profiles)
    for problem in report.problems:
        writer.note(report.tool, "remark", problem)
