"""The ranks or nodes of a parallel job as one judgement: what is missing, and who holds it up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from os.path import commonpath, isabs
from typing import NamedTuple, TypeVar

from counterd.base.daemon.places import is_one_nodes
from counterd.classifiers.core.labels import Label
from counterd.classifiers.findings.found import Found
from counterd.store.allocation import Allocation
from counterd.store.reader import Job
from counterd.store.rows import Ending, JobInfo
from counterd.store.service import PART, Part
from counterd.verdict.host import MOST_HOTSPOTS
from counterd.verdict.judgement import Assessment, Judgement
from counterd.verdict.parts import (
    MOST_LINES,
    Hotspot,
    Line,
    Member,
    MpiCall,
    Ranks,
    TimeShares,
    Wait,
)
from counterd.verdict.rank_memory import first_killed, summed_peak
from counterd.verdict.requests import of_parts, was_touched
from counterd.verdict.reservations import with_unused
from counterd.verdict.statements import Experiment, Rebalance, UnseenSpinning, UsualFor

Shared = TypeVar("Shared", Line, Wait, MpiCall)
Whole = TypeVar("Whole", bound=Assessment)

_NOTABLE_IMBALANCE, _LEAST_LOST_SHARE, _LEAST_LOST_S = 1.15, 0.1, 0.1
_CROWDED, _LEAST_WORK_SHARE = 0.1, 0.03  # of the run: waiting for a CPU, and working
_CLOCKS_DIFFER_S, _SLACK = 3600, 0.15
_MAJORITY = 0.5  # of the parts' time, which a label needs to stand for all
_RUNS_ENOUGH_TO_SPIN = 0.5  # of its time
_WAITS_BY_SPINNING = 0.5  # of its running time
# When one part is killed, the launcher ends the rest with a signal.
_WORST_FIRST: list[Ending] = [
    "out-of-memory",
    "node-failure",
    "timeout",
    "cancelled",
    "signal",
    "exit",
]


class Judged(NamedTuple):
    """A judgement, with all that merging needs of a job whose file is closed again."""

    judgement: Judgement
    number: int  # of the job in its file
    info: JobInfo
    part: Part | None
    member: Member


def judged(job: Job, judgement: Judgement) -> Judged:
    part, time, work_s = job.fact(PART), judgement.time, None
    if time.running is not None and judgement.elapsed_s:
        ready, spinning = time.running + (time.cpu_wait or 0.0), judgement.spinning_share or 0.0
        work_s = judgement.elapsed_s * (ready * (1 - spinning) + (time.io or 0.0))
    if part and judgement.request:
        part = part_of_attempt(part, judgement.request.allocation)
    member = Member(
        part.rank if part else None,
        job.info.host,
        judgement.path,
        judgement.label,
        judgement.elapsed_s,
        work_s,
        judgement.finished,
    )
    return Judged(judgement, job.id, job.info, part, member)


def part_of_attempt(part: Part, allocation: Allocation) -> Part:
    """Two clusters may use one id, and so do the attempts of a job that was requeued."""
    size = part.size or (allocation.nodes if part.kind == "node" else None)
    return part._replace(of=f"{part.of} {allocation.cluster} {allocation.attempt}", size=size)


class _Piece(NamedTuple):
    part: Part
    started_at: float
    member: Member
    judgement: Judgement


def merge_parts(jobs: Iterable[Judged | Whole]) -> list[Judgement | Whole]:
    """A judgement for each job, in their order. The parts of a parallel job share one."""
    found: list[Judgement | Whole | dict[str, _Piece]] = []
    parallel: dict[object, dict[str, _Piece]] = {}
    for job in jobs:
        if not isinstance(job, Judged):
            found.append(job)
            continue
        judgement, _, info, part, member = job
        if part is None:
            found.append(judgement)
            continue
        pieces = parallel.setdefault((part.of, part.kind, info.user), {})
        if not pieces:
            found.append(pieces)
        # A snapshot of a live part has the uuid of the finished part.
        if info.uuid not in pieces or info.finished:
            pieces[info.uuid] = _Piece(part, info.started_at or 0.0, member, judgement)
    judgements: list[Judgement | Whole] = []
    for entry in found:
        judgements += map(_merge, _runs(entry.values())) if isinstance(entry, dict) else [entry]
    return judgements


def _runs(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    """Ids are reused, and jobs are requeued: a repeated or late part begins a new run."""
    run: dict[object, _Piece] = {}
    size, end = None, 0.0
    for piece in sorted(pieces, key=lambda piece: piece.started_at):
        differs = size and piece.part.size and piece.part.size != size
        is_late = piece.started_at > end + _CLOCKS_DIFFER_S
        if run and (piece.member.key in run or differs or is_late):
            yield list(run.values())
            run, size = {}, None
        run[piece.member.key], size = piece, piece.part.size or size
        end = max(end, piece.started_at + (piece.member.elapsed_s or 0.0))
    yield list(run.values())


def _merge(pieces: list[_Piece]) -> Judgement:
    pieces.sort(key=lambda piece: (piece.part.rank or 0, piece.member.host or ""))
    kind, size = pieces[0].part.kind, max(piece.part.size or 0 for piece in pieces) or None
    if len(pieces) == 1 and (size or 1) == 1 and not pieces[0].part.rank:
        return pieces[0].judgement
    parts, members = [piece.judgement for piece in pieces], _with_sleep_as_work(pieces)
    present = {member.rank for member in members if member.rank is not None}
    missing = sorted(set(range(size or max(present) + 1)) - present) if present else []
    may_spin = any(map(_may_spin_unseen, parts))
    # A node that the job never used is a fault of its request, and tells nothing of its work.
    working = [at for at, part in enumerate(parts) if kind == "rank" or _was_touched(part)]
    working = working or list(range(len(parts)))
    cpu_wait = max(part.time.cpu_wait or 0.0 for part in parts)
    imbalance, straggler = _balance([members[at] for at in working], cpu_wait)
    efficiencies = (None, None) if may_spin else _efficiencies(members, imbalance)
    label, agreement = _leading_label([parts[at] for at in working])
    alike = [piece for piece in pieces if piece.member.label == label]
    typical = sorted(alike, key=lambda piece: piece.judgement.confidence)[len(alike) // 2]
    slowed = max(parts, key=lambda part: part.interference["slowdown"] or 0)
    gaps = [gap for part in parts for gap in part.not_measured]
    if may_spin:
        gaps.append(UnseenSpinning(kind))
    own_kill = typical.judgement.out_of_memory
    advice = tuple(each for each in typical.judgement.advice if each != own_kill)
    # One rank cannot tell what the job has reserved.
    findings = [each for each in typical.judgement.findings if not each.id.startswith("unused-")]
    straggler_key, named_parts = None, list(zip(members, parts, strict=True))
    if straggler:
        findings, straggler_key = [_uneven(straggler, imbalance or 1), *findings], straggler.key
    if killed := first_killed(named_parts):
        advice = (killed, *advice)
    totals = _totals(typical.judgement, parts, shares_cpus=kind == "rank")
    whole = replace(
        _with_request(totals, pieces, size),
        label=label if agreement > _MAJORITY or label == "unknown" else "mixed",
        confidence=round(typical.judgement.confidence * agreement, 2),
        typical_part=typical.member,
        findings=tuple(findings),
        advice=advice,
        measure_next=tuple(
            Experiment.HALF_THE_RANKS if step == UsualFor("communication") else step
            for step in typical.judgement.measure_next
        ),
        peak_memory=summed_peak(named_parts),
        out_of_memory=killed,
        not_measured=tuple(gaps),
        interference=slowed.interference,
        highlights=(*([Rebalance(straggler)] if straggler else []), *slowed.highlights),
        own_delays=slowed.own_delays,
        saw_node=slowed.saw_node,
        ranks=Ranks(
            kind, size, len(members), missing, imbalance, straggler_key, members, *efficiencies
        ),
    )
    return with_unused(whole)


def _uneven(straggler: Member, imbalance: float) -> Found:
    figures = dict[str, float | str](part=straggler.name, factor=imbalance)
    return Found(
        "ranks", 1 - 1 / imbalance, None, round(imbalance + _SLACK, 1), figures, "imbalance"
    )


def _was_touched(node: Judgement) -> bool:
    if node.request is None or node.label not in ("idle", "unknown"):
        return True
    return was_touched(node.cpu_seconds or 0.0, node.elapsed_s or 0.0)


def _with_request(whole: Judgement, pieces: Sequence[_Piece], size: int | None) -> Judgement:
    requests = [piece.judgement.request for piece in pieces if piece.judgement.request]
    if len(requests) < len(pieces):
        return replace(whole, request=None)
    is_of_nodes, first = pieces[0].part.kind == "node", pieces[0].member
    has_all = not is_one_nodes(first.path) if is_of_nodes else len(pieces) == size
    request = of_parts(requests, [piece.member.host for piece in pieces], has_all=has_all)
    cpus = request.allocation.cpus if is_of_nodes and request.is_whole else None
    return replace(whole, request=request, cpus_allotted=cpus or whole.cpus_allotted)


def _with_sleep_as_work(pieces: Sequence[_Piece]) -> list[Member]:
    """Where ranks wait by spinning, one that sleeps longer than the others is outside MPI."""
    asleep_s = [(p.judgement.time.asleep or 0.0) * (p.member.elapsed_s or 0.0) for p in pieces]
    wakeful = pieces[asleep_s.index(min(asleep_s))].judgement
    if (wakeful.spinning_share or 0.0) < _WAITS_BY_SPINNING:
        return [piece.member for piece in pieces]
    return [
        member
        if member.work_s is None
        else member._replace(work_s=member.work_s + own_s - min(asleep_s))
        for (_, _, member, _), own_s in zip(pieces, asleep_s, strict=True)
    ]


def _leading_label(parts: Sequence[Judgement]) -> tuple[Label, float]:
    """And its share of the time of the parts that have a label."""
    seconds: dict[Label, float] = defaultdict(float)
    for part in parts:
        seconds[part.label] += 0.0 if part.label == "unknown" else part.elapsed_s or 0.0
    label = max(seconds, key=seconds.__getitem__)
    return label, seconds[label] / (sum(seconds.values()) or 1)


def _may_spin_unseen(part: Judgement) -> bool:
    if part.time.running is None or not part.elapsed_s:
        return True
    return part.spinning_share is None and part.time.running >= _RUNS_ENOUGH_TO_SPIN


def _balance(members: Sequence[Member], cpu_wait: float) -> tuple[float | None, Member | None]:
    """The most work over the mean, and the straggler if there is one."""
    work = [(member.work_s, member) for member in members if member.work_s is not None]
    if len(work) <= 1 or not (mean := sum(seconds for seconds, _ in work) / len(work)):
        return None, None
    most, busiest = max(work, key=lambda pair: pair[0])
    # Where ranks wait for CPUs, each also spins while its partner is held up. That stretches the
    # run, so the loss is then set against the work alone.
    is_crowded = cpu_wait > _CROWDED and most > _LEAST_WORK_SHARE * (busiest.elapsed_s or 0)
    whole_s = most if is_crowded else busiest.elapsed_s or 0
    least_lost_s = max(_LEAST_LOST_S, _LEAST_LOST_SHARE * whole_s)
    is_notable = most / mean > _NOTABLE_IMBALANCE and most - mean > least_lost_s
    return most / mean, busiest if is_notable else None


def _efficiencies(
    members: Sequence[Member], imbalance: float | None
) -> tuple[float | None, float | None]:
    elapsed_s = max(member.elapsed_s or 0.0 for member in members)
    if not imbalance or not elapsed_s:
        return None, None
    return 1 / imbalance, min(1.0, max(member.work_s or 0.0 for member in members) / elapsed_s)


def _totals(typical: Judgement, parts: list[Judgement], *, shares_cpus: bool) -> Judgement:
    """Amounts are summed, and shares and metrics averaged. Phases are the typical part's."""
    elapsed = [part.elapsed_s or 0.0 for part in parts]
    cpu = [part.cpu_seconds or 0.0 for part in parts]
    codes = [part.exit_code for part in parts if part.exit_code is not None]
    paths = [part.path for part in parts]
    endings = {part.ended for part in parts}
    times = zip(*(part.time for part in parts), strict=True)
    return replace(
        typical,
        path=commonpath(paths) if len(set(map(isabs, paths))) == 1 else typical.path,
        elapsed_s=max(elapsed),
        exit_code=max(codes, key=bool, default=None),
        ended=next((ending for ending in _WORST_FIRST if ending in endings), None),
        finished=all(part.finished for part in parts),
        time=TimeShares(*(_mean(shares, elapsed) for shares in times)),
        cpu_seconds=sum(cpu),
        cpus_used=sum(cpu) / max(elapsed) if max(elapsed) else None,
        # Ranks may be allowed on the same CPUs, and under the same limit.
        cpus_allotted=None if shares_cpus else _sum([part.cpus_allotted for part in parts]),
        memory_limit=None,
        hotspots=_hotspots(parts),
        lines=_mean_shares([part.lines for part in parts], elapsed, lambda line: line[:3]),
        waits=_mean_shares([part.waits for part in parts], elapsed, lambda wait: wait[:2]),
        mpi_calls=_mean_shares([part.mpi_calls for part in parts], elapsed, lambda c: c.call),
        processes=(),
        threads=(),
        counts={name: _sum([part.counts.get(name) for part in parts]) for name in typical.counts},
        metrics={k: _mean([part.metrics.get(k) for part in parts], cpu) for k in typical.metrics},
        metric_intervals={},
    )


def _hotspots(parts: Sequence[Judgement]) -> tuple[Hotspot, ...]:
    sampled_s = sum(part.cpu_seconds or 0.0 for part in parts if part.hotspots) or 1
    shares = Counter[tuple[str | None, str]]()
    for part in parts:
        cpu_s = part.cpu_seconds or 0.0
        shares.update({(s.function, s.library): s.share * cpu_s / sampled_s for s in part.hotspots})
    return tuple(Hotspot(*place, share) for place, share in shares.most_common(MOST_HOTSPOTS))


def _mean_shares(
    by_part: Sequence[Sequence[Shared]], elapsed: Sequence[float], key: Callable[[Shared], object]
) -> tuple[Shared, ...]:
    """Each keeps the details of the part in which its share is largest."""
    shares, largest = defaultdict[object, float](float), dict[object, Shared]()
    for items, elapsed_s in zip(by_part, elapsed, strict=True):
        for item in items:
            shares[key(item)] += item.share * elapsed_s / (sum(elapsed) or 1)
            largest[key(item)] = max(largest.get(key(item), item), item, key=lambda x: x.share)
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)[:MOST_LINES]
    return tuple(largest[each]._replace(share=shares[each]) for each in ranked)


def _sum(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values))


def _mean(values: Sequence[float | None], weights: Sequence[float]) -> float | None:
    known = [(v, weight) for v, weight in zip(values, weights, strict=True) if v is not None]
    total = sum(weight for _, weight in known)
    return sum(value * weight for value, weight in known) / total if total else None
