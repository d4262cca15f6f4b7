"""likwid-perfctr and likwid-mpirun: tables as text or CSV, and the timeline mode.

Each region's result for each event group is a job, because the groups were counted at different
times. The layouts follow printOutput in LIKWID's likwid.lua.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from counterd.collectors.formats.numerals import number
from counterd.collectors.formats.result import SHARE, FormatError, Line, Result, Tally
from counterd.collectors.formats.source import Source

_LEAST_PRINTED_S, _LEAST_PRECISE_S = 5e-5, 0.01  # with four decimals
_TEXT_TABLE = re.compile(r"\| +Event +\|(?: +Counter +\|| +[Cc]ore \d)")
_CSV_TABLE = re.compile(r'Event"?([,;\t]) ?"?Counter"?\1 ?"?(?:HWThread|[Cc]ore|[\w.-]+:\d)')
_TIMELINE = re.compile(r"# GID([|, ])(Event|Metrics)Count.CpuCount.Total runtime \[s\].(.*)")
_TITLE = re.compile(r"(?:Region:? (?!Info)(.+?),? ?)?(?:Group:? \d+(?:: *(.*))?)?")
_TOPDOWN = re.compile(r"(Front End|Back End|Speculation|Retiring) \[%\]")
# Our metric, and the factor to its unit.
_RATES = {
    "DP MFLOP/s": ("double_gflops", 1e-3),
    "SP MFLOP/s": ("single_gflops", 1e-3),
    "Memory bandwidth MBytes/s": ("dram_gb_s", 1e-3),
    "Power W": ("package_watts", 1.0),
    "Power DRAM W": ("dram_watts", 1.0),
}
_RUNTIME = ("Runtime (RDTSC) [s]", "RDTSC Runtime [s]")


def detect(text: str) -> str | None:
    if "# GID" in text and _TIMELINE.search(text):
        return "likwid-timeline"
    if "Event" not in text:
        return None
    if _TEXT_TABLE.search(text):
        return "likwid-text"
    return "likwid-csv" if _CSV_TABLE.search(text) else None


@dataclass
class _Block:
    region: str | None = None
    group: str | None = None
    lines: list[Line] = field(default_factory=list)
    runtimes: list[list[float]] = field(default_factory=list)
    cpus: int = 0
    processor: dict[str, str] = field(default_factory=dict)


def read(source: Source) -> Iterator[Result]:
    block, processor = _Block(), dict[str, str]()
    table, first_value = "", 0
    region = group = None
    for cells in _rows(source):
        head = cells[0]
        if head in ("CPU name:", "CPU type:") and len(cells) > 1:
            processor = {**processor, head[4:-1]: cells[1]}
        elif head == "TITLE":
            region, group, table = cells[1] or None, cells[2] or None, ""
        elif head in ("Region Info", "Event", "Metric") and len(cells) > 1:
            first_value = 2 if cells[1] == "Counter" else 1
            table = "" if "Sum" in cells or "Min" in cells else head
            if table in ("Region Info", "Event") and block.lines:
                yield _result(block)
                block = _Block()
            if table == "Event":
                block.region, block.group, block.cpus = region, group, len(cells) - first_value
                block.processor = processor
        elif head == "END":
            table = ""
        elif table and len(cells) > first_value:
            _add_row(block, table, cells[:first_value], list(map(number, cells[first_value:])))
    if block.lines:
        yield _result(block)


def _rows(source: Source) -> Iterator[list[str]]:
    """The cells of both forms, with a TITLE row above the tables and an END row after each."""
    separator, width = "", 0
    for line in source.lines():
        line = line.strip().replace('"', "")
        if line.startswith("|"):
            yield [cell.strip() for cell in line.strip("|").split("|")]
        elif found := re.match(r"(CPU (?:name|type):)[\t ,;]*+(.*)", line):
            yield [found[1], found[2].rstrip(",; \t")]
        elif found := re.match(r"(?:TABLE|STRUCT|Region Info|Event|Metric)([,;\t])", line):
            separator = found[1]
            cells = [cell.strip() for cell in line.rstrip(separator).split(separator)]
            width = len(cells)
            if cells[0] == "TABLE" and len(cells) > 3:
                region = separator.join(cells[1:-3]).removeprefix("Region ")
                yield ["TITLE", region, cells[-2]]
            else:
                yield ["END"] if cells[0] == "STRUCT" else cells
        elif found := re.match(r"Group \d+ (\S+): Region (.+)", line):  # version 4.0
            yield ["TITLE", found[2], found[1]]
        elif line.startswith(("Region", "Group")) and (found := _TITLE.fullmatch(line[:500])):
            if found[1] or found[2]:  # likwid-mpirun puts a bare `Group: 1` below the region
                yield ["TITLE", found[1] or "", found[2] or ""]
        elif separator and line.count(separator) >= width - 1 > 0:
            if line := line.rstrip(separator):
                yield [cell.strip() for cell in line.split(separator)]
        elif line and not line.startswith("+-"):
            yield ["END"]


def _add_row(block: _Block, table: str, names: list[str], values: list[float]) -> None:
    name = names[0]
    if name in _RUNTIME:
        block.runtimes.append(values)
    elif table == "Event" and re.fullmatch(r"[A-Za-z][\w.:=-]*", name):
        counter, _, options = names[-1].partition(":")
        if options and any(line.event == name for line in block.lines[-100:]):
            name = f"{name}:{options}"
        # MBOX0C0 and MBOX1C0 count two channels, while FIXC0 and PMC0 would count one core twice.
        box = "" if counter.startswith(("PMC", "FIXC")) else re.sub(r"C\d+$", "", counter)
        counted = [value for value in values if not math.isnan(value)]
        total = sum(counted) if counted else math.nan
        block.lines.append(Line(name, [total], "Joules" if box[:3] == "PWR" else "", box))
    elif table == "Metric" and (share := _TOPDOWN.fullmatch(name)):
        block.lines += [Line(share[1], [v], SHARE, str(cpu)) for cpu, v in enumerate(values)]
    elif table == "Metric" and (rate := _RATES.get(re.sub(r"[][]", "", name))):
        # For events that no table of ours explains. Each socket's traffic is in one column.
        total = sum(value for value in values if not math.isnan(value))
        metric, factor = rate
        block.lines += [Line(metric, [total * factor], "", "")] if total else []


def _result(block: _Block) -> Result:
    tally = Tally()
    tally.add(block.lines)
    result = tally.result()
    result.name, result.group = block.region, block.group
    result.cpus, result.processor = block.cpus or None, block.processor
    # The time among the metrics has four decimals; a short region's own table says more.
    longest = [max(positive) for row in block.runtimes if (positive := [v for v in row if v > 0])]
    if longest:
        is_coarse = _LEAST_PRINTED_S <= longest[-1] < _LEAST_PRECISE_S
        result.elapsed_s = longest[0] if is_coarse else longest[-1]
    return result


def read_timeline(source: Source) -> Iterator[Result]:
    """A row holds the group, two sizes, the time, and then each event's value on each CPU."""
    groups: list[list[str]] = []
    tally, processor, last_s, cpus = Tally(), {}, 0.0, None
    for line in source.lines():
        if found := re.match(r"CPU (name|type):\s*+(.+)", line):
            processor[found[1]] = found[2].strip()
        elif found := _TIMELINE.search(line):
            if found[2] == "Metrics":
                raise FormatError(
                    "a LIKWID timeline of a named group holds rates but no counts; "
                    "run likwid-perfctr without -t, or give -g a list of events"
                )
            groups.append(found[3].strip().split(found[1]))
        elif found := re.match(r"([1-9]\d?)[ ,](\d{1,4})[ ,]([1-9]\d{0,3})[ ,](.*)", line):
            group, events, width = map(int, found.groups()[:3])
            end_s, *values = map(number, re.split("[ ,]", found[4].strip()))
            names = groups[group - 1] if group <= len(groups) else []
            if len(names) == events and len(values) == events * width and end_s > last_s:
                lines = (
                    Line(names[i // width], [value], place=str(i)) for i, value in enumerate(values)
                )
                tally.add(lines, [end_s])
                last_s, cpus = end_s, width
    result = tally.result()
    result.processor, result.cpus = processor, cpus
    if result.series:
        yield result
