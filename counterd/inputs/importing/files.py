"""Finds out which tool wrote a file, and puts its results into a store."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.base.foreign_formats import foreign_format
from counterd.collectors.formats import likwid, perf, perf_syntax, toplev
from counterd.collectors.formats.result import FormatError, Result
from counterd.collectors.formats.source import Source, open_source
from counterd.collectors.formats.stacks import detect as detect_stacks
from counterd.inputs.importing import gpu, sacct, stacks, table, timed
from counterd.inputs.importing.jobs import ImportedJobs
from counterd.inputs.sacct.table import is_accounting
from counterd.inputs.tables.exported import is_exported
from counterd.store.writer import JobWriter, Store

WHAT_IS_READ = (
    "counterd reads its own job files; the output of perf stat (text, -x or -j), likwid-perfctr, "
    "toplev, ncu, nvprof, sacct, hyperfine, Google Benchmark, Extra-P, NPB and GNU time; "
    "perf.data, perf script, folded stacks and speedscope's; and tables of job, event and value, "
    "or with a column for each event"
)

_EXPORT = "job,run,"  # how the tables of `counterd export` begin

Importer = Callable[[Source, ImportedJobs], None]


class UnknownFormat(CounterdError):
    """No reader knows the file. A caller that walks a folder passes over it."""


def import_file(
    path: Path,
    store: Store,
    progress: Callable[[int, int], None] | None = None,
    *,
    in_folder: bool = False,
) -> list[JobWriter]:
    """Add each block, region or cgroup of the file to `store` as a job, and commit.

    `in_folder` passes over times, stacks and exports beside a job file: they may be of its runs.
    """
    jobs = ImportedJobs(path, store)
    try:
        if path.suffix == ".ncu-rep":
            gpu.import_ncu_report(path, jobs)
        else:
            with open_source(path, progress) as source:
                _choose(source, path, in_folder)(source, jobs)
    except FormatError as error:
        raise CounterdError(f"{path}: {error}") from error
    if not jobs.writers:
        raise CounterdError(
            f"{path}: it holds no counts, as when the tool failed or printed only derived metrics; "
            "run the tool again and keep all of its output (perf stat -o FILE)"
        )
    jobs.finish()
    return jobs.writers


def _choose(source: Source, path: Path, in_folder: bool) -> Importer:
    if known := foreign_format(source.head):
        raise UnknownFormat(f"{path}: it is {known}")
    if is_exported(source.head):
        if in_folder or not path.is_file():
            raise UnknownFormat(f"{path}: a Parquet or JSON table is read only as a named file")
        return _results("table", partial(table.read_exported, path))
    problem = "it is empty"
    plainer: Importer | None = _perf_data if source.head.startswith(stacks.PERF_DATA) else None
    for index, piece in enumerate(source.preview()):
        if index == 0 and is_accounting(piece):
            return sacct.import_accounting
        if importer := _tool(piece):
            return importer
        if index == 0 and "\0" in piece:
            problem = "it is not text"
            break
        # A program's own report may come long before a tool's counts.
        plainer = plainer or _without_counts(piece, is_first=not index)
        if index == 0 and not plainer and (header := table.find_header(piece)):
            if in_folder and piece.startswith(_EXPORT) and any(path.parent.rglob("*.db")):
                raise UnknownFormat(f"{path}: it repeats the job files beside it")
            return _results("table", partial(table.read, path, header))
        problem = "no counts were found in it"
    if plainer and not (in_folder and _has_job_files(path.parent, path.parent.stat().st_mtime_ns)):
        return plainer
    raise UnknownFormat(f"{path}: {problem}; {WHAT_IS_READ}")


@lru_cache(maxsize=16)  # or a folder would be listed again for each of its files
def _has_job_files(folder: Path, _changed_ns: int) -> bool:
    return any(folder.glob("*.db"))


def _tool(text: str) -> Importer | None:
    # LIKWID and toplev come first: toplev can pass on perf's own lines.
    if kind := likwid.detect(text):
        return _results(kind, likwid.read_timeline if kind == "likwid-timeline" else likwid.read)
    if kind := toplev.detect(text):
        return _results(kind, toplev.read)
    if syntax := perf_syntax.detect(text):
        return _results(syntax.format, partial(perf.read, syntax=syntax))
    return gpu.importer(text)


def _perf_data(_: Source, jobs: ImportedJobs) -> None:
    stacks.add_perf_data(jobs)


def _without_counts(text: str, *, is_first: bool) -> Importer | None:
    if timer := timed.detect(text):
        return lambda source, jobs: timed.add_jobs(source.text(timed.MAX_BYTES), *timer, jobs)
    if is_first and (profiler := detect_stacks(text)):
        tool, read = profiler
        return lambda source, jobs: stacks.add_job(read(source.lines()), tool, jobs)
    return None


def _results(kind: str, read: Callable[[Source], Iterable[Result]]) -> Importer:
    def importer(source: Source, jobs: ImportedJobs) -> None:
        for result in read(source):
            jobs.add(result, kind)

    return importer
