"""toplev from pmu-tools, as text or CSV, with a line or a column for each CPU.

Only the top-down tree is kept, each node as a share. The layouts follow tl_output.py.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from counterd.collectors.formats.headers import header, split
from counterd.collectors.formats.numerals import number
from counterd.collectors.formats.result import (
    SHARE,
    FormatError,
    Line,
    Result,
    Tally,
    known,
)
from counterd.collectors.formats.source import Source

_ROOT = "(?:Frontend_Bound|Bad_Speculation|Backend_Bound|Retiring)"
_NODE = rf"(?:{_ROOT}(?:\.\w++){{0,9}}|\.\.\.\w++(?:\.\w++){{0,9}})"
_PLACE = r"(?:(?:S\d+|C\d+|CPU\d+|\d+)(?:-[A-Z]\d+){0,3}|core|atom)"
_DECIMAL = r"-?\d[\d,]*+(?:\.\d++)?"
_TEXT = re.compile(
    rf"""[ \t]*+(?:(?P<time>\d++\.\d++|SUMMARY)[ ]++)?(?:(?P<place>{_PLACE})[ ]*+)?
    (?:(?:FE|BAD|BE|RET)[\w/]*+[ ]++)?(?P<node>{_NODE}):?[ ]++
    (?P<values>%[ ]?[A-Za-z_]*+[ ]++{_DECIMAL}|(?:{_DECIMAL}[ ?*]*+)+(?=%|\+-))
    (?:[^\[]*+\[[ ]*+(?P<running>[\d.]++)%)?""",
    re.VERBOSE,
)
_CSV = re.compile(rf'(?:^|([,;|\t])) ?"?{_NODE}"?([,;|\t]) ?"?-?\d[^%\n]{{0,20}}%', re.M)
_CSV_COLUMNS = re.compile(r"Area([,;|\t])Node\1")
_BANNER = re.compile(r'"?# \d[\w.-]* on ([^\["]+)(?:\[(.*)\])?')


class _Share(NamedTuple):
    time: str
    place: str
    node: str
    value: float
    running: float = math.nan
    idle: bool = False


def detect(text: str) -> str | None:
    if not any(word in text for word in ("end_Bound", "Bad_Speculation", "Retiring")):
        return None
    if _CSV.search(text) or _CSV_COLUMNS.search(text):
        return "toplev-csv"
    return "toplev-text" if any(map(_TEXT.match, text.split("\n"))) else None


def read(source: Source) -> Iterator[Result]:
    run, processor, columns = _Run(), dict[str, str](), list[str]()
    node = ""
    for line in source.lines():
        if banner := _BANNER.match(line):  # above a run as text, below it as CSV
            processor["name"] = banner[1].strip(",; \t")
            processor.update({"type": banner[2]} if banner[2] else {})
        elif found := header(line, "area", "node"):
            columns = found[0]
        for share in _text_shares(line) or _csv_shares(line, columns):
            node = _in_full(share.node, node)
            if share.time == "SUMMARY":
                continue
            share = share._replace(node=node)
            if not run.add(share):
                yield run.result(processor)
                run = _Run()
                run.add(share)
    if run.shares:
        yield run.result(processor)


def _text_shares(line: str) -> list[_Share]:
    found = _TEXT.match(line)
    if not found:
        return []
    time, place, node, values, running = found.groups("")
    texts = re.findall(_DECIMAL, values)
    return [
        _Share(time, place or str(i), node, number(text, "."), number(running))
        for i, text in enumerate(texts)
    ]


def _csv_shares(line: str, columns: list[str]) -> list[_Share]:
    found = re.search(rf'{_NODE}"?([,;|\t])', line[:500])
    if not found:
        return []
    if not (cells := split(line, found[1], strict=False)):
        raise FormatError("a line of toplev's CSV is damaged; write it again")
    at = next((i for i, cell in enumerate(cells[:3]) if re.fullmatch(_NODE, cell)), None)
    if at is None:
        return []
    lead, node, rest = cells[:at], cells[at], [*cells[at + 1 :], *[""] * 8]
    time = lead.pop(0) if lead and re.fullmatch(r"\d+[.,]\d+|SUMMARY", lead[0]) else ""
    if "Description" in columns:
        places = columns[at + 1 : columns.index("Description")]
        pairs = zip(places, rest, strict=False)  # these are fractions, and 0 is left blank
        return [_Share(time, place, node, 100 * number(text)) for place, text in pairs if text]
    if not rest[1].startswith("%"):
        return []
    return [_Share(time, "".join(lead), node, number(rest[0]), number(rest[5]), rest[7] == "Y")]


def _in_full(node: str, previous: str) -> str:
    """--abbrev writes dots for the parents. Those below level 2 are not known, and not needed."""
    return f"{previous.partition('.')[0]}.{node[3:]}" if node.startswith("...") else node


class _Run:
    def __init__(self) -> None:
        self.shares: dict[tuple[str, str], _Share] = {}  # of the present interval
        self._tally = Tally()
        self._time = ""
        self._partial = False

    def add(self, share: _Share) -> bool:
        """False if the share belongs to another run."""
        if self.shares and share.time != self._time:
            if not number(share.time) > number(self._time):
                return False
            self._flush()
        self._time = share.time
        key = share.place, share.node
        # --drilldown runs the program again for each level, and prints the levels above again.
        if key in self.shares and not share.time:
            return False
        self.shares[key] = share
        return True

    def result(self, processor: dict[str, str]) -> Result:
        self._flush()
        result = self._tally.result()
        result.processor = processor
        if self._partial:
            result.remarks.append(
                "toplev left out small shares on some CPUs, so their means are lower bounds "
                "(toplev -v prints them all)"
            )
        return result

    def _flush(self) -> None:
        shares = list(self.shares.values())
        shares = [share for share in shares if not share.idle] or shares
        places: dict[str, set[str]] = {}
        for share in shares:
            places.setdefault(_kind(share.place), set()).add(share.place)
        lines, printed = [], dict[tuple[str, str], set[str]]()
        for share in shares:
            event = f"cpu_{share.place}/{share.node}/" if share.place.isalpha() else share.node
            coverage = known(share.running / 100)
            lines.append(Line(event, [share.value], SHARE, share.place, coverage))
            printed.setdefault((event, _kind(share.place)), set()).add(share.place)
        # A mean over only the CPUs on which a node was large enough to print would be too high.
        for (event, kind), where in printed.items():
            if left_out := len(places[kind]) - len(where):
                self._partial = True
                lines += [Line(event, [0.0], SHARE, f"-{kind}{i}") for i in range(left_out)]
        self._tally.add(lines, [number(self._time)] if self._time else ())
        self.shares = {}


def _kind(place: str) -> str:
    """Some nodes are printed for each core (C0), and others for each thread (C0-T1)."""
    return re.sub(r"\d+", "", place)
