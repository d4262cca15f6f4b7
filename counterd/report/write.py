"""Reports as files, for the command and for Python."""

from collections.abc import Callable, Iterable
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.inputs.merging import AnyPath, as_paths
from counterd.report.described import describe_files
from counterd.report.job import jobs_page
from counterd.report.verdict import Verdict
from counterd.studies.fleet.summary import Fleet
from counterd.studies.fleet.view import fleet_page


def write_report(
    paths: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    *,
    skipped: Callable[[str], None] = lambda _: None,
) -> list[Verdict]:
    """Write the page of the jobs in these files and folders, and return their verdicts.

    Among several files, one that cannot be read is named on the page and told to `skipped`.
    """
    check_output(Path(output))
    named, problems = as_paths(paths), list[str]()
    is_batch = len(named) > 1 or any(path.is_dir() for path in named)
    try:
        jobs = describe_files(named, skipped=problems.append if is_batch else None)
    finally:
        for problem in problems:
            skipped(problem)
    if not jobs:
        raise CounterdError("none of these files holds a job that can be read")
    jobs_page(jobs, problems).save(Path(output))
    return [job.verdict for job in jobs]


def write_fleet_report(fleet: Fleet, output: AnyPath) -> None:
    """Write the page of what `counterd.fleet` found."""
    check_output(Path(output))
    fleet_page(fleet).save(Path(output))


def check_output(path: Path) -> None:
    """Before the work, and so that a slip such as `-o job.db` destroys nothing."""
    is_free = not path.suffix and not (path.is_file() and path.stat().st_size)
    if path.suffix.lower() not in (".html", ".htm") and not is_free:
        raise CounterdError(f"a report is a web page; name it {path.with_suffix('.html')}")
    if not path.parent.is_dir():
        raise CounterdError(f"there is no folder {path.parent} to write {path.name} in")


def free_name(paths: list[Path]) -> Path:
    """In the working folder, after the job. Only an earlier report is ever replaced."""
    stem = paths[0].resolve().stem if len(paths) == 1 else ""
    path = Path(f"{stem or 'report'}.html")
    if path.exists() and b'<p class="brand">counterd</p>' not in path.read_bytes():
        raise CounterdError(f"{path} exists and is no report; choose a name with -o")
    return path
