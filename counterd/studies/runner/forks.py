"""Working on a few of this machine's CPUs, without Dask."""

import gc
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from counterd.studies.runner.executor import Executor, Item, Value

_MOST_PROCESSES = 4  # a login node is shared


class Forks(Executor):
    """For our own command only: a caller's threads might hold locks that a fork never gets."""

    @property
    def workers(self) -> int:
        return min(_MOST_PROCESSES, len(os.sched_getaffinity(0)))

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """What the forks cannot do, as under a limit of processes, is done here."""
        every, done = list(items), 0
        if (processes := min(self.workers, len(every))) > 1:
            for value in _map_in_forks(function, every, processes):
                done += 1
                yield value
        yield from map(function, every[done:])


def _map_in_forks(
    function: Callable[[Item], Value], items: list[Item], processes: int
) -> Iterator[Value]:
    from concurrent.futures import ProcessPoolExecutor  # slow to import
    from multiprocessing import active_children, get_context

    others = set(active_children())
    with suppress(OSError, RuntimeError):  # no process, thread or semaphore, or one was killed
        pool = ProcessPoolExecutor(processes, get_context("fork"), _end_with_parent)
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(cancel_futures=True)
            for child in set(active_children()) - others:  # of a pool that never started whole
                child.kill()


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    gc.freeze()  # a search for cycles would copy the parent's pages
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(RuntimeError):
        threading.Thread(target=watch, daemon=True).start()
