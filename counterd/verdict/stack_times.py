"""The seconds of a job that each stack stands for.

Accounting says how long the job ran in its own code, ran in the kernel and waited. Samples and
looks only divide each of those times, so their changing rates do not matter.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from counterd.classifiers.core import limits
from counterd.classifiers.core.runtimes import serves_any_code
from counterd.classifiers.core.tally import Hit
from counterd.store.queries.stacks import StackStep, stacks_by_step
from counterd.store.reader import Job
from counterd.verdict.call_tree import CUT, CallTree, Frame
from counterd.verdict.parts import Phase
from counterd.verdict.timeline import Window

State = Literal["user", "kernel", "waiting"]

_FULL_POOL, _FEWEST_AT_CALLS = 16, 3
_OFTEN_AT_A_CALL = 0.1  # of the samples
_SCANT_POOL = 0.5  # of a full one
_LOOKS_BESIDE_SAMPLES = 64  # the kernel's part is their difference, and so needs more
_FAULT_S = 2.5e-6  # at most, in a virtual machine
_MANY_PAGES_BYTES = 1 << 17
_AN_INSTANT_S = 1e-6
# The kernel's share of the running time. So little of it can be divided as the rest is; and
# beside so much, the little code that runs is what makes the calls.
_MINOR_SHARE, _NEARLY_ALL = 0.2, 0.75


class Piece(NamedTuple):
    stack: int
    state: State
    seconds: float
    samples: int
    site: int = 0
    wait: int = 0


class Pool(NamedTuple):
    """Neighbouring windows of one phase, which together have enough samples to divide them."""

    phase: int
    first_step: int
    windows: list[Window]
    pieces: list[Piece]

    def hits(self) -> dict[int, Hit]:
        return {site: hit for window in self.windows for site, hit in window.hits.items()}


def pools_of(
    job: Job, tree: CallTree, windows: Sequence[Window], phases: Sequence[Phase]
) -> Iterator[Pool]:
    running, waiting = (defaultdict[int, list[StackStep]](list) for _ in range(2))
    for row in stacks_by_step(job, windows[0].stop_tick or 1):
        (waiting if row.wait else running)[row.step].append(row)
    for number, phase in enumerate(phases):
        steps = [n for n, each in enumerate(windows) if each.first_tick in range(*phase.ticks)]
        for rows_by_step, divide in ((running, _divide_running), (waiting, _divide_waiting)):
            for group in _groups(steps, rows_by_step, windows):
                pool = Pool(number, group[0], [windows[step] for step in group], [])
                pool.pieces.extend(divide(pool, [r for s in group for r in rows_by_step[s]], tree))
                yield pool


def _groups(
    steps: list[int], rows: dict[int, list[StackStep]], windows: Sequence[Window]
) -> list[list[int]]:
    has_both = len({bool(row.site) for step in steps for row in rows[step]}) > 1
    groups: list[list[int]] = []
    group, samples, looks, system_s, user_s, fullness = [], 0, 0, 0.0, 0.0, 0.0
    for step in steps:
        group.append(step)
        samples += sum(row.samples for row in rows[step] if row.site)
        looks += sum(row.samples for row in rows[step] if not row.site)
        system_s, user_s = system_s + windows[step].time.system, user_s + windows[step].time.user
        fullness = (samples + looks) / _FULL_POOL
        if has_both and system_s > _MINOR_SHARE * (system_s + user_s):
            fullness = min(samples / _FULL_POOL, looks / _LOOKS_BESIDE_SAMPLES)
        if fullness >= 1:
            groups.append(group)
            group, samples, looks, system_s, user_s, fullness = [], 0, 0, 0.0, 0.0, 0.0
    if groups and fullness < _SCANT_POOL:
        groups[-1] += group
    elif samples or looks:
        groups.append(group)
    return groups


def _divide_waiting(pool: Pool, looks: list[StackStep], tree: CallTree) -> Iterator[Piece]:
    return _divide(sum(w.time.io + w.time.asleep for w in pool.windows), looks, "waiting")


def _divide_running(pool: Pool, rows: list[StackStep], tree: CallTree) -> Iterator[Piece]:
    time = limits.total([window.time for window in pool.windows])
    samples, looks = [row for row in rows if row.site], [row for row in rows if not row.site]
    if not samples:
        yield from _divide(time.user, looks, "user")
        yield from (each._replace(samples=0) for each in _divide(time.system, looks, "kernel"))
        return
    yield from (in_user := list(_divide_user(pool, samples)))
    # A timer's interrupt that comes as the kernel returns lands just after the call or the fault.
    hits = pool.hits()
    at_calls = [
        row for row in samples if row.site in hits and hits[row.site].code.kind == "syscall"
    ]
    least = max(_FEWEST_AT_CALLS, _OFTEN_AT_A_CALL * sum(row.samples for row in samples))
    looks = _without_unsupported(looks, at_calls, least, tree)
    if any(tree.leaf(tree.python_parts[row.stack]).file for row in looks):
        yield from _beyond_samples(time, looks, in_user, tree)
        return
    in_faults = min(1.0, time.faults * _FAULT_S / (time.system_cpu_s or 1))
    if sum(row.samples for row in at_calls) >= _FEWEST_AT_CALLS:
        yield from _divide(time.system * (1 - in_faults), at_calls, "kernel", counts=False)
    elif not _MINOR_SHARE < time.system / (time.user + time.system or 1) < _NEARLY_ALL:
        yield from _divide(time.system * (1 - in_faults), samples, "kernel", counts=False)
    touching = [row for row in samples if row.site in hits and _may_fault(hits[row.site])]
    yield from _divide(time.system * in_faults, touching, "kernel", counts=False)


def _divide_user(pool: Pool, samples: list[StackStep]) -> Iterator[Piece]:
    """A pool that waited for enough looks can be so long that the samples' rate changed in it."""
    by_window = defaultdict[int, list[StackStep]](list)
    for row in samples:
        by_window[row.step - pool.first_step].append(row)
    for group in _groups(list(range(len(pool.windows))), by_window, pool.windows):
        # Beside much time in the kernel, accounting's coarse steps may show none in user code.
        seconds = sum(pool.windows[at].time.user for at in group) or _AN_INSTANT_S
        yield from _divide(seconds, [row for at in group for row in by_window[at]], "user")


def _without_unsupported(
    looks: list[StackStep], at_calls: list[StackStep], least: float, tree: CallTree
) -> list[StackStep]:
    """Looks at a line that reads a CPU clock are marked by a cut, since they are too many.

    Its calls are brief, so they take time only if they are frequent enough for samples to meet.
    """
    calling = Counter[Frame]()
    for row in at_calls:
        calling[tree.leaf(tree.python_parts[row.stack])] += row.samples

    def counts(stack: int) -> bool:
        line = tree.leaf(tree.python_parts[stack])
        return tree.leaf(stack) != CUT or not line.file or calling[line] >= least

    return [row for row in looks if counts(row.stack)]


def _may_fault(hit: Hit) -> bool:
    """Only code that moves through much memory meets new pages. A reach takes several samples."""
    if hit.code.kind is None or (hit.reach or 0) >= _MANY_PAGES_BYTES:
        return True
    return hit.reach is None and (hit.code.kind == "move" or serves_any_code(hit.code.library))


def _beyond_samples(
    time: limits.Time, looks: list[StackStep], in_user: list[Piece], tree: CallTree
) -> Iterator[Piece]:
    """Looks see a running thread's Python frames in the kernel too, where samples see nothing."""
    # The two number their stacks apart, so equal ones are told by their frames.
    first_with: dict[tuple[Frame, ...], int] = {}

    @cache
    def same(python_part: int) -> int:
        return first_with.setdefault(tree.frames(python_part), python_part)

    seconds, counts = defaultdict[int, float](float), Counter[int]()
    for piece in _divide(time.user + time.system, looks, "kernel"):
        seconds[stack := same(tree.python_parts[piece.stack])] += piece.seconds
        counts[stack] += piece.samples
    for piece in in_user:
        seconds[same(tree.python_parts[piece.stack])] -= piece.seconds
    excess = {stack: each_s for stack, each_s in seconds.items() if each_s > 0}
    for stack, each_s in excess.items() if time.system else ():
        yield Piece(stack, "kernel", time.system * each_s / sum(excess.values()), counts[stack])


def _divide(
    seconds: float, rows: list[StackStep], state: State, *, counts: bool = True
) -> Iterator[Piece]:
    each_s = seconds / (sum(row.samples for row in rows) or 1)
    for _, stack, site, wait, samples in rows if each_s else ():
        yield Piece(stack, state, each_s * samples, samples if counts else 0, site, wait)
