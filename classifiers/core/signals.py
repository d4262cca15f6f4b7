"""From events, under any tool's names, to vendor-neutral signals."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

# These count no core's work, so they belong to no core type and have no privilege mode.
OFF_CORE = frozenset({"cpu_seconds", "dram_bytes", "mcdram_bytes", "package_joules", "dram_joules"})

_NAME = re.compile(
    r"(?:(?P<pmu>\w+)(?:/|::))?(?P<event>[^/]+?)(?:(?:/:?|:)(?P<modifiers>[ukhHGIpPSDWe]*))?"
)
_CORE_TYPE = re.compile(r"cpu_(core|atom|lowpower)|armv\d_\w+|apple_\w+")
_OPERAND = re.compile(r"(?:([-+*/])\s+)?(\S+)")
_NUMBER = re.compile(r"[\d.]+")
# Core types that had less of the cycles than this say nothing of what the others did.
_LEAST_CYCLES = 0.1
# Signals count seconds, joules and lines of 64 bytes.
UNITS = {"msec": 1e-3, "ms": 1e-3, "ns": 1e-9, "MiB": 2**20 / 64, "MB": 1e6 / 64, "Bytes": 1 / 64}


class Term(NamedTuple):
    """`weight` times some counts, over some others."""

    weight: float
    above: tuple["str | Recipe", ...]
    below: tuple["str | Recipe", ...] = ()


class Recipe(NamedTuple):
    """A signal as a sum of terms. `events` names all that they use."""

    terms: tuple[Term, ...]
    events: frozenset[str]

    def value(self, totals: Mapping[str, float]) -> float:
        """Raises ZeroDivisionError where an event that it divides by counted nothing."""
        total = 0.0
        for product, above, below in self.terms:
            for factor in above:
                product *= totals[factor] if isinstance(factor, str) else factor.value(totals)
            for factor in below:
                product /= totals[factor] if isinstance(factor, str) else factor.value(totals)
            total += product
        return total


Recipes = dict[str, Recipe]  # by signal. Of a hybrid processor, each core type has its own.


class EventName(NamedTuple):
    """`key` is the same for BR_MISP_RETIRED.ALL_BRANCHES and br-misp-retired_all-branches."""

    key: str
    core_type: str = ""
    mode: str = "all"


def parse_name(name: str) -> EventName:
    parts = _NAME.fullmatch(name.strip())
    if parts is None:
        return EventName(name_key(name))
    event, modifiers, pmu = parts["event"], parts["modifiers"] or "", parts["pmu"] or ""
    # perf also prints the modifier inside the slashes: cpu_core/cycles:u/.
    if inner := re.fullmatch(r"(.+):([ukh]+)", event):
        event, modifiers = inner[1], modifiers + inner[2]
    mode = "all"
    if ("u" in modifiers) != ("k" in modifiers):
        mode = "user" if "u" in modifiers else "kernel"
    return EventName(name_key(event), pmu if _CORE_TYPE.fullmatch(pmu) else "", mode)


def name_key(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")


def event_recipe(name: str) -> Recipe:
    return Recipe((Term(1.0, (name,)),), frozenset({name}))


@cache
def parse_formula(formula: str) -> Recipe:
    """`A - 4 * B * C / D`, with spaces around the operators. Its events are keys."""
    terms: list[Term] = []
    keys = set()
    for operator, word in _OPERAND.findall(formula):
        if operator not in ("*", "/"):
            terms.append(Term(-1.0 if operator == "-" else 1.0, ()))
        weight, above, below = terms.pop()
        if _NUMBER.fullmatch(word):
            weight *= 1 / float(word) if operator == "/" else float(word)
        else:
            keys.add(key := name_key(word))
            above, below = (above, (*below, key)) if operator == "/" else ((*above, key), below)
        terms.append(Term(weight, above, below))
    return Recipe(tuple(terms), frozenset(keys))


def find_recipes(formulas: Mapping[str, Sequence[str]], events: Mapping[str, str]) -> Recipes:
    """The signals that can be had from `events`, which gives each event's name by its key."""
    known: dict[str, str | Recipe] = dict(events)
    recipes: Recipes = {}
    for signal, ways in formulas.items():
        for formula in map(parse_formula, [signal, *ways]):
            if formula.events <= known.keys():
                recipes[signal] = known[signal] = _filled(formula, known)
                break
    return recipes


def _filled(formula: Recipe, known: Mapping[str, str | Recipe]) -> Recipe:
    """With an event's name, or an earlier signal's recipe, in the place of each key."""
    terms = tuple(
        Term(weight, *(tuple(known[str(key)] for key in keys) for keys in sides))
        for weight, *sides in formula.terms
    )
    parts = (known[key] for key in formula.events)
    names = ({part} if isinstance(part, str) else part.events for part in parts)
    return Recipe(terms, frozenset().union(*names))


def _signals(recipes: Recipes, totals: Mapping[str, float]) -> dict[str, float]:
    signals = {}
    for signal, recipe in recipes.items():
        if totals.keys() >= recipe.events:
            try:
                signals[signal] = recipe.value(totals)
            except ZeroDivisionError:
                continue
    return signals


def compute_signals(core_types: Iterable[Recipes], totals: Mapping[str, float]) -> dict[str, float]:
    """Add up the core types. One that lacks a signal is taken to have the others' rate a cycle."""
    each = [_signals(recipes, totals) for recipes in core_types]
    all_cycles = sum(signals.get("cycles", 0.0) for signals in each)
    summed = {}
    for signal in {signal for signals in each for signal in signals}:
        having = [signals for signals in each if signal in signals]
        cycles = sum(signals.get("cycles", 0.0) for signals in having)
        total = sum(signals[signal] for signals in having)
        if signal in OFF_CORE or not all_cycles or not any("cycles" in s for s in having):
            summed[signal] = total
        elif cycles >= _LEAST_CYCLES * all_cycles:
            summed[signal] = all_cycles / cycles * total
    return summed
