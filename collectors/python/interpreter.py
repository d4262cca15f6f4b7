"""The Python frames of a running process's threads."""

from collections.abc import Sequence

from counterd.collectors.python.builds import Build, build_of
from counterd.collectors.python.codes import Code, Codes, PythonFrame, Sighting
from counterd.collectors.python.pointers import LivePointer
from counterd.collectors.python.thread_states import Running, ThreadStates
from counterd.collectors.samples.maps import Mapping

__all__ = ["CUT", "Interpreter", "PythonFrame", "find_interpreter"]

CUT = PythonFrame("", "", 0)  # comes first, where the outer frames are missing

_MOST_FRAMES = 128
_ATTEMPTS = 5
_OWNED_BY_C = 3  # an owner from this on marks an entry from C, which has no code
_RECENT_READS = 64
_INSTRUCTION_BYTES = 2
_SMALLEST_LOOP_BYTES = 4096  # in a tail-calling build it only starts the instructions' functions


class Interpreter:
    def __init__(self, pid: int, build: Build, bias: int) -> None:
        self._pid, self._layout = pid, build.layout
        self._loop = [(part.start + bias, part.stop + bias) for part in build.loop]
        self._takes_hints = len(build.loop[0]) >= _SMALLEST_LOOP_BYTES
        self._threads = ThreadStates(pid, build.layout, build.runtime + bias)
        self._codes = Codes(pid, build.layout)
        self._live_pointer = LivePointer()
        self._reads = 0

    def evaluates(self, address: int) -> bool:
        """Whether the address is in _PyEval_EvalFrameDefault."""
        for start, stop in self._loop:  # noqa: SIM110 (a third of the time of `any`)
            if start <= address < stop:
                return True
        return False

    def frames(
        self, tid: int, hints: Sequence[int] = (), more_hints: Sequence[int] = ()
    ) -> list[PythonFrame] | None:
        """Outermost first. Empty for a thread that runs no Python; None if the read failed.

        The thread runs on between a sample and this read. `hints` are the sample's registers in
        its innermost evaluation loop, and `more_hints` that frame's stack slots: one of them
        points at the instruction that it was executing. Each must keep its position from sample
        to sample, with 0 for a register that is not known.
        """
        for attempts_left in reversed(range(_ATTEMPTS)):
            running = self._threads.running(tid)
            if running is None:
                return None
            if not running:
                return []
            if stack := self._stack(tid, running, is_last_attempt=not attempts_left):
                frames, codes = stack
                if self._takes_hints and frames and (hints or more_hints):
                    return self._as_sampled(tid, frames, codes, [*hints, *more_hints])
                return frames.copy()
        return None

    def _stack(
        self, tid: int, running: Running, *, is_last_attempt: bool
    ) -> tuple[list[PythonFrame], list[Code]] | None:
        """None where the stack changed under the read."""
        addresses, instructions, outermost_at = self._walk(running)
        codes = self._codes.at(addresses[:_MOST_FRAMES]) if addresses else None
        if not codes:
            return None
        index_bytes = self._layout.index_bytes
        frames = [CUT] if len(addresses) > _MOST_FRAMES else []
        outermost = codes[-1]
        if outermost.suspends and not frames:  # it has just yielded, and let go of its caller
            self._threads.brief_frame = outermost_at
            callers = self._recent_callers(tid, outermost)
            if callers is None and not is_last_attempt:
                return None
            frames = callers or [CUT]
        sighting, depths = Sighting(frames, tid, self._reads), list[tuple[Code, int]]()
        for place in reversed(range(len(codes))):
            code, instruction = codes[place], instructions[place]
            offset = instruction * index_bytes if index_bytes else instruction - code.start
            if code.source.is_shim:
                continue
            if not -_INSTRUCTION_BYTES <= offset <= code.end - code.start:
                return None
            if code.source.starts_worker:
                frames.clear()
                depths.clear()
            depths.append((code, len(frames)))
            frames.append(code.frame_at(offset))
        self._reads += 1
        for code, depth in depths:
            code.seen, code.depth = sighting, depth
        return frames, [code for code, _ in depths]

    def _walk(self, running: Running) -> tuple[list[int], list[int], int]:
        """Each frame's code object and instruction, innermost first, and the last one's address."""
        (frame, memory), fields = running, self._layout.frame
        size, unpack, in_order = fields.size, fields.struct.unpack, fields.in_order
        codes, instructions, seen, last = list[int](), list[int](), {0}, 0
        while frame not in seen and len(codes) <= _MOST_FRAMES and len(seen) < 4 * _MOST_FRAMES:
            seen.add(frame)
            if len(data := memory.read(frame, size)) < size:
                return [], [], 0
            values = in_order(unpack(data))
            if len(values) == 3 or values[3] < _OWNED_BY_C:
                # 3.14 tags the pointer, and clears it when the frame returns.
                codes.append(values[1] & ~1 or self._code_around(values[2]))
                instructions.append(values[2])
                last = frame
            frame = values[0]
        is_circle = frame and len(codes) <= _MOST_FRAMES
        return ([], [], 0) if is_circle else (codes, instructions, last)

    def _code_around(self, instruction: int) -> int:
        return next((code.address for code in self._codes.around([instruction]).values()), 0)

    def _as_sampled(
        self, tid: int, frames: list[PythonFrame], codes: list[Code], hints: Sequence[int]
    ) -> list[PythonFrame]:
        """The stack that ends where the sample's own pointer leads, or else the one read."""
        pointed = self._codes.around(hints)
        # The loop's pointer has already moved past the instruction that it executes.
        candidates = {
            position: code.source.frame_at(hints[position] - _INSTRUCTION_BYTES - code.start)
            for position, code in pointed.items()
        }
        position = self._live_pointer.choose(candidates, frames[-1])
        if position is not None:
            code = pointed[position]
            callers = self._recent_callers(tid, code)
            if callers is None:
                callers = _up_to_last_caller(frames, code)
            if callers is not None and (code in codes or self._codes.at([code.address]) == [code]):
                return [*callers, candidates[position]]
        return frames.copy()

    def _recent_callers(self, tid: int, code: Code) -> list[PythonFrame] | None:
        """Those of the last read that met the code, be it this one."""
        seen = code.seen
        if seen and seen.tid == tid and self._reads - seen.number <= _RECENT_READS:
            return seen.frames[: code.depth]
        return None


def _up_to_last_caller(frames: list[PythonFrame], code: Code) -> list[PythonFrame] | None:
    """For code that has returned: the frames up to the function that called it last time."""
    if code.seen and code.depth:
        caller = code.seen.frames[code.depth - 1][:2]
        for depth in reversed(range(len(frames))):
            if frames[depth][:2] == caller:
                return frames[: depth + 1]
    return None


def find_interpreter(pid: int, code: Sequence[Mapping]) -> Interpreter | None:
    """The CPython among a process's executable mappings, if it is one that we can read."""
    named = [mapping for mapping in code if "python" in mapping.path]
    if not named:
        return None
    names = [mapping.path.rpartition("/")[2] for mapping in named]
    candidates = [
        mapping
        for mapping, name in zip(named, names, strict=True)
        if "python" in name and ".cpython-" not in name
    ]
    # An extension module alone shows that the program, mapped first, has Python linked into it.
    for mapping in [*candidates, code[0]]:
        build = build_of(pid, mapping) if mapping.is_file else None
        if build and (bias := build.load_bias(mapping)) is not None:
            return Interpreter(pid, build, bias)
    return None
