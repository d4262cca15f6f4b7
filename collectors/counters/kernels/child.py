"""The process that runs kernels. A line of JSON loads one, and an empty line runs it."""

import ctypes
import json
import mmap
import resource
import sys
import time
from contextlib import suppress

_Function = ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * 4)


def _address(mapping: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(mapping))


class Loaded:
    """A kernel with as many turns as take `seconds`."""

    def __init__(
        self, code: str, buffer: int, huge_pages: bool, warm_turns: int, seconds: float
    ) -> None:
        text = bytes.fromhex(code)
        self._code = mmap.mmap(-1, len(text), mmap.MAP_PRIVATE)
        self._code.write(text)
        # On arm64, Linux updates the instruction cache when a page becomes executable.
        start, rights = ctypes.c_void_p(_address(self._code)), mmap.PROT_READ | mmap.PROT_EXEC
        if ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(len(text)), rights):
            raise PermissionError("a security policy forbids new code")
        self._buffer = mmap.mmap(-1, buffer, mmap.MAP_PRIVATE)
        with suppress(OSError):  # a kernel without huge pages refuses both
            self._buffer.madvise(mmap.MADV_HUGEPAGE if huge_pages else mmap.MADV_NOHUGEPAGE)
        # Pages that were never written are all the same page. No loop reads this byte of a line.
        pages = len(range(8, buffer, mmap.PAGESIZE))
        self._buffer[8 :: mmap.PAGESIZE] = b"\1" * pages
        self._call, self._position = _Function(_address(self._code)), 0
        self.turns = warm_turns
        self.run()
        self.turns = 1
        while (taken := self.run()) < seconds / 4:
            self.turns *= 2
        self.turns = max(round(self.turns * seconds / taken), 1)

    def run(self) -> float:
        """Returns the CPU time. Each run goes on where the last one stopped."""
        buffer, mask = _address(self._buffer), len(self._buffer) - 1
        start = time.thread_time()
        self._position = self._call(self.turns, buffer, mask, self._position)
        return time.thread_time() - start


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    loaded: Loaded | None = None
    for line in sys.stdin:
        if loaded and not line.strip():
            answer = loaded.run()
        else:
            loaded = None  # frees the last buffer first
            loaded = Loaded(**json.loads(line))
            answer = loaded.turns
        sys.stdout.write(f"{answer}\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
