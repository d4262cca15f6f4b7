"""Users' own applications as references."""

import os
from collections.abc import Iterable

from counterd.base.errors import CounterdError
from counterd.classifiers.core.resemblance import PATTERNS, Reference
from counterd.classifiers.core.traits import tells_programs_apart
from counterd.store.references import keep_references, reference_path
from counterd.studies.members import read_members


def add_reference(
    name: str, paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], title: str = ""
) -> list[Reference]:
    """Remember these jobs as runs of the application `name`, and return all of its runs."""
    reference_path(name)  # refuses a bad name before the jobs are read
    members, skipped = read_members(paths)
    if skipped or not members:
        raise CounterdError(skipped[0] if skipped else "there is no job there to add")
    if name.startswith(PATTERNS):
        raise CounterdError(f"{PATTERNS} names are never recognised; choose another name")
    for member in members:
        if not tells_programs_apart(member.profile):
            raise CounterdError(
                f"{member.path} has too few timer samples and no CPU counters to be a "
                "reference; record a run that computes for a second or more"
            )
    return keep_references([Reference(name, each.profile, title, each.path) for each in members])
