"""A study's runs, kept in one file, so that the same study later picks up where it stopped."""

import contextlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from counterd.base.file_kinds import JOB_FILE
from counterd.base.outputs import check_output
from counterd.base.paths import AnyPath
from counterd.base.words import plural
from counterd.store.reader import Job
from counterd.store.writer import JobWriter
from counterd.studies.runner import builds
from counterd.studies.runner.journal import Journal, results_of
from counterd.studies.runner.launch import execute, together
from counterd.studies.runner.runs import Result, Run


class Experiment:
    """Runs commands and keeps their results. Use it in a `with` block.

    A run that the file already holds is not run again, unless `resume` is off; then new runs
    join the old ones. Runs of a program that has since changed stay in the file, and are not
    found. With no path, the file is a temporary one that lasts as long as the block.
    `inputs` are files that the runs read, `stamps` the present state of what is no file, and `key`
    tells which runs are the same.
    """

    def __init__(
        self,
        path: AnyPath | None = None,
        *,
        resume: bool = True,
        inputs: Iterable[Path] = (),
        stamps: builds.Stamps | None = None,
        key: Callable[[Run], str] = lambda run: run.key,
    ) -> None:
        self._key = key
        with contextlib.ExitStack() as stack:
            if path is None:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="counterd-"))
                path = Path(folder, "experiment.db")
            self.path = check_output(path, JOB_FILE, inputs).path
            self._journal = stack.enter_context(contextlib.closing(Journal(self.path)))
            held = results_of(self._journal.file.jobs()) if resume else []
            self.outdated = builds.outdated(held, {**builds.stamps_now(held), **(stamps or {})})
            old_jobs = {result.job for result in self.outdated}
            self.results = [result for result in held if result.job not in old_jobs]
            self._by_key = {key(result.run): result for result in self.results}
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def notes(self) -> list[str]:
        """What a study must say of its builds, once its runs are over."""
        notes = []
        if self.outdated:
            notes.append(
                f"The program or an input has changed since {plural(len(self.outdated), 'run')} in "
                f"{self.path.name}. Those are kept there, and not used."
            )
        if mixed := builds.outdated(self.results, builds.stamps_now(self.results)):
            notes.append(
                f"The program or an input changed during this study, after "
                f"{plural(len(mixed), 'run')}. Run the same command again to replace those."
            )
        return notes

    def find(self, run: Run) -> Result | None:
        """The result of this run, if it has finished before."""
        return self._by_key.get(self._key(run))

    def add(self, result: Result) -> Result:
        """Keep a result, but not its output. The result returned has its job's id."""
        result = self._journal.add(result.without_output())
        self.results.append(result)
        self._by_key[self._key(result.run)] = result
        return result

    def job(self, result: Result) -> Job:
        """The job of a result that was added, to judge it."""
        assert result.job is not None
        return Job(self._journal.file.connection, result.job, self.path)

    def writer(self, result: Result) -> JobWriter:
        """To add facts or rows to its job. They are saved with the next run, or at the end."""
        return self._journal.file.resume_job(self.job(result))

    def run(self, run: Run) -> Result:
        return self.find(run) or self.add(execute(run))

    def together(self, runs: Sequence[Run]) -> list[Result]:
        """Run all at once. If one of them is missing from the file, all run again."""
        found = [result for run in runs if (result := self.find(run))]
        return found if len(found) == len(runs) else [self.add(one) for one in together(runs)]

    def repeat(self, runs: Sequence[Run], times: int) -> Iterator[Result]:
        """Run each `times` times, interleaved, so that the machine's drift reaches all alike."""
        for repeat in range(times):
            for run in runs:
                yield self.run(replace(run, repeat=repeat))
