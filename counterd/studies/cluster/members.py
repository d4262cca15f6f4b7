"""The profiles of many jobs, read quickly."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.inputs.jobs import files_in, open_file
from counterd.inputs.merging import AnyPath, as_paths
from counterd.report.judging import stored_verdict


class Member(NamedTuple):
    path: str  # of its file; `file#number` if that holds several jobs
    name: str | None  # only where the path does not tell the job
    label: str
    profile: dict[str, float]
    machine: str | None = None  # the processor model, if known


def read_members(
    paths: AnyPath | Iterable[AnyPath], progress: Callable[[int, int], None] = lambda *_: None
) -> tuple[list[Member], list[str]]:
    """Each file once, however it is spelt, and why some could not be read."""
    files: dict[Path, tuple[Path, bool]] = {}
    for path in as_paths(paths):
        place = path.resolve()
        for file in files_in(path):
            files.setdefault(place.joinpath(*file.parts[len(path.parts) :]), (file, file != path))
    members: list[Member] = []
    skipped = []
    for done, (file, in_folder) in enumerate(files.values()):
        progress(done, len(files))
        try:
            members += _members_of(file, in_folder)
        except CounterdError as error:
            skipped.append(str(error))
        except OSError as error:
            skipped.append(f"{file}: {error.strerror}")
    return members, skipped


def _members_of(file: Path, in_folder: bool) -> list[Member]:
    jobs, members = open_file(file, quietly=in_folder), []
    for job in jobs:
        verdict = stored_verdict(job)
        path, name = (f"{file}#{job.id}", job.info.name) if len(jobs) > 1 else (str(file), None)
        model = job.facts.get("machine", {}).get("model")
        members.append(Member(path, name, verdict["label"], verdict["profile"], model))
    return members
