"""A site's rules for writing to its users: the `[[rules]]` of the settings."""

from typing import Literal, NamedTuple, get_args

from counterd.base.errors import CounterdError

Resource = Literal["cpus", "memory", "gpus"]


class Rule(NamedTuple):
    """`systemd/counterd.toml` explains each key."""

    name: str
    resource: Resource
    below: float
    least_hours: float = 0.0
    text: str = ""
    pause_days: float = 7.0
    partitions: tuple[str, ...] = ()


_MOST_HOURS, _MOST_DAYS = 1e12, 3650
_WANTED = {
    "name": "a quoted text",
    "resource": f"one of {', '.join(get_args(Resource))}",
    "below": "a share from 0 to 1",
    "least_hours": "a number from 0 on",
    "text": "a quoted text",
    "pause_days": f"a number from 0 to {_MOST_DAYS}",
    "partitions": "a list of quoted texts",
}


def checked_rules(tables: object, place: str) -> tuple[Rule, ...]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise CounterdError(f"{place} must be tables, each under a line [[rules]]")
    rules = []
    for number, table in enumerate(tables, 1):
        for key in ("resource", "below", *table):
            if key not in _WANTED:
                raise CounterdError(
                    f"{place}: rule {number} has no key `{key}`; the keys are {', '.join(_WANTED)}"
                )
            if not _is_valid(key, table.get(key)):
                raise CounterdError(f"{place}: `{key}` of rule {number} must be {_WANTED[key]}")
        partitions = tuple(table.get("partitions", ()))
        rules.append(Rule(**{"name": table["resource"], **table, "partitions": partitions}))
    if len({rule.name for rule in rules}) < len(rules):
        raise CounterdError(f"{place}: two rules have one `name`; give each its own")
    return tuple(rules)


def _is_valid(key: str, value: object) -> bool:
    if key == "resource":
        return value in get_args(Resource)
    if key == "partitions":
        return isinstance(value, list) and all(isinstance(item, str) for item in value)
    if most := {"below": 1, "least_hours": _MOST_HOURS, "pause_days": _MOST_DAYS}.get(key):
        return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= most
    return isinstance(value, str)
