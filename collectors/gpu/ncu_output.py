"""Reading Nsight Compute's output: CSV and text; details, raw and per-kernel summary pages."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from counterd.collectors.formats import headers, numerals
from counterd.collectors.formats.result import known
from counterd.collectors.gpu import cells
from counterd.collectors.gpu.records import Device, Kernel, Profile, Report
from counterd.collectors.gpu.signals import signals

PERMISSION_ADVICE = (
    "GPU counters are restricted to administrators (ERR_NVGPUCTRPERM); ask for the nvidia module"
    " option NVreg_RestrictProfilingToAdminUsers=0"
)
_ADVICE = {
    "ERR_NVGPUCTRPERM": PERMISSION_ADVICE,
    "driver resource was unavailable": (
        "another profiler holds the GPU's counters; stop it, or try `counterd pause` and"
        " `dcgmi profile --pause`"
    ),
    "failed to connect to the CUDA driver": "ncu found no CUDA driver; run it on a GPU node",
    "No kernels were profiled": "no kernels were profiled; check that the program launches some",
}

_MESSAGE = re.compile(r"==(?:ERROR|WARNING)== ([^\t]{0,400})")
_SIGNATURE = re.compile(
    r'^"?==(?:PROF|ERROR|WARNING)== |^.{0,20}Process ID.{1,4}Process Name.{1,4}Host Name'
    r"|^ +Section: .*\n +-{4,} -",
    re.MULTILINE | re.IGNORECASE,
)
_TEXT_PROCESS = re.compile(r"\[(\d+)\] (.*)@\S*")
_TEXT_LAUNCH = re.compile(
    r"(?: (?P<grid>\([\d, ]+\))x(?P<block>\([\d, ]+\))|, \d{4}-\w+-\d+ [\d:]+)?"
    r", (?=Context \d|Device \d|Block Size \d)(?:Context \d+, Stream \d+|Block Size.*?)?"
    r"(?:(?:, )?Device (?P<device>\d+))?(?:, CC [\d.]+)?(?:, invocations (?P<launches>\d+))?$",
    re.IGNORECASE,
)
_TEXT_RULE = re.compile(r" *-+(?: -+){2,4}")
_LABEL_AND_NAME = re.compile(r".* \((\w+__\S+)\)")


@dataclass
class _Printed:
    """One launch, kept as text until the whole file has told how it writes numbers."""

    kernel: Kernel
    process: str
    launches: str = "1"
    metrics: list[tuple[str, str, str]] = field(default_factory=list)

    def add(self, name: str, unit: str, value: str) -> None:
        if name and value:
            self.metrics.append(_metric(name, unit, value))


@lru_cache(maxsize=1 << 14)  # launches that print the same share one copy of it
def _metric(name: str, unit: str, value: str) -> tuple[str, str, str]:
    both = name.endswith(")") and _LABEL_AND_NAME.fullmatch(name)
    return both[1] if both else name, unit, value


def recognises(head: str) -> bool:
    return bool(_SIGNATURE.search(head)) or any(
        _csv_header(line) or ("Context" in line and _TEXT_LAUNCH.search(line.rstrip()[-200:]))
        for line in head.splitlines()
    )


def read(lines: Iterable[str]) -> Report:
    """Raises ValueError, with ncu's own reason if it gave one, when there is no launch."""
    report = Report("ncu")
    printed: list[_Printed] = []
    page: _CsvPage | _TextPage = _TextPage(report, printed)
    messages: dict[str, None] = {}
    for line in lines:
        line = line.rstrip("\r\n")
        if message := line.startswith(("==", '"==')) and _MESSAGE.search(line):
            messages[message[1].strip('",; ')] = None
        elif header := _csv_header(line):
            page = _CsvPage(report, printed, *header)
        else:
            page.read(line)
    report.problems[:0] = explain(messages)
    if not printed:
        reasons = "; ".join(report.problems) or "let ncu finish, and keep all that it prints"
        raise ValueError(f"ncu's output holds no kernel: {reasons}")
    # ncu follows the locale, so 628.032 may be 628032: it prints two or six decimals, never three.
    values = (value for launch in printed for _, _, value in launch.metrics)
    mark = numerals.decimal_mark(values, numerals.NO_FRACTIONS)
    report.profiles = [_profile(launch, mark) for launch in printed]
    return report


def explain(messages: Iterable[str]) -> list[str]:
    """ncu's errors and warnings, the common ones with their way out."""
    explained = (
        next((advice for sign, advice in _ADVICE.items() if sign in text), text.rstrip("."))
        for text in messages
    )
    return list(dict.fromkeys(explained))[:5]


def _csv_header(line: str) -> tuple[list[str], str] | None:
    return headers.header(line, "kernel name", "process id")


def _profile(launch: _Printed, mark: str) -> Profile:
    metrics = cells.in_base_units(launch.metrics, mark)
    launch.metrics.clear()
    sizes = {name: value for name, value in signals(metrics).items() if 0 <= value < 2**32}
    shared = [sizes[name] for name in ("static_shared", "dynamic_shared") if name in sizes]
    kernel = launch.kernel._replace(
        registers=round(sizes["registers"]) if "registers" in sizes else None,
        shared_bytes=round(sum(shared)) if shared else None,
        carveout_bytes=round(sizes["carveout"]) if "carveout" in sizes else None,
    )
    launches = known(numerals.number(launch.launches, mark)) or 1
    return Profile(kernel, metrics, launches, launch.process)


def _kernel(name: str, grid: str, block: str, number: str, card: str | None = None) -> Kernel:
    digits = re.match(r"\d{1,9}", number)
    device = Device(name=card, number=int(digits[0]) if digits else None)
    return Kernel(name, device, cells.dimensions(grid), cells.dimensions(block))


class _CsvPage:
    """The rows under one header: one for each metric, or on the raw page one for each launch."""

    def __init__(
        self, report: Report, printed: list[_Printed], names: list[str], separator: str
    ) -> None:
        self.report, self.printed, self.separator = report, printed, separator
        self.names = names
        self.keys = [name.lower() for name in names]
        self.units: list[str] = []
        self.launches: dict[tuple[str | None, ...], _Printed] = {}
        self.is_raw = "metric name" not in self.keys
        self.value_key = "average" if "average" in self.keys else "metric value"
        if not self.is_raw and not {"metric unit", self.value_key}.issubset(self.keys):
            raise ValueError("a column of ncu's values or units is missing; export it again")

    def read(self, line: str) -> None:
        row = headers.split(line, self.separator)
        named = dict(zip(self.keys, row, strict=False))
        if not named.get("kernel name") or not named.get("process id", "")[:1].isdecimal():
            if len(row) == len(self.keys) and any(row) and not self.units:
                self.units = row
            elif not row and re.match(r'"\d+","', line):
                self.report.problems = ["a row of ncu's output is cut short and was left out"]
        elif not self.is_raw:
            self._launch(named).add(
                *(named.get(key, "") for key in ("metric name", "metric unit", self.value_key))
            )
        elif not self.units:
            raise ValueError("the row of units under ncu's header is missing; export it again")
        else:
            launch = self._launch(named)
            for name, unit, value in zip(self.names, self.units, row, strict=False):
                if "__" in name:
                    launch.add(name, unit, value)

    def _launch(self, named: dict[str, str]) -> _Printed:
        identity = ("id", "process id", "kernel name", "grid size", "block size", "device")
        key = tuple(map(named.get, identity))
        if key not in self.launches:
            _, process, name, grid, block, device = (part or "" for part in key)
            kernel = _kernel(name, grid, block, device, named.get("device__attribute_display_name"))
            self.launches[key] = _Printed(kernel, process, named.get("invocations", "1"))
            self.printed.append(self.launches[key])
            self.report.program = self.report.program or named.get("process name")
        return self.launches[key]


class _TextPage:
    """A heading for each launch, then tables whose columns are as wide as their rule of dashes."""

    def __init__(self, report: Report, printed: list[_Printed]) -> None:
        self.report, self.printed = report, printed
        self.process = ""
        self.columns: list[tuple[int, int]] = []

    def read(self, line: str) -> None:
        line = line.rstrip()
        if not line:
            return
        if _TEXT_RULE.fullmatch(line):
            self.columns = [dashes.span() for dashes in re.finditer("-+", line)]
        elif self.printed and self._fits_table(line):
            name, unit, *_, value = (line[start:end].strip() for start, end in self.columns)
            self.printed[-1].add(name, unit, value)
        elif process := _TEXT_PROCESS.fullmatch(line):
            self.process = process[1]
            self.report.program = self.report.program or process[2].strip()
        elif heading := _TEXT_LAUNCH.search(line, max(0, len(line) - 200)):
            part = heading.groupdict("")
            name = line[: heading.start()].strip()
            kernel = _kernel(name, part["grid"], part["block"], part["device"])
            self.printed.append(_Printed(kernel, self.process, part["launches"]))

    def _fits_table(self, line: str) -> bool:
        return (
            bool(self.columns)
            and len(line) == self.columns[-1][1]
            and all(line[end] == " " for _, end in self.columns[:-1])
            and line[self.columns[0][0]] != " "
            and not line[: self.columns[0][0]].strip()
        )
