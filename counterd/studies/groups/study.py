"""`study`: group NPB or a user's jobs, and measure what each group does to each other."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import geometric_mean
from typing import Any, NamedTuple

from counterd.base.errors import CounterdError
from counterd.base.paths import AnyPath, as_paths
from counterd.base.plain import plain
from counterd.inputs.jobs import open_jobs
from counterd.npb.problems import KERNELS, NpbError
from counterd.store.reader import Job
from counterd.studies.calibration.suite import own_run, record_own
from counterd.studies.cluster.study import Clustering
from counterd.studies.groups.agreement import Agreement, agreement
from counterd.studies.interference.recorded import Grouped, group_recorded
from counterd.studies.interference.subjects import Subject, choose_cpus
from counterd.studies.interference.trials import (
    LEAST_ROUNDS,
    Bench,
    Ratio,
    beyond_chance,
    disturbance_notes,
    portable_key,
)
from counterd.studies.runner.experiment import Experiment

Progress = Callable[[int, int, str], None]

_RECORDINGS, _RECORDED_S = 2, 1.0  # of each NPB program
_PRECISION = 0.03
_MOST_FAILURES = 3  # of one group's jobs, before the group is given up


class Group(NamedTuple):
    number: int  # from 1
    name: str
    jobs: list[str]
    measured_by: list[str]  # the jobs that ran for it
    resembles: str | None  # the NPB program that is nearest to most of its jobs


class GroupSlowdown(NamedTuple):
    """The geometric mean over pairs of their jobs. The ends span those pairs' 90% intervals."""

    victim: int
    neighbour: int
    slowdown: float
    low: float
    high: float
    shown: bool  # beyond chance, allowing for the number of pairs


@dataclass(frozen=True)
class GroupStudy:
    clustering: Clustering
    groups: list[Group]
    agreement: Agreement | None  # None unless four or more of NPB's programs are among the jobs
    slowdowns: list[GroupSlowdown]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """As `counterd study --json` prints it."""
        rest = {name: getattr(self, name) for name in ("groups", "agreement", "slowdowns", "notes")}
        return self.clustering.to_dict() | {name: plain(value) for name, value in rest.items()}


def study_groups(
    paths: AnyPath | Iterable[AnyPath] = (),
    *,
    kernels: Sequence[str] = (),
    size_class: str = "W",
    state: AnyPath | None = None,
    per_group: int = 2,
    most_rounds: int = 6,
    threads: int | None = None,
    cpus: Sequence[int] | None = None,
    neighbour_cpus: Sequence[int] | None = None,
    timeout_s: float | None = None,
    progress: Progress = lambda done, total, note: None,
) -> GroupStudy:
    """Study the recorded jobs in `paths`, or without any, NPB's `kernels` (all, if none is named).

    The commands of up to `per_group` jobs of each group run many times, in the current folder.
    Runs that the file `state` already holds are not repeated.
    """
    sources = as_paths(paths)
    if sources and kernels:
        raise CounterdError("give either recorded jobs or NPB's kernels, not both")
    cpus, neighbour_cpus = choose_cpus(cpus, neighbour_cpus, threads)
    threads, notes = threads or min(len(cpus), len(neighbour_cpus)), list[str]()
    named = [path for path in sources if path.is_file()]
    with Experiment(state, inputs=named, key=portable_key) as experiment:
        jobs: Iterable[Job]
        if sources:
            jobs = open_jobs(sources, skipped=notes.append, leave_out=experiment.path)
        else:
            jobs = _record_npb(experiment, kernels or list(KERNELS), size_class, threads, progress)
        grouped = group_recorded(jobs, threads)
        rounds = max(most_rounds, LEAST_ROUNDS)
        bench = Bench(experiment, list(cpus), list(neighbour_cpus), _PRECISION, rounds, timeout_s)
        chosen = [
            _choose(bench, grouped.runnable(number), per_group, notes)
            for number in range(len(grouped.members))
        ]
        slowdowns = _measure(bench, chosen, progress, notes)
        notes += experiment.notes()
    return GroupStudy(
        grouped.clustering,
        [_describe(grouped, number, own) for number, own in enumerate(chosen)],
        _agreement(grouped),
        slowdowns,
        [*grouped.notes, *notes],
    )


def _record_npb(
    experiment: Experiment, kernels: Sequence[str], size_class: str, threads: int, tell: Progress
) -> Iterable[Job]:
    names = dict.fromkeys(name.lower().removeprefix("npb/") for name in kernels)
    try:
        planned = [own_run(name, size_class.upper(), threads, _RECORDED_S) for name in names]
    except NpbError as error:
        raise CounterdError(str(error)) from error
    jobs = list[Job]()
    for repeat, run in product(range(_RECORDINGS), planned):
        tell(len(jobs), _RECORDINGS * len(planned), f"recording {run.name}")
        jobs.append(experiment.job(record_own(experiment, replace(run, repeat=repeat))))
    return jobs


def _choose(
    bench: Bench, candidates: Sequence[Subject], count: int, notes: list[str]
) -> dict[Subject, float]:
    """The first few that run here, each with the time that it takes to get going."""
    chosen, failures = dict[Subject, float](), 0
    for subject in candidates:
        if len(chosen) >= count or failures >= _MOST_FAILURES:
            break
        try:
            chosen[subject] = bench.setup_s(subject)
        except CounterdError as error:
            failures += 1
            notes.append(f"Not measured, since it does not run in this folder: {error}.")
    return chosen


def _measure(
    bench: Bench, chosen: Sequence[dict[Subject, float]], progress: Progress, notes: list[str]
) -> list[GroupSlowdown]:
    """Every job of a group takes part in each of its cells, though not in every pair."""
    sides = [(number, list(own)) for number, own in enumerate(chosen, 1) if own]
    trials = [
        (row, column, victims[turn % len(victims)], neighbours[turn % len(neighbours)])
        for (row, victims), (column, neighbours) in product(sides, repeat=2)
        for turn in range(max(len(victims), len(neighbours)))
    ]
    cells: dict[tuple[int, int], list[Ratio]] = defaultdict(list)
    for done, (row, column, victim, neighbour) in enumerate(trials):
        progress(done, len(trials), f"{victim.name} beside {neighbour.name}")
        cells[row, column].append(bench.slowdown(victim, neighbour, chosen[column - 1][neighbour]))
    notes += disturbance_notes([ratio for ratios in cells.values() for ratio in ratios])
    return [
        GroupSlowdown(
            *cell,
            geometric_mean(ratio.slowdown for ratio in ratios),
            min(ratio.low for ratio in ratios),
            max(ratio.high for ratio in ratios),
            any(beyond_chance(ratio, len(trials)) for ratio in ratios),
        )
        for cell, ratios in cells.items()
    ]


def _describe(grouped: Grouped, index: int, chosen: Iterable[Subject]) -> Group:
    members = grouped.members[index]
    nearest = Counter(name for job in members if (name := job.kernel or job.resembles))
    return Group(
        index + 1,
        grouped.clustering.clusters[index].name,
        list(dict.fromkeys(job.name for job in members)),
        [subject.name for subject in chosen],
        nearest.most_common(1)[0][0] if nearest else None,
    )


def _agreement(grouped: Grouped) -> Agreement | None:
    runs = defaultdict(list)
    for number, members in enumerate(grouped.members, 1):
        for job in members:
            if job.kernel:
                runs[job.kernel].append(number)
    return agreement(runs)
