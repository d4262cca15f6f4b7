"""Event names as perf spells them, and their encodings."""

import ctypes
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from counterd.collectors.counters.sysfs import Devices, Pmu
from counterd.collectors.counters.tables import for_core_type, local_table
from counterd.collectors.perf_event import (
    TYPE_HARDWARE,
    TYPE_HW_CACHE,
    TYPE_RAW,
    TYPE_SOFTWARE,
    Attr,
)

Mode = Literal["all", "user", "kernel"]
TYPE_TRACEPOINT = 2
MOST_EVENTS = 256
_PERFORMANCE_CORES = "cpu_core"


def _numbered(names: str) -> dict[str, int]:
    return {name: code for code, same in enumerate(names.split()) for name in same.split("|")}


SOFTWARE = _numbered(
    "cpu-clock task-clock page-faults|faults context-switches|cs cpu-migrations|migrations"
    " minor-faults major-faults alignment-faults emulation-faults dummy bpf-output cgroup-switches"
)
_HARDWARE = _numbered(
    "cycles|cpu-cycles instructions cache-references cache-misses branches|branch-instructions"
    " branch-misses bus-cycles stalled-cycles-frontend|idle-cycles-frontend"
    " stalled-cycles-backend|idle-cycles-backend ref-cycles"
)
_CACHE = {
    f"{cache}-{outcome}": number | operation << 8 | missed << 16
    for cache, number in _numbered("l1-dcache l1-icache llc dtlb itlb branch node").items()
    for operation, outcomes in enumerate(
        [("loads", "load-misses"), ("stores", "store-misses"), ("prefetches", "prefetch-misses")]
    )
    for missed, outcome in enumerate(outcomes)
}
_RAW = re.compile(r"r(?:0x)?([0-9a-f]{1,16})", re.IGNORECASE)
_WORD = re.compile(r"(?P<code>.+?)(?:(?::|(?<=/):?)(?P<modifiers>[ukhHGpP]+))?")


class Event(NamedTuple):
    """`code` is one of the kernel's names, `r1a8`, `event=0xa8,umask=1`, or `pmu/terms/`."""

    name: str
    code: str
    mode: Mode = "all"


class Counter(NamedTuple):
    """An event encoded for one PMU. A raw count times `scale` is in `unit`."""

    name: str
    attr: Attr
    mode: Mode = "all"
    unit: str = ""
    scale: float = 1.0


def parse_events(text: str, root: Path = Path("/")) -> list[Event]:
    """Read the list of `--events`. An event that only this machine lacks is not an error."""
    devices = Devices(root)
    # perf's braces are dropped: groups are made to fit the PMU. Commas between slashes stay.
    text = re.sub(r"\{([^{}]*)\}(:\w+)?", _ungroup, text)
    words = list(dict.fromkeys(_words(text)))
    if not 0 < len(words) <= MOST_EVENTS:
        raise ValueError(f"--events takes 1 to {MOST_EVENTS} names, such as branches,cache-misses")
    return [_parse(word, devices) for word in words]


def _words(text: str) -> list[str]:
    return re.findall(r"(?:[^,/\s]+|/[^/]*/?)+", text)


def _ungroup(group: re.Match[str]) -> str:
    return ",".join(word + (group[2] or "") for word in _words(group[1]))


def _parse(word: str, devices: Devices) -> Event:
    parts = _WORD.fullmatch(word)
    if parts is None or word.count("/") not in (0, 2):
        raise ValueError(f"cannot read the event {word!r}; write it like cpu/event=0xa8,umask=1/")
    code, modifiers = parts["code"], parts["modifiers"] or ""
    mode: Mode = "all"
    if ("u" in modifiers) != ("k" in modifiers):
        mode = "user" if "u" in modifiers else "kernel"
    family, terms = split_code(code)
    if family:
        for pmu in devices.boxes(family)[:1]:
            if not _is_generic(terms):
                terms = _vendor_code(terms, devices, family) or terms
                pmu.encode(terms)  # for its error
        named = re.search(r"name=([^,]+)", terms)
        return Event(named[1].strip("'\"") if named else word, f"{family}/{terms}/", mode)
    if code.lower() in SOFTWARE or _is_generic(code) or _RAW.fullmatch(code):
        return Event(word, code.lower(), mode)
    if any(pmu.text(f"events/{code}") for pmu in devices.cores):
        return Event(word, code, mode)
    if devices.boxes(_PERFORMANCE_CORES) and _table_code(code, devices):
        # The same code would count something else on the efficient cores.
        return _parse(f"{_PERFORMANCE_CORES}/{code}/{modifiers}", devices)
    if known := _vendor_code(code, devices) or _tracepoint_code(code, devices.root):
        return Event(word, known, mode)
    from difflib import get_close_matches

    names = [*SOFTWARE, *_HARDWARE, *_CACHE, *map(str.lower, local_table(devices.root).events)]
    hint = "".join(f" (did you mean {name}?)" for name in get_close_matches(code.lower(), names, 1))
    raise ValueError(
        f"unknown event {word!r}{hint}; give a raw code such as r01a8, or install libpfm4 for "
        "all of the vendor's names"
    )


def _is_generic(name: str) -> bool:
    return name.lower() in _HARDWARE or name.lower() in _CACHE


def _vendor_code(name: str, devices: Devices, pmu: str = "") -> str | None:
    if "=" in name:
        return None
    return _table_code(name, devices, pmu) or _libpfm_code(name)


def _table_code(name: str, devices: Devices, pmu: str = "") -> str | None:
    events = for_core_type(local_table(devices.root), pmu).events
    return next((code for known, code in events.items() if known.lower() == name.lower()), None)


def _libpfm_code(name: str) -> str | None:
    try:
        libpfm = ctypes.CDLL("libpfm.so.4")
    except OSError:
        return None
    attr = ctypes.create_string_buffer(256)
    request = ctypes.create_string_buffer(struct.pack("P", ctypes.addressof(attr)), 64)
    user_and_kernel, for_perf_event = 9, 1
    if libpfm.pfm_initialize() or libpfm.pfm_get_os_event_encoding(
        name.encode(errors="replace"), user_and_kernel, for_perf_event, request
    ):
        return None
    kind, config, config1 = struct.unpack_from("=I4xQ40xQ", attr)
    return f"config={config:#x},config1={config1:#x}" if kind == TYPE_RAW else None


def _tracepoint_code(name: str, root: Path) -> str | None:
    if re.fullmatch(r"\w+:\w+", name):
        with suppress(OSError):
            path = root / "sys/kernel/tracing/events" / name.replace(":", "/") / "id"
            return f"tracepoint/config={int(path.read_text())}/"
    return None


def split_code(code: str) -> tuple[str, str]:
    """The PMU that a code names, if any, and the rest."""
    family, slash, terms = code.partition("/")
    return (family, terms.rstrip("/")) if slash else ("", code)


def software_counter(event: Event) -> Counter:
    attr = Attr(TYPE_SOFTWARE, SOFTWARE[event.code])
    if event.code.endswith("-clock"):
        return Counter(event.name, attr, event.mode, "msec", 1e-6)
    return Counter(event.name, attr, event.mode)


def encode(event: Event, pmu: Pmu, *, hybrid: bool = False) -> Counter:
    """Raises ValueError if this PMU does not have the event."""
    family, terms = split_code(event.code)
    name = f"{pmu.name}/{event.name}/" if hybrid and not family else event.name
    core_type = pmu.type << 32 if hybrid else 0
    if terms.lower() in _HARDWARE:
        attr = Attr(TYPE_HARDWARE, _HARDWARE[terms.lower()] | core_type)
    elif terms.lower() in _CACHE:
        attr = Attr(TYPE_HW_CACHE, _CACHE[terms.lower()] | core_type)
    elif raw := _RAW.fullmatch(terms):
        attr = Attr(pmu.type, int(raw[1], 16))
    else:
        attr = pmu.encode(terms)
    unit, scale = (pmu.text(f"events/{terms}.{key}") for key in ("unit", "scale"))
    return Counter(name, attr, event.mode, unit or "", float(scale or 1))
