"""Did others slow this job: when, by how much, and through what? It never changes the label."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from counterd.classifiers.core import same_work
from counterd.classifiers.core.contention import (
    Cause,
    Loss,
    Span,
    cpu_loss,
    hypervisor_loss,
    likely_disks,
)
from counterd.classifiers.core.labels import Family, Label, belongs_to
from counterd.classifiers.core.tally import DATA_CAUSES, Tally
from counterd.classifiers.findings.detect import SHORTEST_S
from counterd.store.facts import REMOTE_FOLDER
from counterd.store.history import EARLIER_RUNS
from counterd.store.reader import Job
from counterd.verdict import statements as said
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.node_activity import NodeActivity
from counterd.verdict.parts import Episode, Slowdown, costliest, unknown_slowdown
from counterd.verdict.step import Stage, Step

_NOTABLE_SLOWDOWN, _SURE_SLOWDOWN, _MOST_SLOWDOWN, _LEAST_LOST_S = 1.1, 1.02, 100, 0.05
_LONG_LOSS_S, _LONG_LOSS_SLOWDOWN = 300, 1.25  # worth telling however long the job is
# Shares of the run time.
_MEMORY_NOISE = 0.09  # the cache is also shared with what this node cannot see
_UNSEEN_STORAGE, _NOTABLE_QUEUEING, _NOTABLE_OWN_DELAY = 0.15, 0.05, 0.1
# Shares of the CPU time: that spent among neighbours, and of it, that which could be compared.
_NOTABLE_CROWDING, _ENOUGH_COMPARED = 0.15, 0.5
_EPISODE_SHARE, _MOST_EPISODES = 0.05, 50
_EPISODE_GAP_S, _EPISODE_GAP_SHARE = 1.0, 0.005  # losses nearer than either are one episode
_OVERSUBSCRIBED = 1.25  # threads that are ready, for each CPU
_MEMORY_CAUSES: tuple[Cause, ...] = ("cache", "memory-bandwidth")


class _Total(NamedTuple):
    lost_s: float
    low_s: float
    high_s: float


_OFTEN_AT_LARGE_DATA = 0.4  # of its samples


def add_interference(measured: Measurements, judgement: Judgement) -> Judgement:
    node = NodeActivity(measured.job, measured.counters)
    if not node.spans:
        return judgement
    is_exposed = _may_need_memory(judgement.label, measured.whole.samples)
    found = _find(measured.job, node, judgement.label, is_exposed=is_exposed)
    judgement = replace(
        judgement, interference=found, own_delays=tuple(_own_delays(node)), saw_node=True
    )
    if found["cause"] and found["lost_s"]:
        avoid = [said.AvoidNeighbour(found["cause"])] if found["lost_s"] >= SHORTEST_S else []
        judgement = replace(
            judgement,
            highlights=(*judgement.highlights, said.NeighbourCost(found["cause"], found["lost_s"])),
            advice=(*avoid, *judgement.advice),
        )
    if "cache" in found["not_judged"] and is_exposed and node.wall_s >= SHORTEST_S:
        next_steps = (*judgement.measure_next, said.Experiment.QUIET_NODE)
        judgement = replace(judgement, measure_next=next_steps)
    return judgement


STEP = Step(Stage.EXPLAIN, add_interference)


def _may_need_memory(label: Label, samples: Tally) -> bool:
    """Large data that costs a job little when it is alone may cost it much beside a neighbour."""
    if label == "compute":
        return samples.share(*DATA_CAUSES) > _OFTEN_AT_LARGE_DATA
    return belongs_to(label, Family.MAIN_MEMORY, Family.CACHE, Family.UNCLEAR)


def _find(job: Job, node: NodeActivity, label: Label, *, is_exposed: bool) -> Slowdown:
    wall_s = node.wall_s
    queued = [cpu_loss(span) for span in node.short_spans]
    memory, disk = _memory_losses(job, node, label), _disk_losses(job, node)
    is_queueing = _total(queued).lost_s > _NOTABLE_QUEUEING * wall_s
    if memory and is_queueing and belongs_to(label, Family.WAITING_FOR_PEERS):
        # Threads that spin for one that waits for its CPU also use more CPU time.
        memory = [loss._replace(cause="cpu") for loss in memory]
    losses = [*queued, *map(hypervisor_loss, node.short_spans), *(disk or ())]
    doubtful_s = 0.0
    if memory and _is_real(memory, wall_s):
        losses += memory
    elif memory:
        doubtful_s = max(0.0, _total(memory).high_s)
    losses = [loss for loss in losses if loss.lost_s > 0]
    not_judged: list[Cause] = [] if node.knows_cpu_wait else ["cpu"]
    if memory is None:
        not_judged += _MEMORY_CAUSES
    if disk is None:
        not_judged.append("disk")

    lost_s, low_s, high_s = _total(losses)
    slowdown, low = _slowdown(lost_s, wall_s), _slowdown(low_s, wall_s)
    episodes = _episodes(losses, wall_s)
    is_notable = slowdown >= _NOTABLE_SLOWDOWN and low >= _SURE_SLOWDOWN and lost_s >= _LEAST_LOST_S
    severe_s = sum(each["lost_s"] for each in episodes if each["slowdown"] >= _LONG_LOSS_SLOWDOWN)
    detected = is_notable or severe_s >= _LONG_LOSS_S
    is_blind = {"cpu", "disk"} & {*not_judged} or (not_judged and is_exposed)
    if is_blind and not detected:
        return unknown_slowdown(not_judged)
    by_cause = _by_cause(losses) if detected else {}
    return Slowdown(
        detected=detected,
        cause=max(by_cause, key=by_cause.__getitem__, default=None),
        slowdown=slowdown,
        low=low,
        high=_slowdown(high_s + doubtful_s, wall_s),
        lost_s=lost_s,
        lost_by_cause=by_cause,
        when=episodes if detected else [],
        not_judged=not_judged,
    )


def _memory_losses(job: Job, node: NodeActivity, label: Label) -> list[Loss] | None:
    """None if there were neighbours and there is nothing to compare with."""
    crowded = [span for span in node.spans if span.others_s >= same_work.CROWDED * span.wall_s]
    crowded_s, cpu_s = (sum(span.cpu_s for span in spans) for spans in (crowded, node.spans))
    if crowded_s <= _NOTABLE_CROWDING * cpu_s or label == "idle":
        return []
    usual: Cause = "memory-bandwidth" if label == "memory-bandwidth" else "cache"
    earlier = job.fact(EARLIER_RUNS)
    if earlier and (loss := same_work.against_earlier(node.run(), earlier, usual)):
        busy = [span for span in node.spans if span.cpu_s and span.others_s]
        return _spread(loss, busy, [s.cpu_s * s.others_s / s.wall_s for s in busy])
    if len(crowded) == len(node.spans):
        return None
    losses, compared_share = same_work.within_run(node.blocks(), usual)
    return losses if compared_share >= _ENOUGH_COMPARED or _is_real(losses, node.wall_s) else None


def _is_real(memory: Sequence[Loss], wall_s: float) -> bool:
    """A comparison whose interval holds "no change" is noise, not a small loss."""
    return _total(memory).low_s > 0 and _total(memory).lost_s > _MEMORY_NOISE * wall_s


def _disk_losses(job: Job, node: NodeActivity) -> list[Loss] | None:
    """Others' traffic says when, and an earlier run how much. None for storage that is not seen."""
    losses = node.disk_losses
    if losses and (earlier := job.fact(EARLIER_RUNS)):
        run = node.run()
        if run.disk_crowded and (loss := same_work.disk_against_earlier(run, earlier)):
            return _spread(loss, losses, [part.lost_s for part in losses]) if loss.low_s > 0 else []
    is_remote = job.fact(REMOTE_FOLDER)
    unseen_s = sum(s.disk_wait_s for s in node.short_spans if is_remote or not likely_disks(s))
    if unseen_s > _UNSEEN_STORAGE * node.wall_s and (is_remote or not losses):
        return None
    return [] if is_remote else losses


def _spread(loss: Loss, parts: Sequence[Span | Loss], weights: Sequence[float]) -> list[Loss]:
    total = sum(weights)
    return [
        loss.part(part.start_s, part.end_s, weight / total)
        for part, weight in zip(parts, weights, strict=True)
    ]


def _total(losses: Sequence[Loss]) -> _Total:
    return _Total(
        sum((loss.lost_s for loss in losses), 0.0),
        sum((loss.low_s for loss in losses), 0.0),
        sum((loss.high_s for loss in losses), 0.0),
    )


def _by_cause(losses: Sequence[Loss]) -> dict[Cause, float]:
    lost_s: dict[Cause, float] = defaultdict(float)
    for loss in losses:
        lost_s[loss.cause] += loss.lost_s
    return dict(lost_s)


def _slowdown(lost_s: float, wall_s: float) -> float:
    return round(wall_s / max(wall_s - max(lost_s, 0.0), wall_s / _MOST_SLOWDOWN), 3)


def _episodes(losses: Sequence[Loss], wall_s: float) -> list[Episode]:
    gap_s = max(_EPISODE_GAP_S, _EPISODE_GAP_SHARE * wall_s)
    felt = [each for each in losses if each.lost_s >= _EPISODE_SHARE * (each.end_s - each.start_s)]
    runs: list[list[Loss]] = []
    for loss in sorted(felt, key=lambda loss: (loss.cause, loss.start_s)):
        last = runs[-1][-1] if runs else None
        if last is None or last.cause != loss.cause or loss.start_s - last.end_s > gap_s:
            runs.append([])
        runs[-1].append(loss)
    return costliest(list(map(_episode, runs)), _MOST_EPISODES)


def _episode(losses: Sequence[Loss]) -> Episode:
    start_s, end_s, lost_s = losses[0].start_s, losses[-1].end_s, _total(losses).lost_s
    return Episode(
        start_s=start_s,
        end_s=end_s,
        cause=losses[0].cause,
        lost_s=lost_s,
        slowdown=_slowdown(lost_s, end_s - start_s),
    )


def _own_delays(node: NodeActivity) -> Iterator[said.OwnDelay]:
    spans, notable_s = node.short_spans, _NOTABLE_OWN_DELAY * node.wall_s
    throttled_s = sum(min(span.throttled_s, span.wall_s) for span in spans)
    if throttled_s > notable_s:
        yield said.Throttled(throttled_s / node.wall_s)
    packed = [span for span in spans if span.ready > _OVERSUBSCRIBED * span.cpus]
    if sum(span.wall_s for span in packed) > notable_s:
        usual = sorted(packed, key=lambda span: span.ready)[len(packed) // 2]
        yield said.Oversubscribed(max(round(usual.ready), usual.cpus + 1), usual.cpus)
