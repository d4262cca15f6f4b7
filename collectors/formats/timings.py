"""Run times as hyperfine, Google Benchmark, Extra-P and GNU time give them."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from counterd.collectors.formats.numerals import number, seconds
from counterd.collectors.formats.result import FormatError

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_GNU_BRIEF = re.compile(
    r"(?P<user>[\d.,]+)user (?P<system>[\d.,]+)system (?P<elapsed>[\d:.,]+)elapsed "
    r".*?(?P<peak>\d+)maxresident"
)
_GNU_FIELDS = {
    "user": "User time",
    "system": "System time",
    "elapsed": "Elapsed (wall clock) time",
    "peak": "Maximum resident set size",
}
_GNU_SWITCHES = re.compile(r"\bVoluntary[a-z ]*: (\d+)\D*Involuntary[a-z ]*: (\d+)")
_LINES_TO_SWITCHES = 6  # from that of the peak
_GNU_ENDING = re.compile(
    r"Command (?:exited with non-zero status (\d+)|terminated by signal (\d+))"
)

Setting = float | str


class Timed(NamedTuple):
    """The runs of one benchmark."""

    name: str
    values: Sequence[float]  # seconds, unless the metric is another
    exit_codes: Sequence[int] = ()  # of each run; negative for a signal
    settings: Mapping[str, Setting] = {}
    metric: str = "time"
    command: str | None = None
    cpu_s: tuple[float, float] | None = None  # in its own code and in the kernel: means
    peak_memory: int | None = None
    switches: tuple[int, int] | None = None  # voluntary, and forced
    are_means: bool = False  # each value is the mean of many turns


Reader = Callable[[str], Iterator[Timed]]


def detect(text: str) -> tuple[str, Reader] | None:
    """By the start of a file."""
    if text.lstrip().startswith("{"):
        if '"results"' in text and '"command"' in text:
            return "hyperfine", _hyperfine
        if '"benchmarks"' in text and '"real_time"' in text:
            return "Google Benchmark", _google_benchmark
    if all(re.search(rf"(?im)^\s*{word}\s", text) for word in ("PARAMETER", "POINTS", "DATA")):
        return "Extra-P", _extra_p
    if "Command being timed:" in text or ("maxresident" in text and _GNU_BRIEF.search(text)):
        return "GNU time", _gnu_time
    return None


def read(text: str, tool: str, reader: Reader) -> list[Timed]:
    try:
        found = list(reader(text))
    except FormatError:
        raise
    except json.JSONDecodeError as error:
        raise FormatError(
            f"{tool}'s JSON is cut short or damaged at line {error.lineno}; write it again"
        ) from error
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise FormatError(f"it is not as {tool} writes it; give the file unchanged") from None
    if any(not 0 <= value < math.inf for each in found for value in each.values):
        raise FormatError(f"it holds a time that is negative or no number; run {tool} again")
    if not any(each.values for each in found):
        raise FormatError(f"it holds no times; run {tool} again, and keep all of its output")
    return [each for each in found if each.values]


def _setting(text: object) -> Setting:
    return float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text := str(text)) else text


def _hyperfine(text: str) -> Iterator[Timed]:
    for result in json.loads(text)["results"]:
        has_cpu = "user" in result and "system" in result
        yield Timed(
            str(result["command"]),
            [float(each) for each in result["times"]],
            [-9 if code is None else int(code) for code in result.get("exit_codes", ())],
            {name: _setting(value) for name, value in result.get("parameters", {}).items()},
            command=str(result["command"]),
            cpu_s=(float(result["user"]), float(result["system"])) if has_cpu else None,
            peak_memory=max(map(int, result.get("memory_usage_byte", ())), default=None),
        )


def _google_benchmark(text: str) -> Iterator[Timed]:
    """Its mean stands in where the repetitions were not kept."""
    repetitions: dict[str, list[Any]] = {}
    means = {}
    for row in json.loads(text)["benchmarks"]:
        name = str(row.get("run_name", row["name"]))
        if row.get("aggregate_name") == "mean":
            means[name] = [row]
        elif row.get("run_type") != "aggregate" and "real_time" in row and not row.get("skipped"):
            repetitions.setdefault(name, []).append(row)
    for name, rows in (means | repetitions).items():
        family, *parts = name.split("/")
        settings = {"family": family} | {
            key or ("n" if place == 1 else f"arg{place}"): _setting(value)
            for place, (key, _, value) in enumerate((part.rpartition(":") for part in parts), 1)
            if value[:1].isdigit()
        }
        values = [float(row["real_time"]) * _SECONDS[row.get("time_unit", "ns")] for row in rows]
        failures = [int(bool(row.get("error_occurred"))) for row in rows]
        yield Timed(name, values, failures, settings, are_means=True)


def _extra_p(text: str) -> Iterator[Timed]:
    """Each DATA line holds the values of the next point, for the latest metric and region."""
    parameters, points, metric, region, place = list[str](), list[list[float]](), "time", "", 0
    for line_number, line in enumerate(text.splitlines(), 1):
        word, rest = [*line.split(None, 1), "", ""][:2]
        match word.upper():
            case "PARAMETER":
                parameters += rest.split()
            case "POINTS":
                flat, width = _numbers(re.sub("[()]", " ", rest), line_number), len(parameters)
                points += [flat[at : at + width] for at in range(0, len(flat), width)]
            case "METRIC":
                metric, place = rest.strip(), 0
            case "REGION":
                region, place = rest.strip(), 0
            case "DATA" if place == len(points):
                raise FormatError(f"line {line_number} has DATA for which there is no point")
            case "DATA":
                point, place = dict(zip(parameters, points[place], strict=True)), place + 1
                name = " ".join([region, *(f"{key}={value:.15g}" for key, value in point.items())])
                settings = dict[str, Setting](region=region) | point
                yield Timed(name.strip(), _numbers(rest, line_number), (), settings, metric)


def _numbers(text: str, line_number: int) -> list[float]:
    values = [number(word) for word in text.split()]
    if any(map(math.isnan, values)):
        raise FormatError(f"line {line_number} holds more than numbers; correct it")
    return values


def _gnu_time(text: str) -> Iterator[Timed]:
    """Its `Exit status` is 0 after a signal, so the line above the figures decides."""
    code, command, fields = 0, None, dict[str, str]()
    lines = [line.strip() for line in text.splitlines()]
    for at, line in enumerate(lines):
        if ending := _GNU_ENDING.search(line):
            code = int(ending[1] or -int(ending[2]))
        elif "Command being timed:" in line:
            command, fields = line.partition("timed:")[2].strip().removeprefix('"')[:-1], {}
        elif "maxresident" in line and (brief := _GNU_BRIEF.search(line)):
            fields = brief.groupdict()
        else:
            value = line.rpartition(": ")[2]
            fields |= {key: value for key, words in _GNU_FIELDS.items() if words in line}
        if len(fields) == len(_GNU_FIELDS):
            switches = _GNU_SWITCHES.search(" ".join(lines[at : at + _LINES_TO_SWITCHES]))
            yield Timed(
                (command or "").split(" ")[0].rpartition("/")[2],
                [seconds(fields["elapsed"])],
                [code],
                command=command,
                cpu_s=(number(fields["user"]), number(fields["system"])),
                peak_memory=1024 * int(fields["peak"]) or None,
                switches=(int(switches[1]), int(switches[2])) if command and switches else None,
            )
            code, command, fields = 0, None, {}
