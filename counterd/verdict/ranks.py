"""The ranks or nodes of a parallel job as one verdict: what is missing, and who holds it up."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from os.path import commonpath
from statistics import fmean
from typing import NamedTuple

from counterd.base.words import duration, percent, plural
from counterd.classifiers.core.finding import Label
from counterd.store.reader import Job
from counterd.store.service import Part
from counterd.verdict.judge import judge
from counterd.verdict.judgement import Hotspot, TimeShares, Verdict
from counterd.verdict.timeline import join, read_windows

_NOTABLE_IMBALANCE, _LEAST_LOST_SHARE, _LEAST_LOST_S = 1.15, 0.1, 0.1
_MOST_LISTED, _CLOCKS_DIFFER_S = 12, 3600


class Member(NamedTuple):
    rank: int | None
    host: str | None
    path: str
    label: Label
    elapsed_s: float | None
    work_s: float | None  # wall time neither asleep nor spinning for others
    finished: bool


class Ranks(NamedTuple):
    kind: str  # rank or node
    size: int | None
    found: int
    missing: list[int]  # ranks; of nodes, only `size` and `found` tell
    imbalance: float | None  # the most work over the mean work
    straggler: int | str | None  # a rank, or a host
    members: list[Member]


class _Piece(NamedTuple):
    part: Part
    uuid: str
    started_at: float
    member: Member
    verdict: Verdict
    sees_spinning: bool

    @property
    def key(self) -> int | str | None:
        return self.member.host if self.part.rank is None else self.part.rank

    @property
    def name(self) -> str:
        where = f"rank {self.part.rank} on " * (self.part.rank is not None)
        return f"{where}{self.member.host}"


def judge_together(jobs: Iterable[Job], judge: Callable[[Job], Verdict] = judge) -> list[Verdict]:
    """A verdict for each job, in their order. The parts of a parallel job share one."""
    found: dict[object, Verdict | dict[str, _Piece]] = {}
    for number, job in enumerate(jobs):
        if "part" not in job.facts:
            found[number] = judge(job)
            continue
        piece = _piece(job, judge(job))
        pieces = found.setdefault((piece.part.of, piece.part.kind, job.info.user), {})
        assert isinstance(pieces, dict)
        if piece.uuid not in pieces or piece.member.finished:
            pieces[piece.uuid] = piece
    verdicts: list[Verdict] = []
    for entry in found.values():
        verdicts += map(_merge, _runs(entry.values())) if isinstance(entry, dict) else [entry]
    return verdicts


def _piece(job: Job, verdict: Verdict) -> _Piece:
    part, info = Part(*map(job.facts["part"].get, Part._fields)), job.info
    work_s, sees_spinning = None, False
    if verdict.time.running is not None and verdict.elapsed_s:
        running, cpu_wait, io, _ = (share or 0.0 for share in verdict.time)
        samples = join(read_windows(job)).samples
        spinning = min(1.0, samples.share("communication") + samples.share("sync"))
        work_s = verdict.elapsed_s * ((running + cpu_wait) * (1 - spinning) + io)
        sees_spinning = bool(samples.samples) or running < 0.5
    figures = verdict.label, verdict.elapsed_s, work_s, verdict.finished
    member = Member(part.rank, info.host, verdict.path, *figures)
    return _Piece(part, info.uuid, info.started_at or 0.0, member, verdict, sees_spinning)


def _runs(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    """Ids come round again, and jobs are requeued: a repeated or late part begins a new run."""
    run: dict[object, _Piece] = {}
    size, end = None, 0.0
    for piece in sorted(pieces, key=lambda piece: piece.started_at):
        differs = size and piece.part.size and piece.part.size != size
        if run and (piece.key in run or differs or piece.started_at > end + _CLOCKS_DIFFER_S):
            yield list(run.values())
            run, size = {}, None
        run[piece.key], size = piece, piece.part.size or size
        end = max(end, piece.started_at + (piece.member.elapsed_s or 0.0))
    yield list(run.values())


def _merge(pieces: list[_Piece]) -> Verdict:
    pieces.sort(key=lambda piece: (piece.part.rank or 0, piece.member.host or ""))
    kind, size = pieces[0].part.kind, max(piece.part.size or 0 for piece in pieces) or None
    if len(pieces) == 1 and (size or 1) == 1 and not pieces[0].part.rank:
        return pieces[0].verdict
    verdicts = [piece.verdict for piece in pieces]
    present = {piece.part.rank for piece in pieces if piece.part.rank is not None}
    missing = sorted(set(range(size or max(present) + 1)) - present) if present else []
    imbalance, straggler = _balance(pieces)
    ranks = Ranks(
        *(kind, size, len(pieces), missing, imbalance),
        straggler=straggler and straggler.key,
        members=[piece.member for piece in pieces],
    )
    seconds: dict[Label, float] = defaultdict(float)
    for verdict in verdicts:
        seconds[verdict.label] += (verdict.elapsed_s or 0.0) * (verdict.label != "unknown")
    label = max(seconds, key=seconds.__getitem__)
    agreement = seconds[label] / (sum(seconds.values()) or 1)
    alike = sorted((p for p in pieces if p.verdict.label == label), key=_confidence)
    typical = alike[len(alike) // 2]
    slowed = max(verdicts, key=lambda verdict: verdict.interference.get("slowdown") or 0)
    advice = typical.verdict.advice
    if straggler:
        advice = (f"spread the work more evenly, or look at {straggler.name}", *advice)
    sections = {**typical.verdict.sections, f"{kind.title()}s": _lines(ranks, pieces, straggler)}
    for heading in ("Verdict", "Neighbours"):
        sections[heading] = slowed.sections.get(heading, ())
    unseen = f"whether some {kind}s spin while they wait for others: there are no timer samples"
    not_measured = [text for verdict in verdicts for text in verdict.not_measured]
    not_measured += [unseen] * (not all(piece.sees_spinning for piece in pieces))
    return replace(
        _totals(typical.verdict, verdicts, shares_cpus=kind == "rank"),
        label=label if agreement > 0.5 or label == "unknown" else "mixed",
        confidence=round(typical.verdict.confidence * agreement, 2),
        evidence=tuple(f"{typical.name}: {text}" for text in typical.verdict.evidence),
        advice=advice,
        not_measured=tuple(dict.fromkeys(not_measured))[:_MOST_LISTED],
        interference=slowed.interference,
        ranks=ranks,
        sections=sections,
    )


def _confidence(piece: _Piece) -> float:
    return piece.verdict.confidence


def _balance(pieces: list[_Piece]) -> tuple[float | None, _Piece | None]:
    work = [(piece.member.work_s, piece) for piece in pieces if piece.member.work_s is not None]
    if len(work) < 2 or not (mean := fmean(seconds for seconds, _ in work)):
        return None, None
    most, busiest = max(work, key=lambda pair: pair[0])
    least_lost_s = max(_LEAST_LOST_S, _LEAST_LOST_SHARE * (busiest.member.elapsed_s or 0))
    is_notable = most / mean > _NOTABLE_IMBALANCE and most - mean > least_lost_s
    return most / mean, busiest if is_notable else None


def _totals(typical: Verdict, verdicts: list[Verdict], *, shares_cpus: bool) -> Verdict:
    """Amounts are summed, and shares and metrics averaged. Phases are the typical part's."""
    elapsed = [verdict.elapsed_s or 0.0 for verdict in verdicts]
    cpu = [verdict.cpu_seconds or 0.0 for verdict in verdicts]
    codes = [verdict.exit_code for verdict in verdicts if verdict.exit_code is not None]
    hot = Counter[tuple[str | None, str]]()
    sampled_s = sum(s for verdict, s in zip(verdicts, cpu, strict=True) if verdict.hotspots) or 1
    for verdict, cpu_s in zip(verdicts, cpu, strict=True):
        hot.update({spot[:2]: spot.share * cpu_s / sampled_s for spot in verdict.hotspots})
    memory = _sum([verdict.peak_memory for verdict in verdicts])
    return replace(
        typical,
        path=commonpath([verdict.path for verdict in verdicts])
        if len({verdict.path[:1] == "/" for verdict in verdicts}) == 1
        else typical.path,
        elapsed_s=max(elapsed),
        exit_code=max(codes, key=bool, default=None),
        finished=all(verdict.finished for verdict in verdicts),
        time=TimeShares(*(_mean([v.time[at] for v in verdicts], elapsed) for at in range(4))),
        cpu_seconds=sum(cpu),
        cpus_used=sum(cpu) / max(elapsed) if max(elapsed) else None,
        # Ranks may be allowed on the same CPUs, and under the same limit.
        cpus_allotted=None if shares_cpus else _sum([v.cpus_allotted for v in verdicts]),
        peak_memory=None if memory is None else round(memory),
        memory_limit=None,
        hotspots=tuple(Hotspot(*place, share) for place, share in hot.most_common(10)),
        counts={name: _sum([v.counts.get(name) for v in verdicts]) for name in typical.counts},
        metrics={k: _mean([v.metrics.get(k) for v in verdicts], cpu) for k in typical.metrics},
        metric_intervals={},
    )


def _sum(values: Sequence[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values))


def _mean(values: Sequence[float | None], weights: Sequence[float]) -> float | None:
    known = [(v, weight) for v, weight in zip(values, weights, strict=True) if v is not None]
    total = sum(weight for _, weight in known)
    return sum(value * weight for value, weight in known) / total if total else None


def _lines(ranks: Ranks, pieces: list[_Piece], straggler: _Piece | None) -> tuple[str, ...]:
    whole = plural(ranks.size or ranks.found, ranks.kind)
    labels = Counter(member.label for member in ranks.members).most_common(4)
    found = f"{ranks.found} of {whole}" if ranks.size and ranks.found < ranks.size else whole
    lines = [f"{found}: {', '.join(f'{count} {label}' for label, count in labels)}"]
    if ranks.missing:
        lines.append(f"missing, and in none of these figures: rank {_ranges(ranks.missing)}")
    if cut := [piece.name for piece in pieces if not piece.member.finished]:
        lines.append(f"still running, or cut short: {', '.join(cut[:_MOST_LISTED])}")
    if ranks.imbalance and straggler and (most := straggler.member.work_s):
        lines.append(
            f"imbalance {ranks.imbalance:.2f}: the straggler, {straggler.name}, worked for"
            f" {duration(most)}; the mean is {duration(most / ranks.imbalance)}"
        )
    elif ranks.imbalance:
        lines.append(
            f"no straggler: the busiest worked {percent(ranks.imbalance - 1)} over the mean"
        )
    return tuple(lines)


def _ranges(numbers: list[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(texts[:_MOST_LISTED]) + ", ..." * (len(texts) > _MOST_LISTED)
