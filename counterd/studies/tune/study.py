"""Find the settings that make a command faster, and confirm their gain on fresh runs."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.base.outputs import files_named_in
from counterd.base.paths import AnyPath
from counterd.base.plain import plain
from counterd.base.words import plural
from counterd.jobs import command_words
from counterd.report.judging import store_verdict
from counterd.studies.runner.experiment import Experiment
from counterd.studies.tune.confirmation import Gain, settled_gain
from counterd.studies.tune.search import Search
from counterd.studies.tune.settings import Choice, Setting, is_sensible, settings_for
from counterd.studies.tune.traits import Traits, traits_of
from counterd.studies.tune.trials import Bench, Trial

BUDGET, LEAST_BUDGET, MOST_BUDGET = 12, 3, 100

_AS_GIVEN: Choice = frozenset()
_COLD, _DISTURBED, _CUT_SHORT = 0.15, 0.1, 0.1  # the added error of such a run's logarithm
_BRIEF_S = 0.2
_OF_MEMORY = ("heap", "pages", "cache")  # knobs


class Best(NamedTuple):
    environment: dict[str, str]
    speedup: float
    low: float
    high: float
    settings: tuple[str, ...]


@dataclass(frozen=True)
class Tuning:
    """`best` is None where no setting is a real gain. docs/tune.md describes the fields."""

    best: Best | None
    confirmation: Gain | None
    label: str
    findings: tuple[str, ...]
    advice: tuple[str, ...]
    considered: tuple[str, ...]
    runs: tuple[Trial, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, object]:
        """As `counterd tune --json` prints it."""
        return {name: plain(value) for name, value in vars(self).items()}


def tune(
    command: str | Sequence[AnyPath],
    budget: int = BUDGET,
    *,
    output: AnyPath | None = None,
    status: int = 0,
    timeout_s: float | None = None,
    progress: Callable[[int, None, str], None] = lambda done, total, note: None,
) -> Tuning:
    """Run `command` up to `budget` times with different settings, and then to confirm the best.

    `status` is the exit status of a sound run. `output` is a job file that keeps the runs.
    """
    if not (words := command_words(command)):
        raise CounterdError("there is no command to tune; put one after --")
    if not LEAST_BUDGET <= budget <= MOST_BUDGET:
        raise CounterdError(f"the budget must be from {LEAST_BUDGET} to {MOST_BUDGET} runs")
    with Experiment(output, resume=False, inputs=files_named_in(words)) as experiment:
        bench = Bench(experiment, words, status, timeout_s, progress)
        bench.run(_AS_GIVEN, "search", record=True)
        verdict = store_verdict(experiment.writer(bench.results[0]))
        bench.run(_AS_GIVEN, "search")
        traits = traits_of(experiment.job(bench.results[0]), verdict, bench.results[1].cpu_use)
        offered = settings_for(traits, os.environ)
        fixed = _set_by(words, offered)
        settings = [one for one in offered if fixed.isdisjoint(dict(one.variables))]
        if traits.only_computes and all(setting.knob in _OF_MEMORY for setting in settings):
            bench.time_by_cpu()
        choice = _search(bench, settings, budget)
        gain, best = _confirm(bench, choice) if choice else None, None
        if gain and gain.is_real:
            winner = next(trial for trial in reversed(bench.trials) if trial.settings)
            best = Best(winner.environment, gain.speedup, gain.low, gain.high, winner.settings)
        if bench.trials[-1].outcome != "ok":  # so that the files that it writes are whole
            bench.run(_AS_GIVEN, "last")
        notes = _notes(bench, traits, fixed, choice if best else _AS_GIVEN) + experiment.notes()
    return Tuning(
        best,
        gain,
        verdict.label,
        tuple(finding.id for finding in verdict.findings),
        tuple(finding.in_full for finding in verdict.findings),
        tuple(setting.words for setting in settings),
        tuple(bench.trials),
        tuple(notes),
    )


def _set_by(words: Sequence[str], settings: Sequence[Setting]) -> set[str]:
    """The variables that the command assigns itself, whatever is exported."""
    assigned = set(re.findall(r"\b(\w+)=", " ".join(words)))
    return {name for setting in settings for name, _ in setting.variables} & assigned


def _search(bench: Bench, settings: Sequence[Setting], budget: int) -> Choice:
    search = Search(settings, partial(is_sensible, inherited=dict(os.environ)))

    def tell(choice: Choice, trial: Trial, doubt: float = 0.0) -> None:
        if trial.outcome == "rejected":
            search.reject(choice)
        else:
            doubt += _DISTURBED * (trial.disturbed and not bench.by_cpu_time)
            doubt += _CUT_SHORT * (trial.outcome != "ok")
            search.tell(choice, trial.seconds, doubt)

    tell(_AS_GIVEN, bench.trials[0], _COLD)
    tell(_AS_GIVEN, bench.trials[1])
    for left in range(budget - len(bench.trials), 0, -1):
        if (choice := search.ask(is_last=left == 1)) is None:
            break
        tell(choice, bench.run(choice, "search"))
    return search.best()


def _confirm(bench: Bench, choice: Choice) -> Gain | None:
    """In turns of either order, so that drift favours neither. None if the choice fails."""
    ratios, spent_s = list[float](), 0.0
    while not (gain := settled_gain(ratios, spent_s)):
        seconds = {}
        for each in (choice, _AS_GIVEN) if len(ratios) % 2 else (_AS_GIVEN, choice):
            if (trial := bench.run(each, "confirmation")).outcome != "ok":
                return None
            seconds[each] = trial.seconds
        ratios.append(seconds[_AS_GIVEN] / seconds[choice])
        spent_s += sum(seconds.values())
    return gain


def _notes(bench: Bench, traits: Traits, fixed: set[str], chosen: Choice) -> list[str]:
    notes = []
    if fixed:
        names = ", ".join(sorted(fixed))
        notes.append(f"The command itself sets {names}. To have that tuned, export it instead.")
    if bench.by_cpu_time:
        notes.append("It computes on one CPU all the time, so these seconds are its CPU time.")
    if disturbed := sum(trial.disturbed for trial in bench.trials):
        notes.append(
            f"Other work took its CPUs in {disturbed} of {plural(len(bench.trials), 'run')}. That "
            "hides small gains, and on a quiet node other settings may win."
        )
    if bench.trials[1].seconds < _BRIEF_S:
        notes.append("It ends so soon that mostly its start was tuned. Give it a larger input.")
    elif traits.runtimes is None:
        notes.append("Too few samples told which libraries it uses, so the usual were assumed.")
    usual = bench.outputs[_AS_GIVEN]
    if len(usual) == 1 and bench.outputs[chosen] != usual:
        notes.append(
            "With these settings it prints something else. Threads can change the order of a sum; "
            "check its results."
        )
    if any(setting.knob in _OF_MEMORY for setting in chosen):
        notes.append("These settings can raise its peak memory. `counterd run` shows by how much.")
    return notes
