"""Where schedulers put their jobs' cgroups, and what the names say."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from counterd.base.daemon.config import Config
from counterd.collectors.cgroup import hierarchies

# Relative to a hierarchy. A job is an entry of the last level whose name `identify` knows.
_VERSION_2 = {
    "slurm": ("*.slice/*slurmstepd.scope/*", "*slurmstepd.scope/*"),
    "pbs": ("pbs*.service/jobid/*",),
    "lsf": ("lsf/*/*",),
}
_VERSION_1 = {
    "slurm": ("slurm*/uid_*/*",),
    "pbs": ("pbs*.service/jobid/*", "pbspro.slice/*"),
    "lsf": ("lsf/*/*",),
}
_TRACKING_CONTROLLERS = ("freezer", "cpuacct", "cpuset")
_NAMES = (
    ("slurm", re.compile(r"job_(\d+)")),
    ("slurm", re.compile(r"(s[0-9A-HJKMNP-TV-Z]{13})")),  # a SLUID, from 26.05
    ("lsf", re.compile(r"job\.(\d+(?:\[\d+\])?)\.\d+\.\d+")),
    ("pbs", re.compile(r"pbspro-(.+)\.slice")),
)
_PBS_ID = re.compile(r"\d+(\[\d*\])?(\.[\w.-]+)?")


class Pattern(NamedTuple):
    root: Path
    levels: tuple[str, ...]
    scheduler: str | None  # None: the site's own pattern, of which every match is a job

    def holds(self, folder: Path) -> bool:
        """Whether a cgroup is a job's, or lies inside one."""
        if not folder.is_relative_to(self.root):
            return False
        names = folder.relative_to(self.root).parts[: len(self.levels)]
        return (
            len(names) == len(self.levels)
            and all(map(fnmatchcase, names, self.levels))
            and identify(self.root.joinpath(*names), self.scheduler) is not None
        )


class CgroupName(NamedTuple):
    scheduler: str | None
    job: str
    uid: int | None = None


def patterns(config: Config) -> list[Pattern]:
    mounted = hierarchies()
    roots = {mounted[name]: _VERSION_1 for name in _TRACKING_CONTROLLERS if name in mounted}
    if "" in mounted:
        roots = {mounted[""]: _VERSION_2, **roots}
    found = [
        Pattern(root, Path(glob).parts, scheduler)
        for root, layouts in roots.items()
        for scheduler in config.schedulers
        for glob in layouts[scheduler]
    ]
    return found + [pattern for glob in config.cgroups for pattern in _own(Path(glob), roots)]


def _own(glob: Path, roots: Iterable[Path]) -> list[Pattern]:
    if not glob.is_absolute():
        return [Pattern(root, glob.parts, None) for root in roots]
    mounted = (point for point in hierarchies().values() if point in glob.parents)
    root = next(mounted, Path("/"))
    return [Pattern(root.resolve(), glob.relative_to(root).parts, None)]


def identify(folder: Path, scheduler: str | None) -> CgroupName | None:
    """The job behind a folder that a pattern matched; None if it is no job."""
    if folder.parent.name == "jobid" and scheduler in ("pbs", None):
        known = _PBS_ID.fullmatch(folder.name) and folder.suffix != ".orphan"
        return CgroupName("pbs", folder.name) if known else None
    for kind, name in _NAMES:
        if scheduler in (kind, None) and (match := name.fullmatch(folder.name)):
            job = re.sub(r"\\x([0-9a-f]{2})", lambda code: chr(int(code[1], 16)), match[1])
            owner = re.fullmatch(r"uid_(\d+)", folder.parent.name)
            return CgroupName(kind, job, int(owner[1]) if owner else None)
    return None if scheduler else CgroupName(None, folder.name)
