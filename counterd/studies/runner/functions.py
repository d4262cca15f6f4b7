"""Which build of a Python function a run measured."""

import dis
import functools
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType

from counterd.store.experiments import FileStamp
from counterd.studies.runner.builds import stamp_of

_CONSTANTS = (int, float, complex, str, bytes, type(None))


def function_stamp(function: object) -> FileStamp:
    """Of its code and constants, and of the user's functions and modules that it refers to."""
    parts = "\n".join(_parts(function, _module_of(function), set()))
    return FileStamp(hashlib.sha256(parts.encode(errors="replace")).hexdigest()[:16], 0.0)


def _module_of(value: object) -> object:
    inner = value.func if isinstance(value, functools.partial) else value
    return getattr(inner, "__module__", None)


def _parts(value: object, home: object, seen: set[object]) -> Iterator[str]:
    """Lists, arrays and the state of objects are left out: the runs themselves may change them."""
    inner: list[object] = []
    if isinstance(value, _CONSTANTS):
        yield repr(value)
    elif isinstance(value, tuple):
        inner = list(value)
    elif isinstance(value, frozenset):
        yield from sorted(repr(one) for one in value if isinstance(one, _CONSTANTS))
    elif isinstance(value, CodeType):
        yield from (value.co_code.hex(), *value.co_names)
        inner = list(value.co_consts)
    elif isinstance(value, functools.partial):
        inner = [value.func, value.args, *value.keywords.items()]
    elif isinstance(value, MethodType):
        inner = [type(value.__self__), value.__func__]
    elif inspect.ismodule(value) or (callable(value) and _module_of(value) != home):
        yield from _source_of(value)
    elif callable(value) and id(value) not in seen:
        seen.add(id(value))
        inner = _referred_to(inspect.unwrap(value))
    for each in inner:
        yield from _parts(each, home, seen)


def _referred_to(value: object) -> list[object]:
    if not isinstance(value, FunctionType):
        kind = value if isinstance(value, type) else type(value)
        return list(filter(inspect.isfunction, vars(kind).values()))
    steps = list(_instructions(value.__code__))
    known = dict(value.__globals__)
    for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            known[name] = cell.cell_contents
    read, assigned = (
        {step.argval for step in steps if step.opname in (f"{verb}_GLOBAL", f"{verb}_DEREF")}
        for verb in ("LOAD", "STORE")
    )
    defaults = [value.__defaults__, *(value.__kwdefaults__ or {}).values()]
    return [value.__code__, *defaults, *map(known.get, sorted(read - assigned))]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)


def _source_of(value: object) -> Iterator[str]:
    """Its whole package, unless that is part of Python or installed."""
    name = getattr(inspect.getmodule(value), "__name__", "").partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None)
    if file and "-packages/" not in file and not file.startswith(sysconfig.get_path("stdlib")):
        yield stamp.digest if (stamp := stamp_of(file)) else ""
