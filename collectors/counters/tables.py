"""The event tables in `processors/`: what to count on each processor, and what it means."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from counterd.collectors.machine import cpuinfo

_FOLDER = Path(__file__).parent / "processors"


class Table(NamedTuple):
    """One file, merged with those that it extends. docs/counters.md explains the keys."""

    key: str
    name: str
    topics: dict[str, list[str]]
    events: dict[str, str]
    signals: dict[str, str | list[str]]
    peaks: dict[str, float]
    core_types: dict[str, str]  # of a hybrid processor, the other cores' tables by their PMU
    line_bytes: int = 64
    vendor: str | None = None
    cpuid: str | None = None
    products: str | None = None
    width: int | None = None


def table_keys() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


@cache
def load_table(key: str) -> Table:
    fields = _read_toml((_FOLDER / f"{key}.toml").read_text())
    parent = load_table(fields.pop("extends"))._asdict() if "extends" in fields else {}
    for section in ("topics", "events", "signals", "peaks", "core_types"):
        fields[section] = parent.get(section, {}) | fields.get(section, {})
    # A parent's event that this processor does not count may have another code here.
    counted = {name for names in fields["topics"].values() for name in names}
    fields["events"] = {name: code for name, code in fields["events"].items() if name in counted}
    return Table(**{**parent, **fields, "key": key})


def for_core_type(table: Table, pmu: str) -> Table:
    return load_table(table.core_types[pmu]) if pmu in table.core_types else table


def formulas(table: Table) -> dict[str, list[str]]:
    """The ways to get each signal, best first: the table's, then those of any processor."""
    merged: dict[str, list[str]] = {"cycles": []}  # first, because other formulas use it
    for signals in (table.signals, _common_signals()):
        for signal, ways in signals.items():
            merged.setdefault(signal, []).extend([ways] if isinstance(ways, str) else ways)
    return merged


@cache
def _common_signals() -> dict[str, str | list[str]]:
    return _read_toml((_FOLDER.parent / "names.toml").read_text())


def table_for(cpuid: str) -> Table:
    """Raw codes open without error on any processor, so only an exact match gets them."""
    for key in table_keys():
        # A job waits for this, so only the lines above the first section are parsed.
        head = _read_toml((_FOLDER / f"{key}.toml").read_text().partition("\n[")[0])
        if "cpuid" in head and re.fullmatch(head["cpuid"], cpuid):
            return load_table(key)
    return load_table("generic")


def local_table(root: Path = Path("/")) -> Table:
    return table_for(cpuid_of(cpuinfo(root / "proc/cpuinfo")))


def cpuid_of(info: dict[str, str]) -> str:
    """On x86 the identity that perf uses, such as GenuineIntel-6-55-4; on Arm 0x41-0xd49-r0p3."""
    if "CPU part" in info:
        release = f"r{int(info.get('CPU variant', '0'), 16)}p{info.get('CPU revision', '0')}"
        return f"{info.get('CPU implementer')}-{info['CPU part']}-{release}"
    model, stepping = (info.get(key, "") for key in ("model", "stepping"))
    if not model.isdigit():
        return ""
    revision = int(stepping) if stepping.isdigit() else 0
    return f"{info.get('vendor_id')}-{info.get('cpu family')}-{int(model):X}-{revision:X}"


def _read_toml(text: str) -> dict[str, Any]:
    import tomllib  # a machine with no PMU never needs it

    return tomllib.loads(text)
