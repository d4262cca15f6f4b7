"""Time lost to others in the cache and the memory system, which no queue shows.

It is found by comparing work done among neighbours with the same work done alone.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from counterd.classifiers.core.contention import Cause, Loss
from counterd.classifiers.core.multiplexing import NINETY_PERCENT

# In busy CPUs of other work.
CROWDED, _QUIET, _QUIET_SHARE = 0.35, 0.15, 0.3

_USUAL_SPREAD, _USUAL_WEIGHT = 0.03, 2  # of repeated runs' times, until several show their own
_LEAST_BLOCKS, _LEAST_LIGHT_SAMPLES = 2, 30
_LEAST_CROWDED_RUNS = 3
_LEAST_HEAVY_SHARE = 0.1
_SAME_CODE, _SAME_AMOUNT = 0.8, 0.1
_MORE_MISSES = 1.2
_USUAL_DISK_SPREAD = 0.09
_SURE_PART = 0.5  # of a loss against crowded runs, the part that its lower bound must reach
_SIGNIFICANT_ERRORS = 3
_LEAST_EXPLAINED = 0.2  # of a slowdown's logarithm, the part that samples must put down to memory
# Differences too small to tell two pieces of work apart.
_RUN_SLACK_KB, _BLOCK_SLACK_KB, _MOVED_SLACK_BYTES, _MIX_SLACK = 4096, 1024, 1 << 20, 1e-3


class Work(NamedTuple):
    """A block of a job, or a whole run."""

    start_s: float
    end_s: float
    cpu_s: float
    crowd: float  # how many CPUs other work kept busy
    threads: float = 1.0  # running at once
    memory_kb: float = 0.0
    instructions: float | None = None
    misses: float | None = None  # of the last-level cache
    mix: Mapping[str, float] = {}  # events per instruction that no neighbour can change
    samples: int = 0
    light: int = 0  # the samples that are not on accesses to large data
    code: Mapping[int, int] = {}  # samples by piece of code


class Run(NamedTuple):
    """A whole run, as the history keeps it."""

    work: Work
    moved_bytes: float
    disk_bytes: float
    disk_wait_s: float
    disk_crowded: bool


class Ratio(NamedTuple):
    """How many times longer the same work took."""

    value: float
    error: float  # of its logarithm

    @property
    def low(self) -> float:
        return self.value * math.exp(-NINETY_PERCENT * self.error)

    @property
    def high(self) -> float:
        return self.value * math.exp(NINETY_PERCENT * self.error)

    def loss(self, cause: Cause, start_s: float, end_s: float, spent_s: float) -> Loss:
        ratios = self.value, self.low, self.high
        return Loss(cause, start_s, end_s, *(spent_s * (1 - 1 / ratio) for ratio in ratios))


class Comparison(NamedTuple):
    losses: list[Loss]
    compared_share: float  # of the CPU time spent among neighbours, by counters


def within_run(blocks: Sequence[Work], usual_cause: Cause) -> Comparison:
    """Compare each phase's crowded blocks with its quiet ones."""
    losses, compared_s = [], 0.0
    for phase in _phases(blocks):
        crowded = [block for block in phase if block.crowd >= CROWDED]
        busiest = _median([block.crowd for block in crowded] or [0.0])
        quiet = [b for b in phase if b.crowd < CROWDED and _is_quiet_beside(b.crowd, busiest)]
        if min(len(crowded), len(quiet)) >= _LEAST_BLOCKS and (ratio := _pace(crowded, quiet)):
            cause = _cause(crowded, quiet, usual_cause)
            losses += [ratio.loss(cause, b.start_s, b.end_s, b.cpu_s / b.threads) for b in crowded]
            # Samples can show a loss but not its absence: a stall also delays the code round it.
            compared_s += sum(block.cpu_s for block in crowded if block.instructions)
    crowded_s = sum(block.cpu_s for block in blocks if block.crowd >= CROWDED)
    return Comparison(losses, compared_s / crowded_s if crowded_s else 1.0)


def against_earlier(run: Run, earlier: Sequence[Run], usual_cause: Cause) -> Loss | None:
    """None if no earlier run did the same work on a quieter node.

    Where the node is never quiet, a run much slower than the usual one still shows a loss.
    """
    work = run.work
    alike = [past for past in earlier if past.work.cpu_s and work.cpu_s and _same_work(past, run)]
    if quiet := [past for past in alike if _is_quiet_beside(past.work.crowd, work.crowd)]:
        return _loss_against(run, quiet, usual_cause)
    loss = _loss_against(run, alike, usual_cause) if len(alike) >= _LEAST_CROWDED_RUNS else None
    return loss if loss and loss.low_s > _SURE_PART * loss.lost_s > 0 else None


def _same_work(first: Run, second: Run) -> bool:
    """By what no neighbour can change. With instructions, the amount of work may differ."""
    one, other = first.work, second.work
    if not (_alike(one.memory_kb, other.memory_kb, _RUN_SLACK_KB) and _same_mix(one, other)):
        return False
    is_counted = bool(one.instructions and other.instructions)
    return is_counted or _alike(first.moved_bytes, second.moved_bytes, _MOVED_SLACK_BYTES)


def _same_mix(first: Work, second: Work) -> bool:
    events = first.mix.keys() & second.mix.keys()
    return all(_alike(first.mix[event], second.mix[event], _MIX_SLACK) for event in events)


def _loss_against(run: Run, earlier: Sequence[Run], usual_cause: Cause) -> Loss:
    work, quiet = run.work, [past.work for past in earlier]
    if work.instructions and all(past.instructions for past in quiet):
        costs = [past.cpu_s / (past.instructions or 1) for past in quiet]
        ratio = _against(work.cpu_s / work.instructions, costs)
    else:
        ratio = _against(work.cpu_s, [past.cpu_s for past in quiet])
        by_samples = _light_share_ratio([work], quiet)
        if work.samples and all(past.samples for past in quiet):
            heavy = max(1 - each.light / each.samples for each in (work, *quiet))
            if heavy < _LEAST_HEAVY_SHARE:
                ratio = ratio._replace(value=1.0)  # whatever changed, it was not the memory
        if by_samples and abs(math.log(ratio.value)) < _USUAL_SPREAD:
            # A job that runs for a set time does less work instead.
            if math.log(by_samples.value) > _SIGNIFICANT_ERRORS * by_samples.error:
                ratio = by_samples
        elif by_samples and by_samples.high < ratio.value**_LEAST_EXPLAINED:
            ratio = by_samples  # the rest of its code took longer too: it had more to do
    cause = _cause([work], quiet, usual_cause)
    return ratio.loss(cause, work.start_s, work.end_s, work.cpu_s / work.threads)


def disk_against_earlier(run: Run, earlier: Sequence[Run]) -> Loss | None:
    """The wait for the same traffic, against runs that had the disk to themselves."""
    waits = [
        past.disk_wait_s
        for past in earlier
        if past.disk_wait_s and not past.disk_crowded and _alike(past.disk_bytes, run.disk_bytes)
    ]
    if not waits or not run.disk_wait_s:
        return None
    ratio = _against(run.disk_wait_s, waits, usual_spread=_USUAL_DISK_SPREAD)
    return ratio.loss("disk", run.work.start_s, run.work.end_s, run.disk_wait_s)


def _against(cost: float, earlier: Sequence[float], usual_spread: float = _USUAL_SPREAD) -> Ratio:
    logs = [math.log(each) for each in earlier]
    usual = _median(logs)
    squares = sum((each - usual) ** 2 for each in logs) + _USUAL_WEIGHT * usual_spread**2
    variance = squares / (len(logs) - 1 + _USUAL_WEIGHT)
    return Ratio(cost / math.exp(usual), math.sqrt(variance * (1 + 1 / len(logs))))


def _phases(blocks: Sequence[Work]) -> list[list[Work]]:
    phases: list[list[Work]] = []
    for block in blocks:
        phase = next((phase for phase in phases if _same_phase(phase[0], block)), None)
        if phase is None:
            phases.append([block])
        else:
            phase.append(block)
    return phases


def _same_phase(first: Work, second: Work) -> bool:
    if not _alike(first.memory_kb, second.memory_kb, _BLOCK_SLACK_KB):
        return False
    if not _same_mix(first, second):
        return False
    if not (first.samples and second.samples):
        return bool(first.mix.keys() & second.mix.keys())
    shared = sum(math.sqrt(n * second.code.get(piece, 0)) for piece, n in first.code.items())
    return shared / math.sqrt(first.samples * second.samples) >= _SAME_CODE


def _pace(crowded: Sequence[Work], quiet: Sequence[Work]) -> Ratio | None:
    if not all(block.instructions for block in (*crowded, *quiet)):
        return _light_share_ratio(crowded, quiet)
    slow, fast = (
        _rate([(b.instructions or 0, b.cpu_s) for b in part]) for part in (crowded, quiet)
    )
    return Ratio(fast.value / slow.value, math.hypot(slow.error, fast.error))


def _light_share_ratio(crowded: Sequence[Work], quiet: Sequence[Work]) -> Ratio | None:
    """Code that touches no large data keeps its speed, so its share of the time is a clock."""
    counts = [sum(block.light for block in part) for part in (crowded, quiet)]
    if counts[1] < _LEAST_LIGHT_SAMPLES or not counts[0]:
        return None
    slow, fast = (_rate([(b.light, b.samples) for b in part]) for part in (crowded, quiet))
    by_chance = math.sqrt((1 - slow.value) / counts[0] + (1 - fast.value) / counts[1])
    return Ratio(fast.value / slow.value, max(by_chance, math.hypot(slow.error, fast.error)))


def _rate(pairs: Sequence[tuple[float, float]]) -> Ratio:
    """A ratio of sums, with the error that the scatter of its parts gives."""
    amount, per = (sum(column) for column in zip(*pairs, strict=True))
    squares = sum((a - amount / per * p) ** 2 for a, p in pairs)
    # Dividing by n - 1.5 stands in for Student's t, which the standard library lacks.
    return Ratio(
        amount / per, math.sqrt(squares * len(pairs) / max(len(pairs) - 1.5, 0.5)) / amount
    )


def _cause(crowded: Sequence[Work], quiet: Sequence[Work], usual: Cause) -> Cause:
    """More misses mean that the cache was taken; the same misses, slower, the bandwidth."""
    rates = [
        [w.misses / w.instructions for w in part if w.misses is not None and w.instructions]
        for part in (crowded, quiet)
    ]
    if not all(rates):
        return usual
    among_others, alone = (sum(part) / len(part) for part in rates)
    return "cache" if among_others > _MORE_MISSES * alone else "memory-bandwidth"


def _median(values: Sequence[float]) -> float:
    import statistics  # slow to import, and needed only for a job that had neighbours

    return statistics.median(values)


def _alike(first: float, second: float, slack: float = 0.0) -> bool:
    return abs(first - second) <= _SAME_AMOUNT * max(first, second) + slack


def _is_quiet_beside(crowd: float, busiest: float) -> bool:
    return crowd <= max(_QUIET, _QUIET_SHARE * busiest)
