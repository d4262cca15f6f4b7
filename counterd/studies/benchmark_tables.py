"""What benchmarking tools have timed, as a table with a row for each run."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from counterd.base.words import plural
from counterd.collectors.formats import timings
from counterd.collectors.formats.timings import Timed
from counterd.inputs.importing.timed import detect

CUT_SHORT = "cut_short"  # the column that marks such runs
NUMBER = r"[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?"
_SETTING = re.compile(rf"(?:--?([A-Za-z][\w-]*) |([A-Za-z][\w-]*)=)({NUMBER})(?![\w.])")
_START = 1 << 18
_TIME_WHOLE_RUNS = ("hyperfine", "GNU time", "NPB")  # in seconds


def benchmark_table(text: str, *, cut_short: bool) -> pd.DataFrame | None:
    """None for text of no such tool."""
    start = text[:_START]
    is_pyperf = start.lstrip()[:1] == "{" and '"benchmarks"' in start
    if (found := detect(start) or (("pyperf", _pyperf) if is_pyperf else None)) is None:
        return None
    benchmarks = timings.read(text, *found)
    table = pd.DataFrame([row for each in benchmarks for row in _rows(each)])
    notes = []
    if any(each.are_means for each in benchmarks):
        notes.append("Each value is the mean of many turns, so single turns vary more.")
    if CUT_SHORT in table and not cut_short:
        failed = table.pop(CUT_SHORT).eq(True)
        table = table[~failed]
        notes.append(f"Left out: {plural(int(failed.sum()), 'run')} that failed.")
    metrics = [each.metric for each in benchmarks]
    time = "time" if "time" in metrics else metrics[0]
    settings = [name for name in ("benchmark", "command") if name in table]
    table.attrs = {"time": time, "settings": settings, "notes": notes}
    table.attrs["in_seconds"] = found[0] in _TIME_WHOLE_RUNS
    return table


def _rows(timed: Timed) -> Iterator[dict[str, Any]]:
    row = numbers_in_command(timed.command or "") | {**timed.settings, "benchmark": timed.name}
    row |= {"command": timed.command} if timed.command else {}
    row |= {"peak_memory": timed.peak_memory} if timed.peak_memory else {}
    failed = {run for run, code in enumerate(timed.exit_codes) if code}
    for run, value in enumerate(timed.values):
        yield row | {timed.metric: value} | ({CUT_SHORT: True} if run in failed else {})


def numbers_in_command(command: str, name: str = "") -> dict[str, Any]:
    """Its numeric arguments as `arg1`, `arg2`..., and those that it names."""
    words = command.split()[1:]
    arguments = [float(word) for word in words if re.fullmatch(NUMBER, word)]
    placed = {f"arg{place}": value for place, value in enumerate(arguments, 1)}
    return placed | _settings_in(f"{' '.join(words)} {name}", placed)


def scalars(values: Mapping[str, object]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if isinstance(value, str | int | float)}


def _settings_in(text: str, taken: Iterable[str] = ()) -> dict[str, float]:
    """The numbers that a name or a command gives as `n=5` or `--size 5`."""
    found = {
        (option or key).replace("-", "_"): float(value)
        for option, key, value in _SETTING.findall(text)
    }
    return {name: value for name, value in found.items() if name not in taken}


def _pyperf(text: str) -> Iterator[Timed]:
    """Warm-up values are left out. A number that ends a benchmark's name becomes `n`."""
    suite = json.loads(text)
    for benchmark in suite["benchmarks"]:
        metadata = suite.get("metadata", {}) | benchmark.get("metadata", {})
        name = str(metadata["name"])
        values = [float(v) for run in benchmark["runs"] for v in run.get("values", ())]
        ending = re.search(rf"({NUMBER})\W*$", name)
        own = _settings_in(name) or ({"n": float(ending[1])} if ending else {})
        family = re.sub(rf"[\W_]*(\w+=)?{NUMBER}\W*", "", name) if own else name
        yield Timed(name, values, (), scalars(metadata) | own | {"family": family})
