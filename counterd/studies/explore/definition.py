"""An exploration as a TOML file or as command-line options describe it."""

import shlex
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from counterd.base.errors import CounterdError
from counterd.inputs.tables.files import read_text
from counterd.studies.explore.loop import digest
from counterd.studies.explore.samplers.catalogue import SAMPLERS
from counterd.studies.explore.sources import Command
from counterd.studies.explore.space import Space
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


@dataclass(frozen=True)
class Definition:
    """The keys of a space file. None: not given."""

    command: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    response: str | None = None
    pattern: str | None = None
    factors: Mapping[str, object] = field(default_factory=dict)
    constraints: Sequence[str] = ()
    budget: int | None = None
    repeats: int | None = None
    seed: int | None = None
    sampler: str | None = None
    minimize: bool = False
    maximize: bool = False
    timeout: float | None = None
    record: bool = True

    def overridden_by(self, options: "Definition") -> "Definition":
        """Factors, variables and constraints add up. The goal and the response go as wholes."""
        goal = options if options.minimize or options.maximize else self
        measure = options if options.response or options.pattern else self
        return Definition(
            command=options.command or self.command,
            env={**self.env, **options.env},
            response=measure.response,
            pattern=measure.pattern,
            factors={**self.factors, **options.factors},
            constraints=[*self.constraints, *options.constraints],
            budget=self.budget if options.budget is None else options.budget,
            repeats=self.repeats if options.repeats is None else options.repeats,
            seed=self.seed if options.seed is None else options.seed,
            sampler=options.sampler or self.sampler,
            minimize=goal.minimize,
            maximize=goal.maximize,
            timeout=options.timeout or self.timeout,
            record=self.record and options.record,
        )

    def plan(self) -> dict[str, Any]:
        """The given keywords of `explore_space` that decide which configurations are run."""
        goal = "minimize" if self.minimize else "maximize" if self.maximize else "model"
        plan = {"sampler": self.sampler, "seed": self.seed, "repeats": self.repeats, "goal": goal}
        return {name: value for name, value in plan.items() if value is not None}


def read_definition(path: Path) -> Definition:
    """The file's settings, checked for their names and types."""
    try:
        written = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; a table goes after --replay" if ".csv" in path.suffixes else ""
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
    return Definition(**settings)


def _is_setting(key: str, value: object) -> bool:
    """`seed = 1` is a setting, where `seed = "1..9"` is a factor."""
    if key == "sampler":
        return isinstance(value, str) and value in SAMPLERS
    if key == "pattern":
        return isinstance(value, str) and "(" in value
    return key in _KEYS and key != "env" and type(value) in _KEYS[key][0]


def space_and_command(wanted: Definition) -> tuple[Space, Command]:
    command = Command(
        wanted.command,
        wanted.env,
        wanted.response or "time",
        wanted.pattern,
        wanted.timeout,
        wanted.record,
    )
    return Space(wanted.factors, wanted.constraints), command


def default_file(wanted: Definition, space: Space, command: Command) -> Path:
    """Named after the exploration, so that the same one resumes and another one does not."""
    described = [command.identity, repr(space.factors), repr(space.constraints), wanted.plan()]
    return Path(f"explore-{digest(described)[:6]}.db")
