"""What a job's events mean, given what is known of the processor that counted them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache

from counterd.classifiers.core.metrics import Processor
from counterd.classifiers.core.signals import (
    OFF_CORE,
    EventName,
    Recipes,
    event_recipe,
    find_recipes,
    name_key,
    parse_formula,
    parse_name,
)
from counterd.collectors.counters.tables import (
    Table,
    cpuid_of,
    for_core_type,
    formulas,
    load_table,
    table_for,
    table_keys,
)
from counterd.store.facts import EVENT_TABLE, MACHINE, PROCESSOR
from counterd.store.reader import Job

_MOST_ALIKE_TABLES = 3  # with more candidates than this, the processor is not known
_VENDORS = {
    "intel": r"intel|xeon|\bcore\b",
    "amd": r"amd|epyc|ryzen|threadripper",
    "arm": r"\barm|neoverse|cortex|aarch64",
}
_PERF_CACHE = re.compile(r"_(load|store)(s|_misses)$")
_ON_EVERY_PROCESSOR = {
    "cycles",
    "cache_misses",
    "stalled_cycles_frontend",
    "stalled_cycles_backend",
}


def interpret(job: Job, names: Sequence[str]) -> tuple[Processor, list[Recipes]]:
    """The processor, and the recipes of each core type."""
    given = job.fact(PROCESSOR) or {}
    text = " ".join(given.get(key, "") for key in ("name", "type", "vendor"))
    key = job.fact(EVENT_TABLE)
    if key == "generic":
        machine = job.fact(MACHINE)
        text = machine.processor if machine else ""
    elif key is None and "model" in given:
        identity = {"vendor_id": "vendor", "cpu family": "family", "model": "model"}
        found = table_for(cpuid_of({ours: str(given.get(k)) for ours, k in identity.items()}))
        key = found.key if found.cpuid else None
    return interpret_events(key, text, tuple(names))


@lru_cache(maxsize=64)
def interpret_events(
    key: str | None, text: str, names: tuple[str, ...]
) -> tuple[Processor, list[Recipes]]:
    """`key` names the table that they were counted by, or `text` the processor."""
    parsed = {name: parse_name(name) for name in names}
    tables, exact = _candidates(key, text, list(parsed.values()))
    core_types, guessed = [], False
    for core_type, events in _by_core_type(parsed).items():
        each = [find_recipes(formulas(for_core_type(t, core_type)), events) for t in tables]
        recipes = find_recipes(formulas(load_table("generic")), events)
        recipes |= {s: r for s, r in each[0].items() if all(other.get(s) == r for other in each)}
        vendors = {table.vendor for table in tables}
        if "cache_misses" in events and "llc_fills" not in recipes and len(vendors) > 1:
            recipes["llc_fills"], guessed = event_recipe(events["cache_misses"]), True
        core_types.append(recipes)
    known = exact or (
        len(tables) <= _MOST_ALIKE_TABLES and len({table.width for table in tables}) == 1
    )
    if not known:
        return Processor(guessed_cache_level=guessed), core_types
    return Processor(tables[0].width, tables[0].peaks), core_types


def _candidates(key: str | None, text: str, names: list[EventName]) -> tuple[list[Table], bool]:
    """The tables that the processor may have. A signal is used only if all of them agree on it."""
    if key != "generic" and key in table_keys():
        return [load_table(key)], True
    tables = [table for table in map(load_table, table_keys()) if table.vendor]
    named = [t for t in tables if t.products and re.search(t.products, text, re.IGNORECASE)]
    if named:
        return named[:1], True
    if any(name.core_type.startswith("cpu_") or name.key.startswith("topdown_") for name in names):
        text += " intel"
    vendors = [v for v, pattern in _VENDORS.items() if re.search(pattern, text, re.IGNORECASE)]
    tables = [table for table in tables if table.vendor in vendors] or tables
    keys = {name.key for name in names}
    overlap = [len(keys & _own_keys(table.key)) for table in tables]
    return [t for t, count in zip(tables, overlap, strict=True) if count == max(overlap)], False


@cache
def _own_keys(key: str) -> set[str]:
    table = load_table(key)
    keys = set(map(name_key, table.events))
    for ways in table.signals.values():
        for way in [ways] if isinstance(ways, str) else ways:
            keys.update(parse_formula(way).events)
    return keys - _ON_EVERY_PROCESSOR


def _by_core_type(parsed: Mapping[str, EventName]) -> dict[str, dict[str, str]]:
    """Each core type's events by key, all in one privilege mode: modes are never compared."""
    common = formulas(load_table("generic"))
    any_mode = _keys_of(way for signal in OFF_CORE & common.keys() for way in common[signal])
    clocks = _keys_of(["cycles", "instructions", *common["cycles"], *common["instructions"]])
    modes = [name.mode for name in parsed.values() if name.key in clocks]
    mode = max(("all", "user", "kernel"), key=modes.count)
    types: dict[str, dict[str, str]] = {}
    for text, name in sorted(parsed.items(), key=lambda item: item[1].mode != mode):
        # When perf falls back to user mode, it forgets to mark its cache events.
        unmarked = name.mode == "all" and not modes.count("all") and _PERF_CACHE.search(name.key)
        if name.mode == mode or name.key in any_mode or unmarked:
            types.setdefault(name.core_type, {}).setdefault(name.key, text)
    if "" in types and len(types.keys() - {""}) == 1:  # one core type, named on only some events
        return {max(types): {key: text for each in types.values() for key, text in each.items()}}
    return types


def _keys_of(ways: Iterable[str]) -> set[str]:
    return {key for way in ways for key in parse_formula(way).events}
