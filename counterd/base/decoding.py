"""From JSON's types back to a declared type: the inverse of `plain`.

Keys that the type does not name are ignored, and absent ones take their defaults. `plain` writes
NaN as null, so a number that may be NaN must be declared `float | None`.
"""

from collections import abc
from collections.abc import Callable
from functools import cache
from pathlib import PurePath
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NotRequired,
    Required,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

T = TypeVar("T")
Decoder = Callable[[Any], Any]

_LARGEST = 1e300  # leaves out infinity, and integers that no float can hold
_COLLECTIONS: dict[object, type] = {
    list: list,
    abc.Sequence: list,
    abc.Collection: list,
    set: set,
    frozenset: frozenset,
    abc.Set: frozenset,
}


class Range(NamedTuple):
    """In `Annotated[float, Range(0, 1)]`: the values that a number can have, ends included."""

    low: float
    high: float = _LARGEST


class Length(NamedTuple):
    """In `Annotated[Sequence[float], Length(64)]`: how many items there are."""

    items: int


class MismatchError(ValueError):
    """Data that is not of the declared type. The message names the place, as in `caches.0.size`."""

    def __init__(self, problem: str, place: tuple[object, ...] = ()) -> None:
        super().__init__(f"{'.'.join(map(str, place))}: {problem}" if place else problem)
        self.problem, self.place = problem, place

    def inside(self, key: object) -> "MismatchError":
        return MismatchError(self.problem, (key, *self.place))


def decode(kind: type[T], data: object) -> T:
    """What `json.loads` gave, as a `kind`. Raises ValueError if it is none."""
    value: T = decoder(kind)(data)  # type: ignore[arg-type]  # a class is hashable
    return value


@cache
def decoder(kind: Any) -> Decoder:
    """The function that decodes one type, which may also be a union or a Literal."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any or kind is object:
        return lambda data: data
    if kind is int or kind is float:
        return _number(kind, Range(-_LARGEST))
    if kind in (str, bool, NoneType):
        return _exactly(kind)
    if origin is Annotated:
        return _annotated(*parts)
    if origin is Literal:
        return _one_of(parts)
    if origin in (Union, UnionType):
        return _first_fitting(parts)
    if origin is tuple:
        return _collection(tuple, parts[0]) if parts[1:] == (...,) else _fixed_tuple(parts)
    if origin in _COLLECTIONS:
        return _collection(_COLLECTIONS[origin], parts[0])
    if origin in (dict, abc.Mapping):
        return _mapping(*parts)
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return lambda data: kind(decoder(str)(data))
    return _record(kind)


def _unexpected(data: object, wanted: str) -> MismatchError:
    return MismatchError(f"{data!r:.40} is not {wanted}")


def _annotated(kind: Any, limit: Range | Length) -> Decoder:
    if isinstance(limit, Range):
        return _number(kind, limit)

    def of_length(data: Any) -> Any:
        items = decoder(kind)(data)
        if len(items) != limit.items:
            raise _unexpected(data, f"a list of {limit.items}")
        return items

    return of_length


def _exactly(kind: type) -> Decoder:
    wanted = {str: "text", bool: "true or false", NoneType: "null"}[kind]

    def exactly(data: Any) -> Any:
        if type(data) is not kind:
            raise _unexpected(data, wanted)
        return data

    return exactly


def _number(kind: type, allowed: Range) -> Decoder:
    kinds, (low, high) = {kind, int}, allowed

    def number(data: Any) -> Any:
        if type(data) not in kinds:
            raise _unexpected(data, "a whole number" if kind is int else "a number")
        if not low <= data <= high:
            raise _unexpected(data, "a possible value")
        return data

    return number


def _one_of(choices: tuple[object, ...]) -> Decoder:
    def one_of(data: Any) -> Any:
        if data not in choices or type(data) is not type(choices[choices.index(data)]):
            raise _unexpected(data, " or ".join(map(repr, choices)))
        return data

    return one_of


def _first_fitting(kinds: tuple[object, ...]) -> Decoder:
    is_optional = NoneType in kinds
    *earlier, last = [decoder(kind) for kind in kinds if kind is not NoneType]

    def first_fitting(data: Any) -> Any:
        if data is None and is_optional:
            return None
        for attempt in earlier:
            try:
                return attempt(data)
            except MismatchError:
                continue
        return last(data)

    return first_fitting


def _decode_at(key: object, decode_item: Decoder, data: object) -> Any:
    try:
        return decode_item(data)
    except MismatchError as error:
        raise error.inside(key) from None


def _collection(build: type, item_kind: Any) -> Decoder:
    item = decoder(item_kind)

    def collection(data: Any) -> Any:
        if type(data) is not list:
            raise _unexpected(data, "a list")
        decoded = []
        try:
            for each in data:
                decoded.append(item(each))
        except MismatchError as error:
            raise error.inside(len(decoded)) from None
        return build(decoded)

    return collection


def _fixed_tuple(kinds: tuple[object, ...]) -> Decoder:
    items = [decoder(kind) for kind in kinds]

    def fixed_tuple(data: Any) -> Any:
        if type(data) is not list or len(data) != len(items):
            raise _unexpected(data, f"a list of {len(items)}")
        return tuple(_decode_at(index, items[index], each) for index, each in enumerate(data))

    return fixed_tuple


def _mapping(key_kind: Any, value_kind: Any) -> Decoder:
    key, value = _whole_key if key_kind is int else decoder(key_kind), decoder(value_kind)

    def mapping(data: Any) -> Any:
        if type(data) is not dict:
            raise _unexpected(data, "an object")
        return {key(name): _decode_at(name, value, each) for name, each in data.items()}

    return mapping


def _whole_key(name: str) -> int:
    """JSON's keys are always text."""
    try:
        return int(name)
    except ValueError:
        raise _unexpected(name, "a whole number") from None


def _record(kind: Any) -> Decoder:
    names, required = _fields_of(kind)

    @cache  # on first use, so that a record may hold records of its own kind
    def fields() -> list[tuple[str, Decoder]]:
        hints = get_type_hints(kind, include_extras=True)
        return [(name, decoder(_without_requirement(hints[name]))) for name in names]

    def record(data: Any) -> Any:
        if type(data) is not dict:
            raise _unexpected(data, "an object")
        if not required <= data.keys():
            raise MismatchError(f"{min(required - data.keys())} is missing")
        decoded = {}
        try:
            for name, field in fields():
                if name in data:
                    decoded[name] = field(data[name])
        except MismatchError as error:
            raise error.inside(name) from None
        return kind(**decoded)

    return record


def _fields_of(kind: Any) -> tuple[list[str], frozenset[str]]:
    """The names of a record's fields, and those of them that have no default."""
    if is_typeddict(kind):
        return list(kind.__annotations__), kind.__required_keys__
    if hasattr(kind, "_field_defaults"):
        return kind._fields, frozenset(kind._fields).difference(kind._field_defaults)
    from dataclasses import MISSING, fields  # slow to import, and loaded already if it is one

    given = [field for field in fields(kind) if field.init]
    required = [f.name for f in given if f.default is MISSING and f.default_factory is MISSING]
    return [field.name for field in given], frozenset(required)


def _without_requirement(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) in (Required, NotRequired) else hint
