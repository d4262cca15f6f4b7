"""A job's stored stacks, with what each says as a whole."""

from collections import defaultdict
from typing import NamedTuple

from counterd.classifiers.core.runtimes import is_mpi_library, mpi_call, serves_any_code
from counterd.store.format import damaged
from counterd.store.reader import Job
from counterd.store.stacks import (
    UNKNOWN_FRAMES,
    FrameLineRow,
    FrameRow,
    ModuleRow,
    SymbolRow,
)


class Frame(NamedTuple):
    function: str
    library: str | None  # None for Python's frames, and for the program's name that heads a stack
    file: str | None = None
    line: int | None = None
    is_own: bool = False


_EXECUTED = "<string>"
CUT, KERNEL = Frame("[stack cut]", None), Frame("[kernel]", None)


class Chain(NamedTuple):
    """What matters of a whole stack."""

    program: str
    own: Frame | None  # the innermost of the user's frames
    library: str | None  # the innermost that is not the C library or its like
    mpi_call: str | None
    is_cut: bool


class _Stored(NamedTuple):
    """One stored frame."""

    inlined: tuple[Frame, ...]
    own: Frame | None
    library: str | None
    mpi_call: str | None


class CallTree:
    def __init__(self, job: Job) -> None:
        self._frames = _stored_frames(job)
        self._links: dict[int, tuple[int, int]] = {}
        self._runs_a_string = False
        self.chains: dict[int, Chain] = {}
        # The stack up to its last Python frame, or else just the program's name.
        self.python_parts: dict[int, int] = {}
        try:
            for stack, caller, frame in job.table("stacks"):
                self._add(stack, caller, frame)
        except KeyError as error:
            raise damaged(job.path, ValueError(f"a stack refers to {error}")) from error

    @property
    def has_python(self) -> bool:
        firsts = (each.inlined[0] for each in self._frames.values())
        return any(frame.file and frame.library is None for frame in firsts)

    def frames(self, stack: int) -> tuple[Frame, ...]:
        """Outermost first."""
        found: list[Frame] = []
        while stack:
            stack, frame = self._links[stack]
            found += reversed(self._frames[frame].inlined)
        return tuple(reversed(found))

    def leaf(self, stack: int) -> Frame:
        return self._frames[self._links[stack][1]].inlined[0]

    def _was_generated(self, frame: Frame, caller: int) -> bool:
        """Libraries write code and run it too, as `namedtuple` does, under the name of `-c`'s."""
        if not self.leaf(self.python_parts[caller]).file:
            self._runs_a_string = True
            return False
        return not self._runs_a_string or frame.function == "<module>"

    def _add(self, stack: int, caller: int, frame: int) -> None:
        inlined, own, library, call = self._frames[frame]
        self._links[stack] = caller, frame
        if not caller:
            self.chains[stack] = Chain(inlined[0].function, None, None, None, is_cut=False)
            self.python_parts[stack] = stack
            return
        chain = self.chains[caller]
        if own and own.file == _EXECUTED and self._was_generated(own, caller):
            own = None
        is_news = (library and library != chain.library) or (call and not chain.mpi_call)
        if own or is_news or frame == UNKNOWN_FRAMES:
            chain = Chain(
                chain.program,
                own or chain.own,
                library or chain.library,
                chain.mpi_call or call,
                chain.is_cut or frame == UNKNOWN_FRAMES,
            )
        self.chains[stack] = chain
        is_python = inlined[0].library is None and frame != UNKNOWN_FRAMES
        self.python_parts[stack] = stack if is_python else self.python_parts[caller]


def _stored_frames(job: Job) -> dict[int, _Stored]:
    modules = {row.module: row.path for row in job.rows("modules", ModuleRow)}
    libraries = {
        row.frame: modules[row.module].rpartition("/")[2] for row in job.rows("frames", FrameRow)
    }
    symbols = {row.symbol: row for row in job.rows("symbols", SymbolRow)}
    named = defaultdict[int, list[Frame]](list, {UNKNOWN_FRAMES: [CUT]})
    for frame, _, number, line in job.rows("frame_lines", FrameLineRow):
        _, name, file, is_own = symbols[number]
        named[frame].append(Frame(name, libraries.get(frame), file, line, bool(is_own)))
    for frame in libraries.keys() - named.keys():
        named[frame].append(Frame(f"[{libraries[frame].strip('[]')}]", libraries[frame]))
    return {number: _summary(frames) for number, frames in named.items()}


def _summary(frames: list[Frame]) -> _Stored:
    library, function = frames[0].library, frames[0].function
    may_be_mpi = library and (is_mpi_library(library) or function.startswith(("MPI_", "PMPI_")))
    return _Stored(
        tuple(frames),
        next((frame for frame in reversed(frames) if frame.is_own), None),
        None if library is None or serves_any_code(library) else library,
        mpi_call(function) if may_be_mpi else None,
    )
