"""Other tools' run times, as jobs."""

import math
from collections.abc import Iterator
from statistics import fmean, stdev

from counterd.collectors.formats import timings
from counterd.collectors.formats.result import FormatError
from counterd.collectors.formats.timings import Reader, Setting, Timed
from counterd.inputs.importing.jobs import MAX_SECONDS, ImportedJobs
from counterd.npb import output
from counterd.npb.problems import NpbError
from counterd.store import facts
from counterd.store.rows import JobInfo, ending_of

MAX_BYTES = 256 << 20


def detect(text: str) -> tuple[str, Reader] | None:
    """The tool's name, and its reader."""
    return timings.detect(text) or (("NPB", _npb) if output.HEADING.search(text) else None)


def _npb(text: str) -> Iterator[Timed]:
    starts = [heading.start() for heading in output.HEADING.finditer(text)]
    is_timed = False
    for start, stop in zip(starts, [*starts[1:], len(text)], strict=True):
        try:
            run = output.read_output(text[start:stop])
        except NpbError as error:
            raise FormatError(f"{error}; keep all that the benchmark prints") from error
        counts = {"threads": run.threads, "processes": run.processes}
        settings = dict[str, Setting]({"kernel": run.kernel, "class": run.size_class})
        settings |= {name: count for name, count in counts.items() if count}
        times = [run.seconds] if run.seconds else []
        yield Timed(f"{run.kernel}.{run.size_class}", times, [int(not run.verified)], settings)
        is_timed |= bool(times)
    if not is_timed:
        raise FormatError("NPB printed a time of 0.00 s; run a larger class")


def add_jobs(text: str, tool: str, reader: Reader, jobs: ImportedJobs) -> None:
    """A benchmark's runs are one job, with their mean and its error. One failure fails it."""
    for timed in timings.read(text, tool, reader):
        if timed.metric.lower() not in ("time", "runtime", "elapsed"):
            continue
        if max(timed.values) >= MAX_SECONDS:
            raise FormatError("it gives a run time of over 30 years; give times in seconds")
        code = next(filter(None, timed.exit_codes), 0 if timed.exit_codes else None)
        info = JobInfo(
            timed.name or jobs.path.name,
            tool,
            timed.command,
            elapsed_s=fmean(timed.values),
            exit_code=code,
            peak_memory=timed.peak_memory,
            ended=ending_of(code),
        )
        writer = jobs.new(info, tool)
        if timed.cpu_s and all(0 <= each < MAX_SECONDS for each in timed.cpu_s):
            writer.set_fact(facts.TIMES, facts.CpuTimes(*timed.cpu_s))
        if timed.switches:
            writer.set_fact(facts.SWITCHES, facts.Switches(*timed.switches))
        if (runs := len(timed.values)) > 1:
            writer.set_fact(facts.RUNS, runs)
            writer.set_fact(facts.ELAPSED_ERROR_S, stdev(timed.values) / math.sqrt(runs))
