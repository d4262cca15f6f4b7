"""Where a job's timers go, so that their cost does not grow with the node.

An inherited timer sees every later thread and child, but needs an event on each CPU, and every
fork copies them all. A timer on one thread follows it to any CPU, and adds nothing to a fork.
"""

import os
import resource
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from counterd.collectors.cgroup import running_on
from counterd.collectors.perf_event import Target

MOST_INHERITED_CPUS = 8
_MOST_THREADS, _MOST_EVENTS = 16, 768
_PAGE = resource.getpagesize()
_SMALLEST_RING, _LARGEST_RING = max(1 << 14, _PAGE), 1 << 21
_USUAL_RING = 1 << 18
_LEAST_LOCKED, _MOST_LOCKED = 2 * (_SMALLEST_RING + _PAGE), 2 * _LARGEST_RING + 16 * _PAGE


class Placement(NamedTuple):
    targets: list[Target]
    ring_bytes: int
    is_whole: bool  # every thread is sampled wherever it runs, later ones too

    @property
    def cpus(self) -> set[int]:
        """Of its inherited timers."""
        return {target.cpu for target in self.targets} - {-1}


def everywhere(tids: Sequence[int], timers: int, most_cpus: int | None) -> Placement | None:
    """`timers` inherited ones on each CPU that the job may use; None if that is too many."""
    cpus = _allowed_cpus(tids)
    fits = most_cpus is None or (
        len(cpus) <= most_cpus and len(tids) * len(cpus) * timers <= _MOST_EVENTS
    )
    locked = _lockable_bytes(max(_MOST_LOCKED, len(cpus) * (_USUAL_RING + _PAGE)))
    if not fits or len(cpus) > _most_rings(locked):
        return None
    return Placement([Target(t, cpu) for t in tids for cpu in cpus], _ring(locked, len(cpus)), True)


def on_some_cpus(tids: Sequence[int], running: Sequence[int]) -> Placement:
    """For work that is done by short-lived children: first the CPUs of the `running` threads."""
    allowed, locked = _allowed_cpus(tids), _lockable_bytes(_MOST_LOCKED)
    most = min(MOST_INHERITED_CPUS, _most_rings(locked), len(allowed))
    in_use = [cpu for tid in running if (cpu := running_on(tid)) in allowed]
    cpus = list(dict.fromkeys([*in_use, *_some(allowed, most)]))[:most]
    chosen = tids[: _MOST_EVENTS // MOST_INHERITED_CPUS]
    is_whole = len(cpus) == len(allowed) and len(chosen) == len(tids)
    targets = [Target(tid, cpu) for tid in chosen for cpu in cpus if cpu is not None]
    return Placement(targets, _ring(locked, len(cpus)), is_whole)


def on_threads(busy: Sequence[int], most: int) -> Placement:
    """Of too many threads, a random few stand for the rest."""
    locked = _lockable_bytes(_MOST_LOCKED)
    count = min(len(busy), max(1, most), _MOST_THREADS, _most_rings(locked))
    targets = [Target(tid) for tid in sorted(_some(busy, count))]
    return Placement(targets, _ring(locked, max(1, count)), False)


def _some(items: Sequence[int], count: int) -> Sequence[int]:
    if count == len(items):  # as at the start, when the job would wait for the import
        return items
    import random

    return random.sample(items, count)


def _allowed_cpus(tids: Sequence[int]) -> list[int]:
    """A thread may move to any CPU that the job, or whoever started it, can use."""
    cpus = os.sched_getaffinity(0)
    for tid in tids[:_MOST_THREADS]:
        with suppress(ProcessLookupError):
            cpus |= os.sched_getaffinity(tid)
    return sorted(cpus)


def _lockable_bytes(wanted: int) -> int:
    """Rings take from an allowance that all of a user's processes share, then from `ulimit -l`.

    The job's own `perf record` takes that whole allowance. It still fits if ours stay within the
    limit, and then any number of recorders fit too.
    """
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    return wanted if limit == resource.RLIM_INFINITY else max(min(limit, wanted), _LEAST_LOCKED)


def _most_rings(locked: int) -> int:
    return locked // (_SMALLEST_RING + _PAGE)


def _ring(locked: int, count: int) -> int:
    """A power of two, with a page of its own before it."""
    return min(1 << (locked // count - _PAGE).bit_length() - 1, _LARGEST_RING)
