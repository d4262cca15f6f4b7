"""Times one victim with and without one neighbour, until the ratio is known well enough."""

import contextlib
import math
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtrit

from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.studies.interference.subjects import Subject
from counterd.studies.measurements import DISTURBED
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.launch import Launch, execute
from counterd.studies.runner.reaper import signal_session
from counterd.studies.runner.runs import Result, Run

LEAST_ROUNDS = 4
_FALSE_SLOWDOWNS = 0.04  # the chance of any in a whole study
_DISTURBING_WAIT = 0.05  # of a run's time
_READY_WITHIN_S = 60
_SHELL_WORDS = 4  # at most, in `sh -c SCRIPT [COMMAND]`; our own programs' commands are longer
# A large slowdown need not be known to the last percent.
_SHARE_OF_EFFECT = 0.2


class Ratio(NamedTuple):
    """A slowdown with its 90% interval."""

    slowdown: float
    low: float
    high: float
    rounds: int
    tight: bool
    disturbed: int = 0  # rounds in which other work took the victim's CPUs
    is_tainted: bool = False  # too few rounds were quiet, so those count too

    @property
    def figures(self) -> tuple[float, float, float]:
        return self.slowdown, self.low, self.high


@dataclass(frozen=True)
class Bench:
    experiment: Experiment
    cpus: Sequence[int]
    neighbour_cpus: Sequence[int]
    precision: float
    most_rounds: int
    timeout_s: float | None

    def profile(self, subject: Subject) -> Result:
        """A recorded run alone, after one that fills the caches of files and of compiled code."""
        profiled = replace(subject, once=subject.profiled or subject.once)
        run = replace(self._run(profiled), record=True)
        if found := self.experiment.find(run):
            return found
        warm = _checked(execute(self._run(subject)))
        values = {"setup_s": subject.setup_s(warm)}
        return self.experiment.add(replace(_checked(execute(run)), values=values))

    def setup_s(self, subject: Subject) -> float:
        """How long it takes to get going, from one run alone after one that fills the caches."""
        run = self._run(subject)
        if not (result := self.experiment.find(run)):
            _checked(execute(run))
            result = _checked(execute(run))
            result = self.experiment.add(
                replace(result, values={"setup_s": subject.setup_s(result)})
            )
        return float(result.values["setup_s"])

    def slowdown(self, victim: Subject, neighbour: Subject, setup_s: float | None) -> Ratio:
        """`setup_s` is how long the neighbour takes to get going; None if it says when it has."""
        logs, quiet = list[float](), list[float]()
        with contextlib.ExitStack() as stack:
            launch = None
            while True:
                run = replace(self._run(victim, neighbour), repeat=len(logs))
                if not (result := self.experiment.find(run)):
                    launch = launch or stack.enter_context(self._start(neighbour, setup_s))
                    result = self.experiment.add(_round(run, victim, launch, self._is_apart))
                logs.append(math.log(result.values["beside_s"] / result.values["alone_s"]))
                if not result.values.get(DISTURBED):
                    quiet.append(logs[-1])
                is_tainted, is_last = len(quiet) < LEAST_ROUNDS, len(logs) >= self.most_rounds
                if is_last or not is_tainted:
                    ratio = summarise(logs if is_tainted else quiet, self.precision)
                    if ratio.tight or is_last:
                        return ratio._replace(
                            disturbed=len(logs) - len(quiet), is_tainted=is_tainted
                        )

    def held_pairs(self, jobs: Sequence[Subject]) -> list[tuple[int, int]]:
        """The victims and neighbours that the file has rounds of, in the order that they ran."""
        found = [
            (result.job, (row, column))
            for (row, victim), (column, neighbour) in product(enumerate(jobs), repeat=2)
            if (result := self.experiment.find(self._run(victim, neighbour)))
        ]
        return [pair for _, pair in sorted(found)]

    @property
    def _is_apart(self) -> bool:
        return set(self.cpus).isdisjoint(self.neighbour_cpus)

    def _run(self, victim: Subject, neighbour: Subject | None = None) -> Run:
        # Whatever would change the result is a parameter, so that resuming never mixes set-ups.
        params = {"command": victim.once, "cpus": self.cpus, "host": socket.gethostname()}
        if neighbour:
            params |= {"beside": neighbour.endless, "neighbour_cpus": self.neighbour_cpus}
        return Run(
            victim.once,
            victim.name,
            params,
            cpus=self.cpus,
            timeout_s=self.timeout_s,
            record=False,
            beside=neighbour.endless if neighbour else (),
        )

    @contextlib.contextmanager
    def _start(self, neighbour: Subject, setup_s: float | None) -> Iterator[Launch]:
        run = Run(neighbour.endless, neighbour.name, cpus=self.neighbour_cpus, record=False)
        with Launch(run) as launch:
            deadline = time.monotonic() + (_READY_WITHIN_S if setup_s is None else setup_s)
            while launch.running and time.monotonic() < deadline:
                if setup_s is None and launch.output():
                    break
                time.sleep(0.02)
            try:
                yield launch
            finally:
                signal_session(
                    launch.pid, signal.SIGCONT
                )  # a stopped process cannot handle SIGTERM


def portable_key(run: Run) -> str:
    """A key that outlasts an upgrade or a move of counterd, whose own programs are run."""
    params = dict(run.params)
    for role in params.keys() & {"command", "beside"}:
        if isinstance(params[role], list | tuple) and len(params[role]) > _SHELL_WORDS:
            _python, _flags, _starter, module, *arguments = params[role]
            params[role] = [module.rpartition(".")[2], *arguments]
    return replace(run, params=params).key


def summarise(logs: Sequence[float], precision: float) -> Ratio:
    mean = fmean(logs)
    reach = float(stdtrit(len(logs) - 1, 0.95)) * stdev(logs) / math.sqrt(len(logs))
    tight = reach <= max(precision, _SHARE_OF_EFFECT * mean)
    return Ratio(math.exp(mean), math.exp(mean - reach), math.exp(mean + reach), len(logs), tight)


def beyond_chance(ratio: Ratio, among: int) -> bool:
    """Whether it is a slowdown, allowing for the number of ratios that were measured."""
    error = math.log(ratio.high / ratio.slowdown) / stdtrit(ratio.rounds - 1, 0.95)
    needed = stdtrit(ratio.rounds - 1, 1 - _FALSE_SLOWDOWNS / among)
    return not ratio.is_tainted and bool(math.log(ratio.slowdown) > needed * error)


def disturbance_notes(ratios: Sequence[Ratio]) -> list[str]:
    if not (rounds := sum(ratio.disturbed for ratio in ratios)):
        return []
    fate = "Those are left out."
    if tainted := sum(ratio.is_tainted for ratio in ratios):
        fate = (
            f"For want of quiet ones, they count in {plural(tainted, 'pair')}, which may show that "
            "work and not the neighbour. Run this again with more --rounds on a quiet node."
        )
    return [f"Other work took the victim's CPUs in {plural(rounds, 'round')}. {fate}"]


def _round(run: Run, victim: Subject, neighbour: Launch, is_apart: bool) -> Result:
    """One run with the neighbour paused and one with it running, in turns of either order."""
    results = {}
    for key in ("beside_s", "alone_s") if run.repeat % 2 else ("alone_s", "beside_s"):
        signal_session(neighbour.pid, signal.SIGSTOP if key == "alone_s" else signal.SIGCONT)
        results[key] = _checked(execute(run))
    if not neighbour.running:
        said = neighbour.wait().complaint or "it printed nothing"
        raise CounterdError(
            f"{neighbour.run.name} failed beside {victim.name} ({said}); "
            "a job must be able to run again and again, also beside a copy of itself"
        )
    values = {key: victim.seconds(result) for key, result in results.items()}
    # On CPUs of its own, only a third party makes the victim wait more in one run than the other.
    first, second = ((one.cpu_wait_s or 0) / one.elapsed_s for one in results.values())
    if is_apart and abs(first - second) > _DISTURBING_WAIT:
        values[DISTURBED] = True
    return replace(results["beside_s"], values=values)


def _checked(result: Result) -> Result:
    if not result.ok:
        raise CounterdError(
            f"{result.run.name}: {result.problem}; put that right and run this again to go on"
        )
    return result
