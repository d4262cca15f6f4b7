"""An exploration as a TOML file or as command-line options describe it."""

import re
import shlex
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from counterd.base.errors import CounterdError
from counterd.inputs.tables.files import read_text
from counterd.studies.explore.samplers.catalogue import SAMPLERS
from counterd.studies.factors import as_text

_TEXT, _NUMBER = ((str,), "text in quotes"), ((int, float), "a number")
_WHOLE, _FLAG = ((int,), "a whole number"), ((bool,), "true or false")
_TABLE, _WORDS = ((dict,), "a table"), ((list, str), "a list of text")
_KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    "command": _WORDS,
    "env": _TABLE,
    "response": _TEXT,
    "pattern": _TEXT,
    "factors": _TABLE,
    "constraints": _WORDS,
    "budget": _WHOLE,
    "repeats": _WHOLE,
    "seed": _WHOLE,
    "sampler": _TEXT,
    "minimize": _FLAG,
    "maximize": _FLAG,
    "timeout": _NUMBER,
    "record": _FLAG,
}
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def read_definition(path: Path) -> dict[str, Any]:
    """The file's settings, checked for their names and types."""
    try:
        written = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; a table goes after --replay" * (".csv" in path.suffixes)
        raise CounterdError(f"{path} is not TOML: {error}{hint}") from error
    settings = {key.lower(): value for key, value in written.items()}
    for key, value in settings.items():
        if key not in _KEYS:
            raise CounterdError(f"{path}: {key} is unknown; use {', '.join(_KEYS)}")
        if type(value) not in _KEYS[key][0]:
            raise CounterdError(f"{path}: {key} must be {_KEYS[key][1]}")
    # In TOML a line below a heading belongs to it, so such a setting would become a factor.
    for table in ("factors", "env"):
        if stray := [key for key, own in settings.get(table, {}).items() if _is_setting(key, own)]:
            raise CounterdError(f"{path}: move {min(stray)} to the top, above every [heading]")
    if isinstance(settings.get("constraints"), str):
        settings["constraints"] = [settings["constraints"]]
    if isinstance(settings.get("command"), str):
        try:
            settings["command"] = shlex.split(settings["command"])
        except ValueError as error:
            raise CounterdError(f"{path}: command: {error}; close its quotes") from error
    for key in {"command", "constraints"} & settings.keys():
        settings[key] = [as_text(word) for word in settings[key]]
    settings["env"] = {name: as_text(value) for name, value in settings.get("env", {}).items()}
    return settings


def _is_setting(key: str, value: object) -> bool:
    """`seed = 1` is a setting, where `seed = "1..9"` is a factor."""
    if key == "sampler":
        return isinstance(value, str) and value in SAMPLERS
    if key == "pattern":
        return isinstance(value, str) and "(" in value
    return key in _KEYS and key != "env" and type(value) in _KEYS[key][0]


def assignments(option: str, texts: Iterable[str]) -> dict[str, str]:
    """The values of a repeated `--option NAME=VALUE`."""
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name := name.strip()) or not equals:
            raise CounterdError(f"{option} {text}: write it as NAME=VALUE")
        if name in found:
            raise CounterdError(f"{option} {name} is given twice; keep one")
        found[name] = value
    return found


def seconds(option: str, text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([a-z]*)", text.strip().lower())
    if not found or found[2] not in _SECONDS or not float(found[1]):
        raise CounterdError(f"{option} {text}: write a time such as 90, 30s, 10m or 2h")
    return float(found[1]) * _SECONDS[found[2]]


def share(option: str, text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(%?)", text.strip())
    if not found or not 0 < (value := float(found[1]) / (100 if found[2] else 1)) < 1:
        raise CounterdError(f"{option} {text}: write a share under 100%, such as 5% or 0.05")
    return value
