"""Functions' names as their authors wrote them."""

import re
from contextlib import suppress
from functools import lru_cache

_CLONE = re.compile(
    r"(\.(constprop|isra|part|cold|lto_priv|llvm|_omp_fn|omp_outlined|localalias)?\.?\d*)+$"
)
_GNU_FORTRAN, _INTEL_FORTRAN = re.compile(r"__([a-z]\w*)_MOD_(\w+)"), re.compile(r"(\w+)_mp_(\w+)_")
_NOISE = re.compile(r"\[abi:[^]]*]|\(anonymous namespace\)::|::h[0-9a-f]{16}$|^__main__::")
_RUST_ESCAPE = re.compile(r"(?:(?:^|(?<=::))_)?\$(\w\w\w?|C)\$")
_RUST_SIGNS = dict(zip(["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"], "@*&<>(),", strict=True))
_OPERATOR = re.compile(r"\boperator(\(\)|<=>|<<|>>|->|[<> ])")  # whose signs are no brackets
_VERSION = re.compile(r"@@?[A-Z][\w.]*$")
_QUALIFIERS = re.compile(r"( const| volatile| &&?)+$")


def demangle(name: str) -> str:
    """A C++ or Rust name, with its parameters."""
    with suppress(ValueError):
        if name.startswith(("_Z", "_R")):
            import pycxxfilt  # recording itself needs only the standard library

            return pycxxfilt.demangle(name) or name
    return name


@lru_cache(maxsize=4096)
def readable(symbol: str) -> str:
    """With its scopes and template arguments, but no parameters, result or compiler's suffix."""
    name = _CLONE.sub("", _VERSION.sub("", symbol)) or symbol
    if found := _GNU_FORTRAN.fullmatch(name) or _INTEL_FORTRAN.fullmatch(name):
        return "::".join(found.groups())
    if (text := demangle(name)) == name:
        return "MAIN" if name == "MAIN__" else name
    text = _QUALIFIERS.sub("", _NOISE.sub("", text))
    if "$" in text:  # Rust's older scheme
        return _RUST_ESCAPE.sub(_rust_sign, text).replace("..", "::")
    return _without_signature(text) if text.endswith(")") else text


def _rust_sign(match: re.Match[str]) -> str:
    with suppress(ValueError):
        return _RUST_SIGNS.get(match[1]) or chr(int(match[1][1:], 16))
    return match[0]


def _without_signature(text: str) -> str:
    """From the end: the last brackets hold the parameters, and a bare space ends the result."""
    masked = _OPERATOR.sub(lambda match: "_" * len(match[0]), text)
    depth, end = 0, None
    for at in reversed(range(len(text))):
        depth += (masked[at] in ")>") - (masked[at] in "(<")
        if not depth and end is None:
            end = at
        elif not depth and masked[at] == " " and not masked.startswith(" const::", at):
            return text[at + 1 : end]
    return text[:end]
