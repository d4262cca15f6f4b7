"""What gives a configuration's response: a command, or a Python function.

A source is called where the run happens, which may be a cluster's worker. It answers with a result
whose `values` hold the response, or the problem.
"""

import math
import os
import re
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from counterd.base.errors import CounterdError
from counterd.base.outputs import files_named_in
from counterd.report.judging import saved_verdict
from counterd.report.verdict import Verdict
from counterd.studies.explore.markers import is_marker
from counterd.studies.explore.space import Configuration, Space
from counterd.studies.explore.study import LARGEST_VALUE
from counterd.studies.factors import Categorical, as_text
from counterd.studies.runner.builds import Stamps
from counterd.studies.runner.journal import recorded_job
from counterd.studies.runner.launch import execute
from counterd.studies.runner.runs import Result, Run

PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")  # ${NAME} is a shell's own
# Not the digits inside a word, such as those of L2 or x86.
NUMBER = re.compile(
    r"(?<![\w.])[-+]?(?:(?:\d{1,3}(?:,\d{3})+\.\d+|\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|(?:nan|inf)\b)",
    re.IGNORECASE,
)
NOISY_SLOWDOWN = 1.1
_SEARCHED_CHARACTERS = 100_000  # of the end of a stream, for its last number
_LONGEST_TIMEOUT_S = 1e9


@dataclass(frozen=True)
class Command:
    """A program to run. `{name}` in an argument or a variable becomes that factor's value.

    A factor that is in neither becomes a variable under its own name. `response` is `time`,
    `output` (the last number printed), or one of counterd's metrics or counts; or give a
    `pattern`, whose group holds the number.
    """

    arguments: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    response: str = "time"
    pattern: str | None = None
    timeout_s: float | None = None
    record: bool = True
    cwd: str = field(default_factory=os.getcwd)

    def __post_init__(self) -> None:
        if not self.arguments or isinstance(self.arguments, str):
            raise CounterdError("give the command to run as a list of words, or after --")
        if self.timeout_s is not None and not 0 < self.timeout_s < _LONGEST_TIMEOUT_S:
            raise CounterdError(f"the timeout is {self.timeout_s}; give seconds above 0")
        object.__setattr__(self, "response", self.response.strip().lower())
        if self.pattern is not None:
            if self.response not in ("time", "output"):
                raise CounterdError(f"the response is either {self.response} or the pattern's")
            object.__setattr__(self, "response", "output")
            try:
                re.compile(self.pattern)
            except re.error as error:
                raise CounterdError(f"the pattern is no regular expression: {error}") from error
        if not self.record and self.response not in ("time", "output"):
            raise CounterdError(f"{self.response} comes from a recording; leave recording on")

    @property
    def name(self) -> str:
        return Path(self.arguments[0]).name

    @property
    def identity(self) -> object:
        return list(self.arguments), dict(self.env), self.response, self.pattern

    def files(self, space: Space) -> list[Path]:
        """The files that its runs may read, among them those that a factor chooses."""
        words = [*self.arguments, *self.env.values()]
        for factor in space.factors:
            if isinstance(factor, Categorical):
                values = [as_text(factor.value(code)) for code in range(int(factor.count))]
                own = f"{{{factor.name}}}"
                templates = [word for word in (*self.arguments, *self.env.values()) if own in word]
                words += [word.replace(own, v) for word in (own, *templates) for v in values]
        return files_named_in(words)

    def exported(self, factors: Sequence[str]) -> list[str]:
        """The factors that reach the program as variables under their own names."""
        texts = [*self.arguments, *self.env.values()]
        named = {name for text in texts for name in PLACEHOLDER.findall(text)}
        unused = [name for name in factors if name not in named]
        if unused and (unknown := sorted(filter(str.isidentifier, named - set(factors)))):
            raise CounterdError(
                f"the command has {{{unknown[0]}}}, which is no factor, and lacks {{{unused[0]}}}; "
                f"correct the name, or pass it with --env '{unused[0]}={{{unused[0]}}}'"
            )
        return unused

    def __call__(self, configuration: Configuration, repeat: int) -> Result:
        texts = {name: as_text(value) for name, value in configuration.items()}

        def fill(text: str) -> str:
            return PLACEHOLDER.sub(lambda found: texts.get(found[1], found[0]), text)

        env = {name: texts[name] for name in self.exported(list(texts))}
        env |= {name: fill(text) for name, text in self.env.items()}
        # Earlier runs of the same arguments may be other configurations, and no yardstick.
        env["COUNTERD_HISTORY"] = "off"
        run = Run(
            [fill(argument) for argument in self.arguments],
            self.name,
            configuration,
            repeat,
            env,
            cwd=self.cwd if Path(self.cwd).is_dir() else None,
            timeout_s=self.timeout_s,
            record=self.record,
        )
        try:
            result = execute(run)
        except (CounterdError, ValueError) as error:
            if run.command[0] == self.arguments[0] and isinstance(error, CounterdError):
                raise
            return failure(run, str(error))
        return replace(result, values=self._read(result)).without_output()

    def _read(self, result: Result) -> dict[str, Any]:
        job = recorded_job(result)
        verdict = saved_verdict(job) if job else None
        values: dict[str, Any] = {"label": verdict.label if verdict else None}
        if not result.ok:
            return {**values, "problem": result.problem}
        try:
            values["response"] = self._response(result, verdict)
        except CounterdError as error:
            values["problem"] = str(error)
        if verdict and _was_disturbed(verdict):
            values["noisy"] = True
        return values

    def _response(self, result: Result, verdict: Verdict | None) -> float:
        if self.response == "time":
            return result.elapsed_s
        if self.response == "output":
            value = printed_number(result.stdout, result.stderr, self.pattern)
            if is_marker(value, (self.pattern or "").partition("(")[0]):
                raise CounterdError(f"it printed {value:g}, which marks a failed run")
            return value
        measured = _quantities(verdict) if verdict else {}
        if self.response not in measured:
            choices = ", ".join(["time", "output", *measured])
            raise CounterdError(f"{self.response} was not measured; choose from {choices}")
        return float(measured[self.response])


def _was_disturbed(verdict: Verdict) -> bool:
    neighbours = verdict.interference
    return bool(neighbours["detected"]) and (neighbours["slowdown"] or 0) >= NOISY_SLOWDOWN


def _quantities(verdict: Verdict) -> dict[str, float]:
    """All that was measured, by the names that `response` takes."""
    known: dict[str, float | None] = {
        "elapsed_s": verdict.elapsed_s,
        "cpu_seconds": verdict.cpu_seconds,
        "cpus_used": verdict.cpus_used,
        "peak_memory": verdict.peak_memory,
        **verdict.time._asdict(),
        **verdict.counts,
        **verdict.metrics,
    }
    return {name.lower(): value for name, value in known.items() if value is not None}


def printed_number(stdout: str, stderr: str, pattern: str | None) -> float:
    """The last number of the output, or the number in the pattern's last match."""
    for text in (stdout, stderr):
        if pattern is not None:
            last = list(re.finditer(pattern, text, re.MULTILINE))[-1:]
            text = "".join(found[min(1, found.re.groups)] or "" for found in last)
        if numbers := list(NUMBER.finditer(text[-_SEARCHED_CHARACTERS:]))[-1:]:
            start = numbers[0].start()
            if pattern is None and re.fullmatch(r"\d,", numbers[0].string[start - 2 : start]):
                pattern_hint = "give a pattern whose group holds just the number"
                raise CounterdError(f"a comma splits the last number printed; {pattern_hint}")
            if "," in text and pattern is not None and len(NUMBER.findall(text)) > 1:
                raise CounterdError(f"{text[:60]!r} is not one number; print it with no comma")
            value = float(numbers[0][0].lower().replace(",", "").replace("d", "e"))
            if not abs(value) < LARGEST_VALUE:
                raise CounterdError(f"it printed {numbers[0][0]}")
            return value
    raise CounterdError(
        "it printed no number that the pattern matches" if pattern else "it printed no number"
    )


@dataclass(frozen=True)
class Function:
    """Called with the factors as keywords. An exception, None or NaN is a failed run."""

    function: Callable[..., float | None]
    response: str = "response"
    stamps: Stamps | None = None

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))

    @property
    def identity(self) -> object:
        return getattr(self.function, "identity", self.name)

    def __call__(self, configuration: Configuration, repeat: int) -> Result:
        return replace(self._call(configuration, repeat), files=self.stamps)

    def _call(self, configuration: Configuration, repeat: int) -> Result:
        run = Run([], self.name, configuration, repeat, record=False)
        started_at, start = time.time(), time.perf_counter()
        try:
            answer = self.function(**configuration)
            value = math.nan if answer is None else float(answer)
        except Exception as error:
            return failure(run, f"{type(error).__name__}: {error}", time.perf_counter() - start)
        elapsed_s = time.perf_counter() - start
        if not abs(value) < LARGEST_VALUE:
            problem = (
                "it gave no value" if math.isnan(value) else f"{value:g} is past {LARGEST_VALUE:g}"
            )
            return failure(run, problem, elapsed_s)
        host, values = socket.gethostname(), {"response": value}
        return Result(run, "ok", None, started_at, elapsed_s, host=host, values=values)


def failure(run: Run, problem: str, elapsed_s: float = 0.0) -> Result:
    started_at = time.time() - elapsed_s
    return Result(
        run, "failed", None, started_at, elapsed_s, "", problem, values={"problem": problem}
    )
