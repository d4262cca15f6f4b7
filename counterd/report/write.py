"""A job's page as a file, for the command and for Python."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import PAGE
from counterd.base.outputs import Output, check_output
from counterd.base.paths import AnyPath, as_paths
from counterd.report.described import describe_files
from counterd.report.job import jobs_page
from counterd.report.verdict import Verdict

_PAGE_SUFFIXES = (".html", ".htm", "")
_OUR_MARK = b'<p class="brand">counterd</p>'


def write_report(
    paths: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    *,
    source: bool = False,
    skipped: Callable[[str], None] = lambda _: None,
) -> list[Verdict]:
    """Write the page of the jobs in these files and folders, and return their verdicts.

    `source` adds the text around the hot lines, from unchanged files that the caller owns.
    Among several files, one that cannot be read is named on the page and told to `skipped`.
    """
    named, problems = as_paths(paths), list[str]()
    page = check_page(output, named)
    try:
        jobs = describe_files(named, skipped=problems.append)
    finally:
        for problem in problems:
            skipped(problem)
    if not jobs:
        raise CounterdError("none of these files holds a job that can be read")
    if source:
        jobs = [job.with_source() for job in jobs]
        shown = [Path(each.file) for job in jobs for each in job.source if each.lines]
        page = check_page(output, [*named, *shown])  # it is as private as they are
    jobs_page(jobs, problems).save(page)
    return [job.verdict for job in jobs]


def check_page(output: AnyPath, inputs: Iterable[Path]) -> Output:
    path = Path(output)
    if path.suffix.lower() not in _PAGE_SUFFIXES:
        raise CounterdError(f"a report is a web page; name it {path.with_suffix('.html')}")
    return check_output(path, PAGE, inputs)


def default_page(paths: Sequence[Path]) -> Path:
    """In the working folder, named after the job. Nobody chose it, so it spares others' pages."""
    stem = paths[0].resolve().stem if len(paths) == 1 else ""
    path = Path(f"{stem or 'report'}.html")
    if path.is_file() and _OUR_MARK not in path.read_bytes():
        raise CounterdError(f"{path} exists and is no report; choose a name with -o")
    return path
