"""The function of a Python library that one of the user's lines spends its time in."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from counterd.classifiers.findings.profile import is_most
from counterd.verdict.call_tree import Frame
from counterd.verdict.places import Place, Places

_PACKAGE = re.compile(r".*/(?:\w+-packages|python3[\d.]*t?)/(\w+)[\w/]*\.py")
_PRIVATE = re.compile(r"<|(^|\.)_(?!_\w+__$)")  # also the wrappers that decorators make


def library_call(place: Place, places: Places) -> str | None:
    """As `package: function`, if it takes most of the line's time."""
    seconds = defaultdict[str, float](float)
    for (stack, frame, *_), portion in places.portions.items():
        is_here = frame.is_own and (frame.file, frame.line) == (place.frame.file, place.frame.line)
        if is_here and (name := _entry(places.tree.frames(stack))):
            seconds[name] += portion.seconds
    return next((name for name, each_s in seconds.items() if is_most(each_s, place.seconds)), None)


def _entry(frames: Sequence[Frame]) -> str | None:
    """The outermost public function below the user's code."""
    below = list(takewhile(lambda frame: not frame.is_own, reversed(frames)))
    for frame in reversed(below):
        if "importlib" in (frame.file or ""):
            return None
        package = not frame.library and _PACKAGE.fullmatch(frame.file or "")
        if package and not _PRIVATE.search(frame.function) and "__call__" not in frame.function:
            return f"{package[1]}: {frame.function}"
    return None
