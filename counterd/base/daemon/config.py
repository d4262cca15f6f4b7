"""The service's settings: one TOML file, in which every key is optional and none is unknown."""

import pwd
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from counterd.base.daemon.client import DEFAULT_SOCKET
from counterd.base.errors import CounterdError

if TYPE_CHECKING:
    from counterd.base.daemon.rules import Rule

DEFAULT_CONFIG = Path("/etc/counterd/counterd.toml")


class Config(NamedTuple):
    """`systemd/counterd.toml` explains each key. A key of a table is here as `table_key`."""

    interval: float = 10.0
    schedulers: tuple[str, ...] = ("slurm", "pbs", "lsf")
    cgroups: tuple[str, ...] = ()
    events: str = ""
    free_counters: int = 0
    gpu: bool = True
    gpu_pm_sampling: bool = False
    state_dir: Path = Path("/var/lib/counterd")
    publish_dir: Path | None = None
    socket: Path = Path(DEFAULT_SOCKET)
    longest_pause_minutes: float = 240.0
    ask_slurm: bool = True
    running_minutes: float = 1.0
    staff_group: str = ""
    summary_user: str = ""
    retention_days: float = 30.0
    retention_megabytes: float = 1024.0
    sampling_mode: str = "auto"
    sampling_per_second: float = 6.0
    sampling_cpus: int = 4
    prometheus_enabled: bool = False
    prometheus_address: str = "127.0.0.1"
    prometheus_port: int = 9956
    prometheus_per_job: bool = False
    mail_program: Path = Path("/usr/bin/mail")
    mail_domain: str = ""
    mail_subject: str = "Your jobs could ask for less"
    rules: tuple["Rule", ...] = ()


_TABLES = ("retention", "sampling", "prometheus", "mail")
_RANGES = {
    "interval": (0.05, 3600),
    "free_counters": (0, 32),
    "longest_pause_minutes": (0.001, 7 * 24 * 60),
    "running_minutes": (0, 7 * 24 * 60),
    "retention_days": (0.00001, 36500),
    "retention_megabytes": (0.01, 10**9),
    "sampling_per_second": (0.01, 10_000),
    "sampling_cpus": (1, 64),
    "prometheus_port": (1, 65535),
}
_CHOICES = {"schedulers": Config().schedulers, "sampling_mode": ("auto", "on", "off")}


def _spelling(field: str) -> str:
    return field.replace("_", ".", 1) if field.startswith(_TABLES) else field


KEYS = {_spelling(field): field for field in Config._fields}


def load_config(path: Path | None = None, **options: Any) -> Config:
    """Read `path`, or the default file if there is one. Command-line `options` come on top."""
    if path is None and DEFAULT_CONFIG.exists():
        path = DEFAULT_CONFIG
    settings = {}
    for key, value in _read(path).items() if path else ():
        if key not in KEYS:
            raise CounterdError(f"{path}: there is no key `{key}`; {_suggestion(key)}")
        settings[KEYS[key]] = _checked(KEYS[key], value, f"{path}: `{key}`")
    for field, value in options.items():
        if value not in (None, ()):
            value = str(value.absolute()) if isinstance(value, Path) else value
            settings[field] = _checked(field, value, f"--{field.replace('_', '-')}")
    return Config(**settings)


def load_for_user(path: Path | None, state_dir: Path | None, warn: Callable[[str], None]) -> Config:
    """An admin's slip must not break users' commands, so they take the lines that are valid."""
    try:
        return load_config(path, state_dir=state_dir)
    except CounterdError as error:
        if path and not path.is_file():
            raise
        warn(f"{error} (the other settings are used)")
    settings = {}
    with suppress(OSError):
        text = (path or DEFAULT_CONFIG).read_text(encoding="utf-8-sig", errors="replace")
        for line in text.partition("\n[")[0].splitlines():  # users need nothing of the tables
            with suppress(ValueError, KeyError, CounterdError):
                for key, value in tomllib.loads(line).items():
                    settings[KEYS[key]] = _checked(KEYS[key], value, key)
    if state_dir:
        settings["state_dir"] = state_dir.absolute()
    return Config(**settings)


def socket_of(config: Config) -> str:
    """For clients. A daemon with a state folder of its own leaves the way to its socket there."""
    is_elsewhere = config.state_dir != Config().state_dir and config.socket == Config().socket
    return str(config.state_dir / "socket" if is_elsewhere else config.socket)


def _read(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CounterdError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise CounterdError(f"{path} is not valid TOML: {error}") from error
    flat = {}
    for key, value in document.items():
        if isinstance(value, Mapping) and (value or key in _TABLES):
            flat.update({f"{key}.{inner}": item for inner, item in value.items()})
        else:
            flat[key] = value
    return flat


def _suggestion(key: str) -> str:
    from difflib import get_close_matches

    table, _, last = key.rpartition(".")
    if table and last in KEYS:
        return f"move `{last}` above the first [table]"
    if close := get_close_matches(key.lower(), KEYS, n=1):
        return f"did you mean `{close[0]}`?"
    return f"the keys are {', '.join(KEYS)}"


def _checked(field: str, value: Any, place: str) -> Any:
    if field == "rules":
        from counterd.base.daemon.rules import checked_rules  # most nodes have none

        return checked_rules(value, place)
    default = Config._field_defaults[field]

    def require(holds: bool, wanted: str) -> None:
        if not holds:
            raise CounterdError(f"{place} must be {wanted}, not {value!r}")

    if isinstance(default, bool):
        require(isinstance(value, bool), "true or false")
    elif field in _RANGES:
        low, high = _RANGES[field]
        kind = "whole number" if isinstance(default, int) else "number"
        fits = type(value) in (int, type(default)) and low <= value <= high
        require(fits, f"a {kind} from {low:g} to {high:g}")
    elif isinstance(default, tuple):
        items = value if isinstance(value, list | tuple) else [value]
        require(all(map(_is_text, items)) and all(items), "a list of quoted texts")
        value = tuple(items)
    else:
        require(_is_text(value), "a quoted text")
        if not isinstance(default, str):
            require(value.startswith("/"), "an absolute path")
            value = Path(value)
    if allowed := _CHOICES.get(field):
        given = value if isinstance(value, tuple) else [value]
        require(set(given) <= set(allowed), f"among {', '.join(allowed)}")
    return value


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.isprintable()


def service_uid() -> int | None:
    """Of the user that `setup` makes."""
    with suppress(KeyError):
        return pwd.getpwnam("counterd").pw_uid
    return None
