"""Ask, run, keep and tell, until a limit is reached. The file lets it pick up after any stop."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from counterd.base.errors import CounterdError
from counterd.base.plain import plain
from counterd.studies.explore.sources import Command, Function, failure
from counterd.studies.explore.space import Configuration
from counterd.studies.explore.study import Study
from counterd.studies.runner.executor import Executor
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.runs import Result, Run

Stop = Literal["budget", "time", "error", "exhausted"]
Task = tuple[Configuration, int]
Progress = Callable[[int, int, str], None]

NOISY_SPREAD = 0.2  # of a configuration's repeats: their interquartile range over their median
LEAST_TO_STOP = 40  # fewer runs cannot vouch for an error
FAILURES_TO_GIVE_UP, UNREADABLE_TO_GIVE_UP = 30, 3


@dataclass(frozen=True)
class Limits:
    runs: int
    repeats: int = 1
    seconds: float | None = None
    error: float | None = None


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:16]


class Loop:
    def __init__(
        self,
        study: Study,
        source: Command | Function,
        experiment: Experiment,
        limits: Limits,
        progress: Progress,
    ) -> None:
        self.study, self._source, self._experiment = study, source, experiment
        self._limits, self._progress = limits, progress
        self._identity = digest([source.identity, sorted(study.space.names)])
        self._results: dict[tuple[float, ...], dict[int, Result]] = {}
        self._latest: list[Result] = []
        self._note = ""
        self._has_value = False
        self.runs = 0
        self._start = time.monotonic()
        self._restore()
        self.resumed = self.runs

    def run(self, executor: Executor) -> Stop:
        while True:
            stop = self._limit_reached()
            start = len(self.study.trials)
            batch = [] if stop else self.study.ask_many(self._batch_size(executor.workers))
            # The batch that a stop cut short has just been planned again, as it was then.
            self._tell_stored(self._latest)
            self._latest = []
            if stop or not batch:
                break
            self._measure(executor, batch, start)
        if not self._has_value:
            raise self._hopeless()
        return stop or "exhausted"

    def _restore(self) -> None:
        held = self._experiment.results
        # Runs that another command has added since must not lock an exploration out of its file.
        stored = [result for result in held if result.values.get("exploration") == self._identity]
        if held and not stored:
            raise CounterdError(
                f"{self._experiment.path} holds runs of another command, response or factors; "
                "choose another file"
            )
        if _is_hopeless(stored, self._limits.runs):
            return  # no run gave a value; the cause may be mended now, so all run again
        newest = {result.run.key: result for result in stored}
        stored = [r for r in newest.values() if self.study.space.holds(r.run.params)]
        stored.sort(key=lambda result: result.values["order"])
        for result in stored:
            self._keep(result)
        last = max((result.values["batch"] for result in stored), default=0)
        self._tell_stored([result for result in stored if result.values["batch"] < last])
        self._latest = [result for result in stored if result.values["batch"] == last]
        self._start -= max((result.values["clock_s"] for result in stored), default=0)

    def _limit_reached(self) -> Stop | None:
        limits, study = self._limits, self.study
        if limits.error and len(study.fitted()) >= LEAST_TO_STOP:
            error = study.model().error
            self._note = f"error {error.relative:.1%}"
            if error.high <= limits.error:
                return "error"
        if self.runs >= limits.runs:
            return "budget"
        return "time" if self._is_late() else None

    def _is_late(self) -> bool:
        limit = self._limits.seconds
        return limit is not None and time.monotonic() - self._start >= limit and self.runs > 0

    def _batch_size(self, workers: int) -> int:
        limits = self._limits
        left = max(limits.runs // limits.repeats - len(self.study.trials), 1)
        if self.study.sampler.adaptive or limits.seconds or limits.error:
            return min(max(self.study.batch_size, workers), left)
        return left

    def _measure(self, executor: Executor, batch: Sequence[Configuration], start: int) -> None:
        order = {self.study.space.point(one): start + index for index, one in enumerate(batch)}
        source = self._source

        def lost(task: Task) -> Result:
            run = Run([], source.name, *task, record=False)
            return failure(run, "every worker that ran it died")

        self._progress(self.runs, self._limits.runs, self._note)
        tasks = self._tasks(batch)
        for _, result in executor.one_per_worker(lambda task: source(*task), tasks, lost):
            point = self.study.space.point(result.run.params)
            place = {
                "exploration": self._identity,
                "batch": start,
                "order": order[point],
                "blind": self.study.trial(result.run.params).blind,
                "clock_s": time.monotonic() - self._start,
            }
            self._keep(self._experiment.add(replace(result, values={**result.values, **place})))
            self._progress(self.runs, self._limits.runs, self._note)
            if not self._has_value and _is_hopeless(self._all(), self._limits.runs):
                raise self._hopeless()
        for configuration in batch:
            self._tell(configuration)
        if self.study.goal != "model" and (best := self.study.best()):
            self._note = f"best {best[0].value:.4g}"

    def _tasks(self, batch: Sequence[Configuration]) -> Iterator[Task]:
        left = self._limits.runs - self.runs
        for configuration in batch:
            done = self._results.get(self.study.space.point(configuration), {})
            for repeat in range(self._limits.repeats):
                if left <= 0 or self._is_late():
                    return
                if repeat not in done:
                    left -= 1
                    yield configuration, repeat

    def _keep(self, result: Result) -> None:
        point = self.study.space.point(result.run.params)
        self._results.setdefault(point, {})[result.run.repeat] = result
        self.runs += 1
        self._has_value |= "response" in result.values

    def _tell_stored(self, results: Sequence[Result]) -> None:
        for result in results:
            self._tell(dict(result.run.params))

    def _tell(self, configuration: Configuration) -> None:
        results = list(self._results.get(self.study.space.point(configuration), {}).values())
        if not results:
            self.study.withdraw(configuration)
            return
        measured = [result for result in results if "response" in result.values]
        quiet = [result for result in measured if not result.values.get("noisy")]
        if measured:
            values = [result.values["response"] for result in quiet or measured]
            low, median, high = np.percentile(values, [25, 50, 75])
            noisy = not quiet or high - low > NOISY_SPREAD * abs(median)
            trial = self.study.tell(configuration, median, noisy=noisy)
        else:
            trial = self.study.tell(configuration, None)
            trial.state = "timeout" if results[0].status == "timeout" else "failed"
            trial.problem = results[0].values["problem"]
        trial.label = (quiet or results)[0].values.get("label")
        trial.blind = results[0].values["blind"]

    def _all(self) -> list[Result]:
        return [result for repeats in self._results.values() for result in repeats.values()]

    def _hopeless(self) -> CounterdError:
        results = self._all()
        last = next((result for result in results if result.ok), results[-1])
        where = ", ".join(f"{name}={value}" for name, value in last.run.params.items())
        return CounterdError(
            f"none of {len(results)} runs gave a value. With {where}: {last.values['problem']}"
        )


def _is_hopeless(results: Sequence[Result], budget: int) -> bool:
    if any("response" in result.values for result in results):
        return False
    unreadable = sum(result.ok for result in results)
    return len(results) >= min(FAILURES_TO_GIVE_UP, budget) or unreadable >= UNREADABLE_TO_GIVE_UP
