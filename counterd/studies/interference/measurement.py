"""Measures what jobs do to each other, choosing each pair by how much it would teach."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from counterd.base.errors import CounterdError
from counterd.base.outputs import files_named_in
from counterd.base.words import percent, plural
from counterd.classifiers.interference.forecast import Forecast, forecast, most_telling
from counterd.report.judging import judge
from counterd.studies.interference import subjects
from counterd.studies.interference.pairs import measured
from counterd.studies.interference.prediction import Prediction
from counterd.studies.interference.solo import Solo, profiles
from counterd.studies.interference.trials import LEAST_ROUNDS, Bench, Ratio, portable_key
from counterd.studies.runner.experiment import Experiment

MOST_JOBS = 100
_STRONG = math.log(1.3)  # a slowdown that counts as fully sensitive, or as full pressure


class Character(NamedTuple):
    """One job against the built-in stressor and probe."""

    name: str
    label: str
    sensitivity: Ratio  # its slowdown beside the strongest stressor
    pressure: Ratio  # the probe's slowdown beside it
    curve: dict[str, Ratio]  # its slowdown at each level of the stressor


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

    A job is `npb/cg`, `npb/cg.A`, a shell command, or `name: shell command`. Runs that the file
    `state` already holds are not repeated.
    """
    cpus, neighbour_cpus = _choose_cpus(cpus, neighbour_cpus, threads)
    threads = threads or min(len(cpus), len(neighbour_cpus))
    chosen = [subjects.parse(text, threads, size_class) for text in jobs]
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
        solos = []
        for job in chosen:
            progress(0, steps, f"{job.name} alone")
            solos.append(bench.profile(job))
        setup_s = {job: solo.values["setup_s"] for job, solo in zip(chosen, solos, strict=True)}

        def trial(victim: subjects.Subject, neighbour: subjects.Subject) -> Ratio:
            progress(len(ratios), steps, f"{victim.name} beside {neighbour.name}")
            ratios.append(bench.slowdown(victim, neighbour, setup_s.get(neighbour)))
            return ratios[-1]

        characters = []
        for job, solo in zip(chosen, solos, strict=True):
            curve = {level.name: trial(job, level) for level in levels}
            label, pressure = judge(experiment.job(solo)).label, trial(subjects.probe(), job)
            characters.append(Character(job.name, label, curve[levels[-1].name], pressure, curve))
        described = [_solo(character) for character in characters]
        matrix = _pairs(described, budget, precision, lambda v, c: trial(chosen[v], chosen[c]))
    prediction = Prediction(described, matrix, _notes(characters, ratios, precision))
    return Measurement(characters, prediction, cpus, neighbour_cpus)


def _choose_cpus(
    cpus: Sequence[int] | None, neighbour_cpus: Sequence[int] | None, threads: int | None
) -> tuple[Sequence[int], Sequence[int]]:
    allowed = os.sched_getaffinity(0)
    if cpus is None and neighbour_cpus is None:
        return subjects.split_cores(allowed, threads)
    if not cpus or not neighbour_cpus:
        raise CounterdError("give both --cpus and --neighbour-cpus, or neither")
    if outside := sorted({*cpus, *neighbour_cpus} - allowed):
        raise CounterdError(f"CPU {outside[0]} cannot be used here; choose among {sorted(allowed)}")
    return cpus, neighbour_cpus


def _pairs(
    solos: list[Solo], budget: int, precision: float, trial: Callable[[int, int], Ratio]
) -> Forecast:
    rows: list[tuple[int, int, float, float]] = []
    while True:
        matrix = forecast(profiles(solos), measured(rows))
        reach = np.log(matrix.high / matrix.low)[~matrix.measured] / 2
        if len(rows) >= budget or reach.max() <= 2 * precision:
            return matrix
        ((victim, corunner),) = most_telling(matrix, ~matrix.measured, 1)
        ratio = trial(victim, corunner)
        error = math.log(ratio.high / ratio.slowdown) / ndtri(0.95)
        rows.append((victim, corunner, ratio.slowdown, error))


def _solo(job: Character) -> Solo:
    features = {name: math.log(ratio.slowdown) for name, ratio in job.curve.items()}
    features["pressure"] = math.log(job.pressure.slowdown)
    strengths = np.log([job.sensitivity.slowdown, job.pressure.slowdown]) / _STRONG
    sensitivity, pressure = np.clip(strengths, 0, 1)
    return Solo(job.name, job.label, sensitivity, pressure, features)


def _notes(jobs: list[Character], ratios: list[Ratio], precision: float) -> list[str]:
    notes = []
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
