"""Factors as people write them: on the command line, in TOML, or in Python."""

import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from counterd.base.errors import CounterdError
from counterd.studies.factors import (
    LARGEST_INTEGER,
    Categorical,
    Factor,
    Float,
    Integer,
    Levels,
    Value,
)

_NUMBER = r"[-+]?(?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\s*(?:\.\.|:|-)\s*({_NUMBER})((?:\s*:\s*[\w.]+)*)", re.IGNORECASE)
# Numbers that were meant as a range or a list, such as 1k..4k or 1;2;4.
_SPOILT = re.compile(r"[-+\d., ]*\d[\w^* ]*\.\..*|[\d. ]+(;[\d. ]*)+|[\[{][-\d., ]+[\]}]")
_KEYS = ("type", "min", "max", "step", "log", "values")
_TYPES = {"int": "integer", "integer": "integer", "float": "float", "categorical": "categorical"}
MOST_STEPS = 100_000
_LARGEST_LEVEL = 1e300


def make_factor(name: str, written: Any) -> Factor:
    """From `1..64`, `1..4096:log`, `a,b,c`, a list, a range, or a table with min and max."""
    if isinstance(written, str):
        written = _from_text(name, written.strip())
    elif isinstance(written, range) and written.step > 0 and written:
        written = {"min": written.start, "max": written[-1], "step": written.step}
    elif not isinstance(written, Mapping):
        written = {"values": written if isinstance(written, Iterable) else [written]}
    given = {str(key).lower(): value for key, value in written.items()}
    if unknown := given.keys() - _KEYS:
        raise CounterdError(f"factor {name}: {min(unknown)} is unknown; use {', '.join(_KEYS)}")
    kind = _TYPES.get(str(given.get("type")).lower())
    if "type" in given and not kind:
        raise CounterdError(f"factor {name}: make its type integer, float or categorical")
    if "values" not in given:
        return _from_ends(name, given, kind)
    if given.keys() & {"min", "max", "step"}:
        raise CounterdError(f"factor {name}: give either values, or min and max")
    return _from_values(name, given["values"], kind)


def _from_text(name: str, text: str) -> dict[str, Any]:
    if found := _RANGE.fullmatch(text):
        given = {"min": _typed(found[1]), "max": _typed(found[2])}
        for option in map(str.strip, found[3].lower().split(":")[1:]):
            if option == "log":
                given["log"] = True
            else:
                given["type" if option in _TYPES else "step"] = _typed(option)
        return given
    if not text or _SPOILT.fullmatch(text):
        raise CounterdError(
            f"factor {name}: cannot read {text!r}; write 1..64, 0.5..2.0, 16..256:16, "
            "1..4096:log, or a list such as a,b,c"
        )
    words = [word.strip() for word in text.split(",")]
    values = [_typed(word) for word in words if word]
    # Zeros may matter, as in a file's name or in version 3.10.
    has_zeros = any(re.fullmatch(r"0\d.*|[1-9]\d*\.\d*[1-9]0", word) for word in words)
    is_text = has_zeros or not values or any(isinstance(value, str) for value in values)
    return {"values": words if is_text else values}


def _typed(word: str) -> Value:
    if not re.fullmatch(_NUMBER, word, re.IGNORECASE):
        return word
    try:
        number = float(word) if re.search(r"[.eE]", word) else int(word)
    except ValueError:
        return word
    is_whole = "." not in word and abs(number) <= LARGEST_INTEGER and number % 1 == 0
    return int(number) if is_whole else number


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _from_ends(name: str, given: Mapping[str, Any], kind: str | None) -> Factor:
    numbers: list[Any] = [given.get("min"), given.get("max"), given.get("step", 1)]
    if kind == "categorical" or not all(_is_number(n) and abs(n) < _LARGEST_LEVEL for n in numbers):
        raise CounterdError(f"factor {name}: give numbers as min, max and step, or list its values")
    (low, high, step), log = numbers, given.get("log", False)
    if not isinstance(log, bool):
        raise CounterdError(f"factor {name}: make log true or false, without quotes")
    if kind == "integer" or (not kind and all(isinstance(n, Integral) for n in numbers)):
        return Integer(name, low, high, step, log)
    whole_range = Float(name, float(low), float(high), log)
    if "step" not in given:
        return whole_range
    if step <= 0 or log or (high - low) / step > MOST_STEPS:
        raise CounterdError(f"factor {name}: leave the step out, or make it larger and drop log")
    count = int((high - low) / step + 1e-9) + 1
    return Levels(name, [round(low + step * index, 12) for index in range(count)])


def _from_values(name: str, listed: Any, kind: str | None) -> Factor:
    values = (
        list(listed) if isinstance(listed, Iterable) and not isinstance(listed, str) else [None]
    )
    if not all(isinstance(value, str | Real) for value in values):
        raise CounterdError(f'factor {name}: list numbers or text, as in [1, 2] or ["a", "b"]')
    if kind != "categorical" and all(map(_is_number, values)):
        return Levels(name, values)
    return Categorical(name, values)
