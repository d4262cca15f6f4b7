"""Slurm's spellings of numbers. Each function gives NaN for what is not known."""

import re
from datetime import datetime
from functools import lru_cache
from math import isnan, nan

_MOST = 1e10  # seconds, or things
_MOST_BYTES = 2.0**62
_LATEST = 2.5e11
_YEAR_S = 365 * 86400  # the limit of a job that has none
_UNITS = {letter: 1024.0**power for power, letter in enumerate("KMGTP", 1)}
_TYPED_GPUS = re.compile(r"(?:^|,)gres/gpu:[^=,]+=(\d+)")
_OLD_GPUS = re.compile(r"(?:^|,)gpu(?::[^:,]+)?:(\d+)")
_REMEMBERED = 1 << 14
_STATES = (
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED"),
    *("REQUEUED", "DEADLINE", "BOOT_FAIL", "PENDING", "RUNNING", "SUSPENDED"),
)


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        return nan
    return value if 0 <= value < _MOST else nan


@lru_cache(_REMEMBERED)
def count(text: str) -> float:
    """sacct shortens a large one, such as 2048 nodes, to `2K`."""
    return size(text, 1.0) if text[-1:] in _UNITS else number(text)


def seconds(text: str) -> float:
    """`[DAYS-][HH:]MM:SS[.mmm]`."""
    days, _, clock = text.rpartition("-")
    try:
        if clock.count(":") == 2:
            hours, minutes, rest = clock.split(":")
            value = int(hours) * 3600 + int(minutes) * 60 + float(rest)
        else:
            minutes, rest = clock.split(":")
            value = int(minutes) * 60 + float(rest)
        value += int(days) * 86400 if days else 0
    except (ValueError, OverflowError):
        return nan
    return value if 0 <= value < _MOST else nan


@lru_cache(_REMEMBERED)
def time_limit(text: str) -> float:
    """As a time, or as TimelimitRaw's minutes."""
    value = seconds(text) if ":" in text else 60 * number(text)
    return value if 0 < value < _YEAR_S else nan


def moment(text: str) -> float:
    """Unix time, from that or from the local time."""
    try:
        value = float(text) if text.isdecimal() else datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        return nan
    return value if 0 < value < _LATEST else nan


def size(text: str, bare_unit: float = 1.0) -> float:
    """Bytes. `bare_unit` is that of a number without a letter."""
    try:
        unit = _UNITS.get(text[-1:])
        value = float(text[:-1]) * unit if unit else float(text) * bare_unit
    except ValueError:
        return nan
    return value if 0 <= value < _MOST_BYTES else nan


@lru_cache(_REMEMBERED)
def requested_memory(text: str) -> tuple[float, str]:
    """Bytes, and for what. Before Slurm 21.08 that was a CPU (`c`) or a node (`n`)."""
    amount = text.rstrip("cn?")
    return size(amount, _UNITS["M"]) or nan, text[len(amount) :].strip("?")


def resource(text: str, name: str) -> str:
    """One amount from a list such as `cpu=2,mem=1G`. A list that was cut ends in a plus."""
    _, found, rest = f",{text}".partition(f",{name}=")
    amount = rest.partition(",")[0]
    return amount if found and not amount.endswith("+") else ""


@lru_cache(_REMEMBERED)
def resources(text: str) -> tuple[float, float, float, float]:
    """CPUs, bytes, nodes and GPUs."""
    gpus = count(resource(text, "gres/gpu"))
    if isnan(gpus) and text and not text.endswith("+"):
        gpus = sum(map(number, _TYPED_GPUS.findall(text)))
    memory = size(resource(text, "mem"), _UNITS["M"]) or nan
    return count(resource(text, "cpu")), memory, count(resource(text, "node")), gpus


@lru_cache(_REMEMBERED)
def old_gpus(text: str) -> float:
    """From AllocGRES, which Slurm had until 20.11."""
    return nan if text.endswith("+") else sum(map(number, _OLD_GPUS.findall(text)))


@lru_cache(_REMEMBERED)
def state(text: str) -> str | None:
    """`CANCELLED by 1501` and `OUT_OF_ME+` become whole words."""
    word = text.strip().partition(" ")[0].rstrip("+").upper()
    return next((each for each in _STATES if each.startswith(word)), word) if word else None


def exit_code(text: str) -> int | None:
    """From `CODE:SIGNAL`. Negative for a signal."""
    code, _, signal = text.partition(":")
    if not (code.isdecimal() and signal.isdecimal()) or len(text) > len("255:255"):
        return None
    return -int(signal) or int(code)


def known(value: float) -> float | None:
    return None if isnan(value) else value


def whole(value: float) -> int | None:
    return None if isnan(value) else round(min(value, _MOST_BYTES))
