"""The three ways in which `perf stat` writes a line, after tools/perf/util/stat-display.c.

Each is one pattern with the same groups: `time`, `place`, `value`, `label` (unit, event, cgroup),
`running`, and a top-down `share` with its `name`. The pattern cuts up a whole piece of the
file in one call, and Python looks only at each distinct label.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from counterd.collectors.formats import perf_rewrite
from counterd.collectors.formats.numerals import GROUPING, NO_FRACTIONS, RARE_GROUPING, numbers
from counterd.collectors.formats.perf_rewrite import SHARE_NAME, SHARE_UNIT

HEADER = "Performance counter stats for"

_MISSING = "<not (?:counted|supported)>"
_AGGREGATE = r"[SN]\d+(?:-[A-Z]+\d+){0,4}"  # S0, S0-D0-C1, S0-D0-L3-ID0, N0
_THREAD = r"\S.{0,28}?-\d+"
_GROUP_MARKS = GROUPING.strip(" _") + RARE_GROUPING
_UNITS = "msec|ns|Joules|MiB|MB|Bytes|n/a"
_COMMON_EVENT = r"(?:cpu_\w+/)?(?:(?:cpu-)?cycles|instructions|task-clock|cache-misses|branches)\b"


class Label(NamedTuple):
    event: str
    unit: str
    cgroup: str


class Syntax(NamedTuple):
    format: str
    line: re.Pattern[str]
    label: Callable[[str], Label | None]
    numbers: Callable[[Sequence[str]], list[float]]
    rewrite: Callable[[Iterator[str]], Iterator[str]]
    headed: bool = False  # counts without a time stand only between a header and a footer


def detect(text: str) -> Syntax | None:
    """The syntax of a piece of a file, or None if perf wrote none of it."""
    text = "\n" + text
    if HEADER in text or re.search(r"\n#\s+time\s.{0,80}(?:counts|retiring|tma_)", text):
        return _text(headed=True)
    if '"counter-value"' in text or re.search(rf'\n{{.{{0,200}}"% +{SHARE_NAME}" ?:', text):
        return _json()
    original, text = text, text.replace('"', "")
    event = rf"[\d>]([^\w\n]{{1,3}}?)(?:{_UNITS})?\1[A-Za-z].{{0,200}}?"
    probe = event + r"\1\d[\d., ]{0,30}?\1\d{1,3}(?:[.,]\d|\1|$)"
    for separator in dict.fromkeys(m[1] for m in islice(re.finditer(probe, text, re.M), 20)):
        syntax = _csv(separator, timed_counters=True)
        if any(m["label"] for m in syntax.line.finditer(next(syntax.rewrite(iter([original]))))):
            return syntax
    # Before Linux 4.1 a line ended with the event, and before 3.14 it had no unit.
    old = rf"[\d>]([,;|\t])(?:(?:{_UNITS})?\1[A-Za-z][\w./:=-]{{1,80}}|{_COMMON_EVENT}[:\w]*)$"
    for found in islice(re.finditer(old, text, re.M), 20):
        syntax = _csv(found[1], timed_counters=False)
        if syntax.line.match(text, text.rfind("\n", 0, found.start())):
            return syntax
    if table := perf_rewrite.CSV_TABLE.search(text):
        return _csv(table["separator"], timed_counters=True)
    pasted = rf"\n[ \t]*+(?:\d+\.\d{{9}} ++)?(?:CPU\d+ ++)?\d\S*+ ++(?:msec )?{_COMMON_EVENT}"
    return (
        _text(headed=False) if "seconds time elapsed" in text or re.search(pasted, text) else None
    )


def _text(*, headed: bool) -> Syntax:
    value = rf"\d[\d.,{_GROUP_MARKS}]{{0,40}}+(?:[ ]\d{{3}}(?:[.,]\d++)?){{0,7}}"
    pattern = rf"""
        \n[ \t]*+
        (?:(?P<time>\d++\.\d{{9}})[ \t]++)?
        (?:(?P<place>CPU\d++|{_AGGREGATE}(?:[ ]++\d++)?|{_THREAD})[ \t]++)??
        (?:
            (?P<value>{value}|(?-x:{_MISSING}))(?=[ \t]++(?!seconds)\d*+[A-Za-z_])
        |   (?=\#[ ]++(?:-?\d|nan)|Topdown|Pipeline)  # a further metric of the count above
        )
        (?P<label>[^\#(\[\n]*+(?:[(\[][A-Za-z]\w*+[)\]][^\#(\[\n]*+)?)
        (?:\#[ ]++(?P<share>-?\d++[.,]\d++)[ ]*+{SHARE_UNIT}[ ]++(?P<name>{SHARE_NAME}))?
        [^(\[\n]*+(?:[(\[](?![ ]?\d|scaled)[^(\[\n]*+){{0,3}}
        (?:[(\[](?:scaled[ ]from)?[ ]?(?P<running>\d{{1,3}}+[.,]\d++)%)?
        .*+
    """
    line = re.compile(pattern, re.VERBOSE | re.ASCII)
    return Syntax("perf-text", line, _text_label, _grouped, perf_rewrite.text_pieces, headed)


def _text_label(text: str) -> Label | None:
    text = re.sub(r"\s(?:<[-=]|//).*", "", text)  # somebody's note
    words = re.sub(r"(?<=\braw) (?=0x)| (?=\[)", "\0", text).split()
    unit = ""
    if len(words) > 1 and words[1].startswith("("):  # task-clock (msec)
        unit = words.pop(1).strip("()")
    elif len(words) > 1 and not text[1].isspace():  # an empty unit leaves a wider gap
        unit = words.pop(0)
    if not 1 <= len(words) <= 2:
        return None
    return Label(words[0].replace("\0", " "), unit, "".join(words[1:]))


def _grouped(texts: Sequence[str]) -> list[float]:
    """Numbers in any locale. Groups have three or four digits at the end, and fractions never."""
    fraction = re.search(r"([.,])(?:\d\d?|\d{5,})\n", "\n".join(texts) + "\n")
    return numbers(texts, fraction[1] if fraction else NO_FRACTIONS)


def _csv(separator: str, *, timed_counters: bool) -> Syntax:
    """Decimal commas may collide with the separator; what each field can hold sorts that out."""
    single = separator if len(separator) == 1 else "\x1f"
    s = re.escape(single)
    cell = rf"[^{s}\n]*+"
    mark = r"\." if single == "," else "[.,]"
    percent = rf"\d{{1,3}}+(?:{mark}\d++|,\d\d(?!\d))?"
    counted = rf"(?:{s}{percent}%)?{s}\d++(?:\.0)?{s}(?P<running>{percent})(?:{s}{percent}%)?"
    if not timed_counters:
        counted = rf"(?:{s}{percent}%)?(?P<running>)(?={s}*+(?:\n|\Z))"
    pattern = rf"""
        \n[ ]*+
        (?:(?P<time>\d++{mark}\d++|summary){s})?
        (?:(?P<place>CPU\d++|{_AGGREGATE}(?:{s}\d++)?|{_THREAD}){s})??
        (?:
            (?!\d++\.\d{{9}}{s})
            (?P<value>\d{{1,30}}+(?:[.,]\d++)?(?:[eE]\+\d\d)?|(?-x:{_MISSING})){s}
        |   (?:{s}++\d++{s}{percent}(?={s}{s}))?(?={s}++(?:-?\d|Topdown|Pipeline))  # only a metric
        )
        (?P<label>(?(value)
            (?![\d.]++{s}){cell}(?:{s}(?![\d.,]*?\d%?(?:{s}|\n|\Z)){cell}){{0,12}}?
        |   (?:{s}++[TP]{cell})?
        ))
        (?(value){counted})
        (?:{s}++(?P<share>-?\d++(?:{mark}\d++)?){s}(?:{SHARE_UNIT}[ ]++)?(?P<name>{SHARE_NAME}))?
        .*+
    """
    return Syntax(
        "perf-csv",
        re.compile(pattern, re.VERBOSE | re.ASCII),
        partial(_csv_label, single, separator),
        numbers,
        partial(perf_rewrite.csv_pieces, separator, single),
    )


def _csv_label(single: str, separator: str, text: str) -> Label | None:
    unit, found, rest = text.partition(single)
    if not found:
        unit, rest = "", text
    # perf quotes nothing, so the separator may stand inside an event: cpu/event=0x3c,umask=0/.
    s = re.escape(single)
    parts = re.fullmatch(rf"(\w+/[^/]*/\w*|[^{s}]+(?: \[\w+\])?)(?:{s}(.*))?", rest)
    if parts is None:
        return None
    event, cgroup = (part.replace(single, separator).strip() for part in parts.groups(""))
    return Label(event, "" if unit == "n/a" else unit, cgroup) if event else None


def _json() -> Syntax:
    """Not `json.loads`: perf writes decimal commas and, in some versions, leaves out braces."""
    is_, next_ = r'"[ ]?:[ ]?', r",[ ]?"
    decimal = r"-?\d{1,30}+(?:[.,]\d++)?"
    pattern = rf"""
        \n[ \[]*+\{{[ ]?
        (?:"interval{is_}(?P<time>\d++\.\d++){next_})?
        (?:"(?:cpu|core|socket|die|node|cache|cluster|thread){is_}"
            (?P<place>[^"\n]*+(?:"{next_}"(?:aggregate-number|counters){is_}\d++)?)"?(?:{next_})?)?
        (?="(?:counter-value|event|metric))
        (?:"counter-value{is_}"?(?P<value>{decimal}|(?-x:{_MISSING}))"?{next_})?
        (?P<label>(?:"unit{is_}"[^"\n]*+"{next_})?"event{is_}"[^"\n]*+"
            (?:{next_}"cgroup{is_}"[^"\n]*+")?|(?(value)(?!)))(?:{next_})?
        (?:"variance{is_}{decimal}{next_})?
        (?:"event-runtime{is_}\d++{next_}"pcnt-running{is_}(?P<running>{decimal})(?:{next_})?)?
        (?:"metric-value{is_}"?(?P<share>{decimal})"?{next_}
            "metric-unit{is_}"(?:{SHARE_UNIT}[ ]++)?(?P<name>{SHARE_NAME}))?
        .*+
    """
    line = re.compile(pattern, re.VERBOSE | re.ASCII)
    return Syntax("perf-json", line, _json_label, numbers, perf_rewrite.json_pieces)


def _json_label(text: str) -> Label | None:
    fields = dict(re.findall(r'"(\w+)" ?: ?"([^"]*)"', text.replace("\\/", "/")))
    event = fields.get("event")
    return Label(event, fields.get("unit", ""), fields.get("cgroup", "")) if event else None
