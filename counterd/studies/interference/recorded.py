"""Recorded jobs, grouped by their behaviour, as things that can be run again."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.bootstrap import python_command
from counterd.report.judging import saved_verdict
from counterd.store.experiments import RUN
from counterd.store.reader import Job
from counterd.store.service import RANK
from counterd.studies.cluster.study import Clustering, group
from counterd.studies.interference import subjects
from counterd.studies.interference.subjects import Subject
from counterd.studies.members import member_of
from counterd.studies.runner.journal import has_failed, of_latest_builds

_OWN_NPB = {"counterd.npb", "npb"}  # the second is the module's name in version 0.1.0
_MOST_GROUPS = 8  # whose pairs are 64
_SHORT_S = 60  # longer jobs are run last of all, as each runs dozens of times


class Recorded(NamedTuple):
    path: str  # as a member of its group
    name: str
    elapsed_s: float
    subject: Subject | None  # None if it cannot be run again
    kernel: str | None  # of NPB
    resembles: str | None  # the nearest kernel of NPB
    was_slowed: bool  # by a neighbour


@dataclass(frozen=True)
class Grouped:
    clustering: Clustering
    members: list[list[Recorded]]  # of each group, the most typical first
    notes: list[str]

    def runnable(self, number: int) -> list[Subject]:
        """A group's different programs: short ones first, and of those the most typical."""
        own = sorted(self.members[number], key=lambda job: job.elapsed_s > _SHORT_S)
        return list({job.subject.name: job.subject for job in own if job.subject}.values())


def group_recorded(jobs: Iterable[Job], threads: int, seed: int = 0) -> Grouped:
    current, replaced = of_latest_builds(jobs, lambda job: job)
    profiled = [job for job in current if job.info.origin != "timing"]
    sound = [job for job in profiled if not has_failed(job.info)]
    if not sound:
        raise CounterdError("no recorded job ended well; record some with `counterd run`")
    members = [member_of(job, shares_file=True) for job in sound]
    clustering = group(members, max_groups=_MOST_GROUPS, seed=seed)
    names = _names(sound)
    by_path = {
        member.path: _recorded(job, member.path, name, threads)
        for job, member, name in zip(sound, members, names, strict=True)
    }
    ordered = []
    for each in clustering.clusters:
        places = clustering.coordinates.loc[each.members]
        distances = np.nansum((places - places.mean()).to_numpy() ** 2, axis=1)
        ordered.append([by_path[each.members[i]] for i in np.argsort(distances, kind="stable")])
    counts = {
        "left out, as from before their program changed": replaced,
        "left out, as they failed or did not finish": len(profiled) - len(sound),
        "slowed by a neighbour when recorded, which may have changed their group": sum(
            job.was_slowed for job in by_path.values()
        ),
        "grouped but not run: only your own recordings of a whole command are": sum(
            not job.subject for job in by_path.values()
        ),
    }
    notes = [f"{plural(count, 'job')} {fate}." for fate, count in counts.items() if count]
    return Grouped(clustering, ordered, notes)


def _names(jobs: list[Job]) -> list[str]:
    """Its command names a job whose own name is also that of another command."""
    commands: dict[str, set[str | None]] = {}
    for job in jobs:
        commands.setdefault(job.info.name.partition(" #")[0], set()).add(job.info.command)
    return [
        name if len(commands[name]) == 1 else job.info.command or name
        for job in jobs
        for name in [job.info.name.partition(" #")[0]]
    ]


def _recorded(job: Job, path: str, name: str, threads: int) -> Recorded:
    info, run, verdict = job.info, job.fact(RUN), saved_verdict(job)
    params = run.params if run else {}
    kernel = params.get("kernel") if "class" in params else None
    subject = None
    if run and kernel and not _OWN_NPB.isdisjoint(run.command):
        subject = subjects.parse(f"npb/{kernel}.{params['class']}", threads, params["class"])
        name = subject.name
    elif info.command and _may_run(job):
        subject = subjects.of_command(name, info.command)
    nearest = [one.name for one in verdict.resembles if one.name.startswith("npb/")]
    if not kernel and (verdict.recognised or "").startswith("npb/"):
        kernel = str(verdict.recognised).removeprefix("npb/")
    return Recorded(
        path,
        name,
        info.elapsed_s or 0,
        subject,
        kernel,
        nearest[0].removeprefix("npb/") if nearest else None,
        bool(verdict.interference["detected"]),
    )


def _may_run(job: Job) -> bool:
    """A command in somebody else's file is theirs to choose, so it is never run."""
    is_ours = str(job.info.command).startswith(shlex.join(python_command("")[:-1]))
    is_whole = job.info.origin == "run" and not job.fact(RANK) and not is_ours
    return is_whole and job.path.stat().st_uid == os.getuid()
