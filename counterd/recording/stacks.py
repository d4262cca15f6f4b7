"""Stacks as rows: each frame and each chain of calls is stored once, and then known by a number."""

from collections import defaultdict
from collections.abc import Callable
from random import random
from typing import NamedTuple

from counterd.collectors.python.interpreter import PythonFrame
from counterd.collectors.samples.modules import Module
from counterd.collectors.stacks.ownership import is_own_source
from counterd.collectors.stacks.reader import Frame, Stack
from counterd.store.stacks import (
    UNKNOWN_FRAMES,
    FrameLineRow,
    FrameRow,
    ModuleRow,
    StackRow,
    SymbolRow,
)
from counterd.store.writer import JobWriter, storable

_MOST_REMEMBERED = 30_000
_USUAL_MOST_STACKS = 60_000


class StackLog:
    def __init__(self, next_number: Callable[[], int]) -> None:
        self._next_number = next_number
        self._modules: dict[Module, int] = {}
        self._symbols: dict[tuple[str, str | None], int] = {}
        self._frames: dict[Frame | str, int] = {None: UNKNOWN_FRAMES}
        self._stacks: dict[int, int] = {}
        self._stored_stacks = 0
        self._rows = defaultdict[str, list[NamedTuple]](list)

    def has_room(self) -> bool:
        """Recursive programs never repeat a stack. As the tree grows, ever fewer are kept."""
        return random() * self._stored_stacks**2 < _USUAL_MOST_STACKS**2

    def number(self, stack: Stack) -> int:
        frames, stacks, caller = self._frames, self._stacks, 0
        for each in (stack.program, *stack.frames):
            if (frame := frames.get(each)) is None:
                frame = frames[each] = self._new_frame(each)
            if (number := stacks.get(key := caller << 32 | frame)) is None:
                number = stacks[key] = self._next_number()
                self._rows["stacks"].append(StackRow(number, caller, frame))
                self._stored_stacks += 1
            caller = number
        return caller

    def write(self, writer: JobWriter) -> None:
        while self._rows:
            writer.append(*self._rows.popitem())
        if len(self._stacks) > _MOST_REMEMBERED:
            self._stacks.clear()
        if len(self._frames) > _MOST_REMEMBERED:
            self._frames, self._modules, self._symbols = {None: UNKNOWN_FRAMES}, {}, {}

    def _new_frame(self, frame: Frame | str) -> int:
        assert frame is not None
        number = self._next_number()
        if isinstance(frame, str | PythonFrame):
            file, function, line = (None, frame, None) if isinstance(frame, str) else frame
            row = FrameLineRow(number, 0, self._symbol(function, file), line or None)
            self._rows["frame_lines"].append(row)
        else:
            self._rows["frames"].append(FrameRow(number, self._module(frame[0]), frame[1]))
        return number

    def _symbol(self, function: str, file: str | None) -> int:
        if (function, file) not in self._symbols:
            number = self._symbols[function, file] = self._next_number()
            is_own = file is not None and is_own_source(file)
            row = SymbolRow(number, storable(function), file and storable(file), is_own)
            self._rows["symbols"].append(row)
        return self._symbols[function, file]

    def _module(self, module: Module) -> int:
        if module not in self._modules:
            number = self._modules[module] = self._next_number()
            row = ModuleRow(number, storable(module.path), module.build, module.pid)
            self._rows["modules"].append(row)
        return self._modules[module]
