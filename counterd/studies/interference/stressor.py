"""The built-in neighbour and the built-in victim, each a program of its own.

`stress BYTES` rewrites that much memory for ever, with a thread on each CPU that it may use.
`probe BYTES` prints the seconds that a fixed number of scattered reads take in that much memory.
"""

import os
import sys
import threading
import time

import numpy as np

_READS = 1 << 14
_PROBE_S = 0.06
# numpy holds the interpreter's lock between calls, so each call must be long beside that.
_LEAST_WORDS_A_CALL = 1 << 20


def stress(size: int) -> None:
    threads = len(os.sched_getaffinity(0))
    shares = [np.ones(max(1024, size // 8 // threads), dtype=np.uint64) for _ in range(threads)]
    for share in shares:
        threading.Thread(target=_rewrite, args=[share]).start()
    os.write(1, b"ready\n")
    threading.Event().wait()


def _rewrite(words: "np.typing.NDArray[np.uint64]") -> None:
    passes = max(1, _LEAST_WORDS_A_CALL // len(words))
    ones = np.broadcast_to(np.uint64(1), (passes, len(words)))
    while True:
        np.add.reduce(ones, axis=0, out=words)


def probe(size: int) -> float:
    """Summed over three sizes, since how much of the advertised cache is usable is not known."""
    rng, total = np.random.default_rng(0), 0.0
    for part in (size // 8, size // 4, size // 2):
        lines = np.ones((part // 64, 8), dtype=np.uint64)[:, 0]
        order = rng.permutation(len(lines))
        batches = np.array_split(order, max(1, len(order) // _READS))
        start, passes = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < _PROBE_S:
            for batch in batches:
                lines[batch]
            passes += 1
        total += elapsed / passes / len(lines)
    return total


if __name__ == "__main__":
    if sys.argv[1] == "stress":
        stress(int(sys.argv[2]))
    else:
        sys.stdout.write(f"{probe(int(sys.argv[2]))}\n")
