"""Reading nvprof's CSV: the GPU trace, metrics by kernel or by launch, and the summary."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath

from counterd.collectors.formats import headers, numerals
from counterd.collectors.formats.result import known
from counterd.collectors.gpu import cells
from counterd.collectors.gpu.records import Device, Dimensions, Kernel, Launch, Profile, Report

_HEADERS = {
    "trace": ("duration", "start", "name", "stream"),
    "metrics": ("invocations", "kernel", "avg"),
    "launch metrics": ("kernel", "device", "context", "stream"),
    "summary": ("time(%)", "calls", "avg", "name"),
}
_MESSAGE = re.compile(r'"?==(?:\d+)?==+ (NVPROF is|Profiling application|Error|Warning):? (.*)')
_SIGNATURE = re.compile(r'^"?==\d+== (?:NVPROF is profiling|Profiling application:)', re.MULTILINE)
_CALL_NUMBER = re.compile(r" \[\d+\]$")
_NUMBERED_DEVICE = re.compile(r"(.*) \((\d{1,9})\)")
_NO_TIME = "rows of the trace that have no start or duration were left out"
_TEXT_COLUMNS = {"name", "kernel", "device", "type", "metric name", "metric description"}


@dataclass
class _Table:
    kind: str
    keys: list[str]
    separator: str
    units: dict[str, str] = field(default_factory=dict)
    rows: list[dict[str, str]] = field(default_factory=list)


def recognises(head: str) -> bool:
    return bool(_SIGNATURE.search(head)) or any(map(_table_under, head.splitlines()))


def read(lines: Iterable[str]) -> Report:
    """Raises ValueError when there is no kernel."""
    report = Report("nvprof")
    tables: list[_Table] = []
    for line in lines:
        line = line.rstrip("\r\n")
        if message := _MESSAGE.match(line):
            text = message[2].strip('",;\t ')
            if message[1] == "Profiling application":
                report.command = report.command or text
            elif message[1] != "NVPROF is" and len(report.problems) < 5:
                report.problems.append(text[:400].rstrip("."))
        elif table := _table_under(line):
            tables.append(table)
        elif tables:
            _add_row(tables[-1], line)
    for table in tables:
        _convert(table, report)
    if not report.launches and not report.profiles:
        reasons = "; ".join(report.problems) or "run nvprof with --csv, and keep its stderr"
        raise ValueError(f"nvprof's output holds no CSV row of a kernel: {reasons}")
    if report.command:
        report.program = PurePath(report.command.split()[0]).name
    return report


def _table_under(line: str) -> _Table | None:
    for kind, wanted in _HEADERS.items():
        if found := headers.header(line, *wanted):
            return _Table(kind, [name.lower() for name in found[0]], found[1])
    return None


def _add_row(table: _Table, line: str) -> None:
    values = headers.split(line, table.separator)
    if len(values) == len(table.keys) and any(values):
        row = dict(zip(table.keys, values, strict=True))
        if row.get("name") or row.get("kernel"):
            table.rows.append(row)
        elif not table.rows:
            table.units = row


def _convert(table: _Table, report: Report) -> None:
    numbers = (
        cells.value_and_unit(cell)[0]
        for row in table.rows
        for key, cell in row.items()
        if key not in _TEXT_COLUMNS
    )
    mark = numerals.decimal_mark(numbers, default="," if table.separator == ";" else ".")
    if table.kind == "trace":
        report.launches += _launches(table, mark, report)
        return
    profiles: dict[object, Profile] = {}
    for index, row in enumerate(table.rows):
        name = row.get("kernel") or row["name"]
        if row.get("type", "GPU activities") != "GPU activities" or name.startswith("[CUDA"):
            continue
        if table.kind == "summary":
            if re.match("cu(da)?[A-Z]", name) and "type" not in row:  # old files list API calls
                continue
            printed = [("duration", table.units.get("avg", ""), row["avg"])]
        elif table.kind == "metrics":
            value, unit = cells.value_and_unit(row["avg"])
            printed = [(row.get("metric name") or row.get("event name", ""), unit, value)]
        else:
            printed = [
                (key, unit or table.units.get(key, ""), value)
                for key, cell in row.items()
                if key not in {*_HEADERS[table.kind], "correlation_id"}
                for value, unit in [cells.value_and_unit(cell)]
            ]
        kernel = Kernel(_CALL_NUMBER.sub("", name), _device(row.get("device")))
        launches = known(numerals.number(row.get("invocations") or row.get("calls", ""), mark)) or 1
        identity = kernel if table.kind == "metrics" else index
        profile = profiles.setdefault(identity, Profile(kernel, {}, launches))
        profile.metrics.update(cells.in_base_units(printed, mark))
    report.profiles += profiles.values()


def _launches(table: _Table, mark: str, report: Report) -> list[Launch]:
    if table.rows and not all(
        cells.base_unit(table.units.get(key, ""))[1] == "ns" for key in ("start", "duration")
    ):
        raise ValueError("the row of units under nvprof's header is missing; export it again")
    scales = {key: cells.base_unit(unit)[0] for key, unit in table.units.items()}

    def whole(row: dict[str, str], key: str) -> int | None:
        value = known(numerals.number(row.get(key, ""), mark))
        if value is not None and not 0 <= value * scales[key] < 2**62:
            raise ValueError(f"{row[key]} cannot be a launch's {key}; export the trace again")
        return None if value is None else round(value * scales[key])

    def size(row: dict[str, str], what: str) -> Dimensions | None:
        x, y, z = (whole(row, f"{what} {axis}") for axis in "xyz")
        return (x, y, z) if x and y and z else None

    describing = [
        key
        for key in table.keys
        if key.startswith(("device", "grid", "block", "registers")) or key.endswith(" smem")
    ]
    kernels: dict[tuple[str | None, ...], Kernel] = {}
    launches = []
    for row in table.rows:
        start, duration = whole(row, "start"), whole(row, "duration")
        if start is None or duration is None:
            if _NO_TIME not in report.problems:
                report.problems.append(_NO_TIME)
            continue
        name = _CALL_NUMBER.sub("", row["name"])
        identity = (name, *map(row.get, describing))
        if identity not in kernels:
            is_copy = name.startswith("[")
            if not is_copy and "grid x" in row and not size(row, "grid"):  # a call of the API
                continue
            shared = [whole(row, f"{kind} smem") for kind in ("static", "dynamic")]
            kernels[identity] = Kernel(
                name,
                _device(row.get("device")),
                size(row, "grid"),
                size(row, "block"),
                whole(row, "registers per thread"),
                None if None in shared else sum(filter(None, shared)),
                is_copy=is_copy,
            )
        launches.append(Launch(kernels[identity], whole(row, "stream"), start, duration))
    return launches


def _device(text: str | None) -> Device:
    numbered = _NUMBERED_DEVICE.fullmatch(text or "")
    return Device(name=numbered[1], number=int(numbered[2])) if numbered else Device(name=text)
