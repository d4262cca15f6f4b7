"""Which CPython a mapped file is, and where its runtime and its evaluation loop are."""

import re
import struct
from collections import Counter
from functools import partial
from typing import NamedTuple

from counterd.collectors.python.exports import Exports
from counterd.collectors.python.layouts import BY_MINOR_VERSION, Layout
from counterd.collectors.samples.code import CodeReader
from counterd.collectors.samples.maps import Mapping

# The start of _Py_DebugOffsets: whether it is free-threaded, and the first three of a Layout.
_PUBLISHED = struct.Struct("<16xQ16xQ16xQQ")
_PUBLISHES_SINCE = 13
_IDENTIFYING_BYTES = 1024  # the ELF header, the segments and the build id
_MOST_BUILDS = 64
_X86_CONDITIONAL_JUMP = rb"(?s)\x0f[\x80-\x8f](...[\x00\xff])"
_FEWEST_JUMPS_TO_A_PART = 8


class Build(NamedTuple):
    """Addresses are those that the file was linked for."""

    layout: Layout
    runtime: int
    loop: tuple[range, ...]  # _PyEval_EvalFrameDefault, then the parts split off from it
    loaded: list[tuple[int, int, int]]  # each segment's offset, address and size

    def load_bias(self, mapping: Mapping) -> int | None:
        """What to add to an address, if this is the mapping that holds the loop."""
        for offset, address, size in self.loaded:
            if address <= self.loop[0].start < address + size:
                bias = mapping.start - mapping.offset + offset - address
                if mapping.start <= self.loop[0].start + bias < mapping.end:
                    return bias
        return None


_builds: dict[tuple[str, bytes], Build | None] = {}


def build_of(pid: int, mapping: Mapping) -> Build | None:
    """None for any other file, and for a version or kind of CPython that we cannot read."""
    read = partial(CodeReader().read, pid, mapping)
    key = mapping.path, read(0, _IDENTIFYING_BYTES)
    if key not in _builds:
        if len(_builds) >= _MOST_BUILDS:
            _builds.clear()
        try:
            _builds[key] = _examine(Exports(read))
        except struct.error:
            return None
    return _builds[key]


def _examine(exports: Exports) -> Build | None:
    runtime, loop = exports.find("_PyRuntime"), exports.find("_PyEval_EvalFrameDefault")
    minor = _minor_version(exports)
    if not runtime or not loop or minor not in BY_MINOR_VERSION:
        return None
    layout = BY_MINOR_VERSION[minor]
    if minor >= _PUBLISHES_SINCE:
        published = exports.contents(runtime[: _PUBLISHED.size])
        is_free_threaded, first, following, thread = _PUBLISHED.unpack(published)
        if is_free_threaded:
            return None
        layout = layout._replace(
            first_interpreter=first, next_interpreter=following, first_thread=thread
        )
    return Build(layout, runtime.start, (loop, *_cold_parts(exports, loop)), exports.loaded)


def _minor_version(exports: Exports) -> int:
    """Of Python 3; else 0."""
    if version := exports.find("Py_Version"):  # since 3.11
        minor, major = struct.unpack_from("<2xBB", exports.contents(version))
        return minor if major == 3 else 0
    if exports.find("Py_NewRef"):  # since 3.10
        return 10
    return 9 if exports.find("PyFrame_GetBack") else 0


def _cold_parts(exports: Exports, function: range) -> list[range]:
    """On x86 a compiler moves rare paths to NAME.cold, whose symbol a stripped file lacks."""
    jumps = re.finditer(_X86_CONDITIONAL_JUMP, exports.contents(function))
    targets = {
        function.start + jump.end() + int.from_bytes(jump[1], "little", signed=True)
        for jump in jumps
    }
    parts = Counter(exports.functions_at([at for at in targets if at not in function]))
    return [part for part, count in parts.items() if count >= _FEWEST_JUMPS_TO_A_PART]
