"""Measures what jobs do to each other, choosing each pair by how much it would teach."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from counterd.base.errors import CounterdError
from counterd.base.outputs import files_named_in
from counterd.base.words import percent, plural
from counterd.classifiers.interference.forecast import Forecast, forecast, most_telling
from counterd.inputs.jobs import open_jobs
from counterd.report.judging import judge
from counterd.report.text import first_few
from counterd.studies.interference import subjects
from counterd.studies.interference.pairs import measured
from counterd.studies.interference.prediction import Prediction
from counterd.studies.interference.solo import Solo, profiles
from counterd.studies.interference.trials import (
    LEAST_ROUNDS,
    Bench,
    Ratio,
    beyond_chance,
    disturbance_notes,
    portable_key,
)
from counterd.studies.runner.experiment import Experiment

MOST_JOBS = 100
_JOBS_OF_A_GROUP, _MOST_NAMED = 3, 8
_GROWTH = 0.03  # the pairs chosen from one fit, as a share of those before them
_STRONG = math.log(1.3)  # a slowdown that counts as fully sensitive, or as full pressure


class Character(NamedTuple):
    """One job against the built-in stressor and probe."""

    name: str
    label: str
    sensitivity: Ratio  # its slowdown beside the strongest stressor
    pressure: Ratio  # the probe's slowdown beside it
    curve: dict[str, Ratio]  # its slowdown at each level of the stressor
    group: str | None = None  # of a job that came from a job file


@dataclass(frozen=True)
class Measurement:
    jobs: list[Character]
    prediction: Prediction  # measured pairs and predicted ones
    cpus: Sequence[int]
    neighbour_cpus: Sequence[int]


def measure_interference(
    jobs: Sequence[str],
    *,
    state: str | os.PathLike[str] | None = None,
    cpus: Sequence[int] | None = None,
    neighbour_cpus: Sequence[int] | None = None,
    threads: int | None = None,
    size_class: str = "W",
    most_pairs: int | None = None,
    precision: float = 0.03,
    most_rounds: int = 12,
    timeout_s: float | None = None,
    progress: Callable[[int, int, str], None] = lambda done, total, note: None,
) -> Measurement:
    """Run each job alone, against the stressor, and in pairs.

    A job is `npb/cg`, `npb/cg.A`, a shell command, `name: shell command`, or a job file or a
    folder, which stands for the typical jobs of each of its groups. Runs that the file
    `state` already holds are not repeated.
    """
    cpus, neighbour_cpus = subjects.choose_cpus(cpus, neighbour_cpus, threads)
    threads = threads or min(len(cpus), len(neighbour_cpus))
    files = list(filter(subjects.holds_jobs, jobs))
    groups, notes = _typical_jobs(files, threads, state) if files else ({}, [])
    chosen = [
        *groups,
        *(subjects.parse(text, threads, size_class) for text in jobs if text not in files),
    ]
    if not 0 < len(chosen) <= MOST_JOBS:
        raise CounterdError(f"give from 1 to {MOST_JOBS} jobs, such as npb/cg or './solver in.dat'")
    twice, count = Counter(job.name for job in chosen).most_common(1)[0]
    if count > 1:
        raise CounterdError(f"{twice} is given twice; every job is also paired with itself")
    budget = max(4, 2 * len(chosen), len(chosen) ** 2 // 5) if most_pairs is None else most_pairs
    budget = min(budget, len(chosen) ** 2)
    levels, ratios = subjects.stressors(), list[Ratio]()
    steps = len(chosen) * (len(levels) + 1) + budget

    with Experiment(state, inputs=files_named_in(jobs), key=portable_key) as experiment:
        rounds = max(most_rounds, LEAST_ROUNDS)
        bench = Bench(experiment, list(cpus), list(neighbour_cpus), precision, rounds, timeout_s)
        solos, held_runs = [], len(experiment.results)
        for job in chosen:
            progress(0, steps, f"{job.name} alone")
            solos.append(bench.profile(job))
        # With a new job, the pairs are chosen anew, so that it gets its share of them.
        held = bench.held_pairs(chosen) if len(experiment.results) == held_runs else []
        setup_s = {job: solo.values["setup_s"] for job, solo in zip(chosen, solos, strict=True)}

        def trial(victim: subjects.Subject, neighbour: subjects.Subject) -> Ratio:
            progress(len(ratios), steps, f"{victim.name} beside {neighbour.name}")
            ratios.append(bench.slowdown(victim, neighbour, setup_s.get(neighbour)))
            return ratios[-1]

        characters = []
        for job, solo in zip(chosen, solos, strict=True):
            curve = {level.name: trial(job, level) for level in levels}
            label, pressure = judge(experiment.job(solo)).label, trial(subjects.probe(), job)
            characters.append(
                Character(job.name, label, curve[levels[-1].name], pressure, curve, groups.get(job))
            )
        described = [_solo(character) for character in characters]
        matrix = _pairs(
            described, budget, precision, lambda v, c: trial(chosen[v], chosen[c]), held
        )
    notes += _notes(characters, ratios, precision) + experiment.notes()
    prediction = Prediction(described, matrix, notes)
    return Measurement(characters, prediction, cpus, neighbour_cpus)


def _typical_jobs(
    files: Sequence[str], threads: int, state: str | os.PathLike[str] | None
) -> tuple[dict[subjects.Subject, str], list[str]]:
    """Each with the name of its group, and notes on the jobs that are not run."""
    from counterd.studies.interference.recorded import group_recorded  # loads scikit-learn

    notes = list[str]()
    own_file = Path(state) if state and os.fspath(state) not in files else None
    grouped = group_recorded(open_jobs(files, skipped=notes.append, leave_out=own_file), threads)
    typical = {
        subject.name: (subject, f"group {number + 1}")
        for number in reversed(range(len(grouped.members)))
        for subject in grouped.runnable(number)[:_JOBS_OF_A_GROUP]
    }
    if not typical:
        raise CounterdError(
            f"no job in {', '.join(files)} can be run again: only your own recordings of a whole "
            "command can; give the commands instead"
        )
    for number, each in enumerate(grouped.clustering.clusters):
        names = first_few(list({job.name: 0 for job in grouped.members[number]}), _MOST_NAMED)
        notes.append(f"Group {number + 1} ({each.name}): {names}.")
    by_group = dict(sorted(typical.values(), key=lambda pair: pair[1]))
    return by_group, [*notes, *grouped.clustering.remarks, *grouped.notes]


def _pairs(
    solos: list[Solo],
    budget: int,
    precision: float,
    trial: Callable[[int, int], Ratio],
    batch: Sequence[tuple[int, int]] = (),
) -> Forecast:
    """`batch` is the pairs to begin with."""
    rows: list[tuple[int, int, float, float]] = []
    while True:
        for victim, corunner in batch[: budget - len(rows)]:
            ratio = trial(victim, corunner)
            error = math.log(ratio.high / ratio.slowdown) / ndtri(0.95)
            rows.append((victim, corunner, ratio.slowdown, error))
        with threadpool_limits(1):  # idle threads of BLAS would spin beside the next run
            matrix = forecast(profiles(solos), measured(rows))
            reach = np.log(matrix.high / matrix.low)[~matrix.measured] / 2
            if len(rows) >= budget or reach.max() <= 2 * precision:
                return matrix
            batch = most_telling(matrix, ~matrix.measured, max(1, int(_GROWTH * len(rows))))


def _solo(job: Character) -> Solo:
    features = {name: math.log(ratio.slowdown) for name, ratio in job.curve.items()}
    features["pressure"] = math.log(job.pressure.slowdown)
    strengths = np.log([job.sensitivity.slowdown, job.pressure.slowdown]) / _STRONG
    sensitivity, pressure = np.clip(strengths, 0, 1)
    return Solo(job.name, job.group or job.label, sensitivity, pressure, features)


def _notes(jobs: list[Character], ratios: list[Ratio], precision: float) -> list[str]:
    notes = disturbance_notes(ratios)
    if not any(beyond_chance(ratio, len(ratios)) for ratio in ratios):
        notes.append("No slowdown can be shown: noise may explain all that was measured.")
    if loose := sum(not ratio.tight for ratio in ratios):
        notes.append(
            f"{loose} of {plural(len(ratios), 'interval')} stayed wider than {percent(precision)}. "
            "Run this again with more --rounds to add to them, best on a quieter node."
        )
    if moved := [job.name for job in jobs if job.curve["control"].low > 1 + precision]:
        notes.append(
            f"A neighbour that uses no memory also slowed {', '.join(moved)}: the CPUs share a "
            "core or a power budget, or other work was running."
        )
    return notes
