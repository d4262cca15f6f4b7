"""Did others slow this job: when, by how much, and through what? It never changes the label."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from counterd.base.plain import plain
from counterd.base.words import clock, duration, percent, plural
from counterd.classifiers.core import same_work
from counterd.classifiers.core.contention import (
    Cause,
    Loss,
    Span,
    cpu_loss,
    hypervisor_loss,
    likely_disks,
)
from counterd.store.reader import Job
from counterd.verdict.history import earlier_runs
from counterd.verdict.judgement import Verdict
from counterd.verdict.node_activity import Surroundings

_NOTABLE_SLOWDOWN, _SURE_SLOWDOWN, _LEAST_LOST_S = 1.1, 1.02, 0.05
_MEMORY_NOISE = 0.09  # of the time: the cache is also shared with what this node cannot see
_UNSEEN_STORAGE_SHARE = 0.15
_LONG_LOSS_S = 300  # worth telling however long the job is
_EPISODE_SHARE, _MOST_EPISODES, _EPISODES_TOLD = 0.05, 50, 3
_MEMORY: tuple[Cause, ...] = ("cache", "memory-bandwidth")
_MAY_NEED_MEMORY = ("memory", "memory-bandwidth", "memory-latency", "cache", "mixed", "unknown")

_WHAT_HAPPENED: dict[Cause, str] = {
    "cpu": "other work ran on its CPUs",
    "cache": "other work took its cache",
    "memory-bandwidth": "other work took its memory bandwidth",
    "disk": "other work kept its disk busy",
    "hypervisor": "the hypervisor gave its CPUs to other machines",
}
_ADVICE: dict[Cause, str] = {
    "cpu": "ask for cores of its own",
    "cache": "ask for a whole socket, or keep it away from jobs that stream through memory",
    "memory-bandwidth": "keep it away from jobs that stream through memory",
    "disk": "use a disk of its own, or keep the files in memory",
    "hypervisor": "use a virtual machine with dedicated cores",
}


class Episode(NamedTuple):
    start_s: float
    end_s: float
    cause: Cause
    lost_s: float
    slowdown: float


class Interference(NamedTuple):
    """`detected` is None where it cannot be judged. `low` and `high` bound the slowdown."""

    detected: bool | None = None
    cause: Cause | None = None
    slowdown: float | None = None
    low: float | None = None
    high: float | None = None
    lost_s: float | None = None
    lost_by_cause: dict[Cause, float] | None = None
    when: Sequence[Episode] = ()
    not_judged: Sequence[Cause] = ("cpu", *_MEMORY, "disk", "hypervisor")
    own: Sequence[str] = ()  # what the job did to itself


class _Total(NamedTuple):
    lost_s: float = 0.0
    low_s: float = 0.0
    high_s: float = 0.0


def add_interference(job: Job, verdict: Verdict) -> Verdict:
    around = Surroundings(job)
    if not around.coarse:
        return replace(verdict, interference=plain(Interference()))
    found = _find(job, around, verdict.label)
    sections = {**verdict.sections, "Neighbours": (*_sentences(found), *found.own)}
    advice, measure_next = verdict.advice, verdict.measure_next
    if found.detected and found.cause and found.lost_s:
        who = "The hypervisor" if found.cause == "hypervisor" else "A neighbour"
        cost = f"{who} cost it {duration(found.lost_s)}."
        sections["Verdict"] = (*sections.get("Verdict", ()), cost)
        advice = (_ADVICE[found.cause], *advice)
    if "cache" in found.not_judged and verdict.label in _MAY_NEED_MEMORY:
        measure_next += ("one run on a quiet node, to tell whether neighbours take its cache",)
    return replace(
        verdict,
        interference=plain(found),
        sections=sections,
        advice=advice,
        measure_next=measure_next,
    )


def _find(job: Job, around: Surroundings, label: str) -> Interference:
    wall_s = sum(span.wall_s for span in around.coarse)
    queued = [cpu_loss(span) for span in around.waits]
    memory = _memory_losses(job, around, label)
    if memory and _total(queued).lost_s > 0.05 * wall_s and label in ("sync", "communication"):
        # Threads that spin for one that waits for its CPU also use more CPU time.
        memory = [loss._replace(cause="cpu") for loss in memory]
    disk = _disk_losses(job, around, wall_s)
    parts = [queued, list(map(hypervisor_loss, around.waits)), disk or []]
    is_real = _is_real(memory or (), wall_s)
    parts += [memory] if memory and is_real else []
    losses = [loss for part in parts for loss in part if loss.lost_s > 0]
    not_judged: list[Cause] = [] if around.knows_cpu_wait else ["cpu"]
    not_judged += _MEMORY if memory is None else ()
    not_judged += ["disk"] if disk is None else []
    own = tuple(_own_doing(around.waits, wall_s))

    lost_s, low_s, high_s = _total(losses)
    if memory and not is_real:
        high_s += max(0.0, _total(memory).high_s)
    slowdown, low, high = (_slowdown(part, wall_s) for part in (lost_s, low_s, high_s))
    episodes = _episodes(losses, wall_s)
    is_notable = slowdown >= _NOTABLE_SLOWDOWN and low >= _SURE_SLOWDOWN and lost_s >= _LEAST_LOST_S
    is_long = sum(e.lost_s for e in episodes if e.slowdown >= 1.25) >= _LONG_LOSS_S
    if not (is_notable or is_long):
        if {"cpu", "disk"} & {*not_judged} or (not_judged and label in _MAY_NEED_MEMORY):
            return Interference(not_judged=not_judged, own=own)
        return Interference(False, None, slowdown, low, high, lost_s, {}, (), not_judged, own)
    by_cause: dict[Cause, float] = defaultdict(float)
    for loss in losses:
        by_cause[loss.cause] += loss.lost_s
    cause = max(by_cause, key=by_cause.__getitem__)
    return Interference(
        True, cause, slowdown, low, high, lost_s, by_cause, episodes, not_judged, own
    )


def _memory_losses(job: Job, around: Surroundings, label: str) -> list[Loss] | None:
    """None if there were neighbours and there is nothing to compare with."""
    crowded_s = sum(s.cpu_s for s in around.coarse if s.others_s >= same_work.CROWDED * s.wall_s)
    if crowded_s <= 0.15 * sum(span.cpu_s for span in around.coarse) or label == "idle":
        return []
    usual: Cause = "memory-bandwidth" if label == "memory-bandwidth" else "cache"
    earlier = earlier_runs(job)
    if earlier and (loss := same_work.against_earlier(around.run(), earlier, usual)):
        busy = [span for span in around.coarse if span.cpu_s and span.others_s]
        return _spread(loss, busy, [s.cpu_s * s.others_s / s.wall_s for s in busy])
    if all(span.others_s >= same_work.CROWDED * span.wall_s for span in around.coarse):
        return None
    losses, compared_share = same_work.within_run(around.blocks(), usual)
    wall_s = sum(span.wall_s for span in around.coarse)
    return losses if compared_share >= 0.5 or _is_real(losses, wall_s) else None


def _is_real(memory: Sequence[Loss], wall_s: float) -> bool:
    """A comparison whose interval holds "no change" is noise, not a small loss."""
    return _total(memory).low_s > 0 and _total(memory).lost_s > _MEMORY_NOISE * wall_s


def _disk_losses(job: Job, around: Surroundings, wall_s: float) -> list[Loss] | None:
    """Others' traffic says when, and an earlier run how much. None for storage that is not seen."""
    losses = around.disk_losses
    if losses and (earlier := earlier_runs(job)):
        run = around.run()
        if run.disk_crowded and (loss := same_work.disk_against_earlier(run, earlier)):
            return _spread(loss, losses, [part.lost_s for part in losses]) if loss.low_s > 0 else []
    is_remote = job.facts.get("remote_folder", False)
    unseen_s = sum(s.disk_wait_s for s in around.waits if is_remote or not likely_disks(s))
    if unseen_s > _UNSEEN_STORAGE_SHARE * wall_s and (is_remote or not losses):
        return None
    return [] if is_remote else losses


def _spread(loss: Loss, parts: Sequence[Span | Loss], weights: Sequence[float]) -> list[Loss]:
    total = sum(weights)
    return [
        Loss(loss.cause, part.start_s, part.end_s, *(each * weight / total for each in loss[3:]))
        for part, weight in zip(parts, weights, strict=True)
    ]


def _total(losses: Sequence[Loss]) -> _Total:
    return _Total(*map(sum, zip(*(loss[3:] for loss in losses), strict=True)))


def _slowdown(lost_s: float, wall_s: float) -> float:
    return round(wall_s / max(wall_s - max(lost_s, 0.0), wall_s / 100), 3)


def _episodes(losses: Sequence[Loss], wall_s: float) -> list[Episode]:
    """The costliest stretches, in the order of time."""
    gap_s = max(1.0, wall_s / 200)
    felt = [each for each in losses if each.lost_s >= _EPISODE_SHARE * (each.end_s - each.start_s)]
    episodes = []
    for cause, group in groupby(sorted(felt), key=lambda loss: loss.cause):
        runs: list[list[Loss]] = []
        for loss in group:
            if not runs or loss.start_s - runs[-1][-1].end_s > gap_s:
                runs.append([])
            runs[-1].append(loss)
        for run in runs:
            start_s, end_s, lost_s = run[0].start_s, run[-1].end_s, _total(run).lost_s
            episodes.append(
                Episode(start_s, end_s, cause, lost_s, _slowdown(lost_s, end_s - start_s))
            )
    return _costliest(episodes, _MOST_EPISODES)


def _costliest(episodes: Sequence[Episode], count: int) -> list[Episode]:
    ranked = sorted(episodes, key=lambda episode: -episode.lost_s)[:count]
    return sorted(episode for episode in ranked if episode.lost_s >= ranked[0].lost_s / 20)


def _own_doing(spans: Sequence[Span], wall_s: float) -> Iterator[str]:
    throttled_s = sum(min(span.throttled_s, span.wall_s) for span in spans)
    if throttled_s > 0.1 * wall_s:
        yield f"its own CPU quota ran out in {percent(throttled_s / wall_s)} of the time"
    packed = [span for span in spans if span.ready > 1.25 * span.cpus]
    if sum(span.wall_s for span in packed) > 0.1 * wall_s:
        usual = sorted(packed, key=lambda span: span.ready)[len(packed) // 2]
        threads = max(round(usual.ready), usual.cpus + 1)
        yield f"its own threads wait for each other: {threads} share {plural(usual.cpus, 'CPU')}"


def _sentences(found: Interference) -> Iterator[str]:
    if found.detected and found.cause:
        interval = f"{found.low:.2f} to {found.high:.2f}"
        yield f"it took about {found.slowdown:.2f} times as long as it would alone ({interval})"
        tenths = max((episode.end_s for episode in found.when), default=0) < 60
        for start_s, end_s, cause, lost_s, _ in _costliest(found.when, _EPISODES_TOLD):
            start, end = clock(start_s, tenths=tenths), clock(end_s, tenths=tenths)
            yield f"from {start} to {end} {_WHAT_HAPPENED[cause]}, which cost {duration(lost_s)}"
    elif not found.not_judged:
        yield "none slowed it"
    elif "cpu" not in found.not_judged:
        yield "none took its CPUs" + " or its disk" * ("disk" not in found.not_judged)
    if "cpu" in found.not_judged:
        yield "waits for a CPU cannot be judged: this kernel does not count them"
    if "disk" in found.not_judged:
        yield "its storage cannot be judged: it waited for more than this node's own disks show"
    if "cache" in found.not_judged:
        yield "cache and bandwidth cannot be judged: other work ran, and no quiet run compares"
