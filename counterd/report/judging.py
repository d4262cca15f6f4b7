"""Verdicts on jobs: the way into the analysis for everything above."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

from counterd.base.decoding import decode
from counterd.inputs.jobs import Progress, Skipped
from counterd.report.verdict import Verdict
from counterd.report.worded import Interference
from counterd.report.wording.advice import advice_sentences, next_step_sentence
from counterd.report.wording.evidence import evidence_sentence
from counterd.report.wording.findings import finding_in_words
from counterd.report.wording.gaps import gap_sentence, remark_sentence
from counterd.report.wording.neighbours import own_delay_sentence
from counterd.report.wording.ranks import MOST_LISTED
from counterd.report.wording.resemblance import resemblance_sections
from counterd.report.wording.sections import sections_of
from counterd.store.facts import USE, Fact
from counterd.store.reader import Job
from counterd.store.service import PART
from counterd.store.writer import JobWriter
from counterd.verdict.batch import judge_each
from counterd.verdict.judge import RULES_VERSION, judge_alone, judge_job
from counterd.verdict.judgement import Assessment, Judgement
from counterd.verdict.ranks import Judged, judged, merge_parts
from counterd.verdict.resemblance import add_resemblance, match_of
from counterd.verdict.use import use_over_time
from counterd.verdict.whole_jobs import joined

# Its shape is that of the counterd that wrote it, so it is decoded only if the rules are ours.
VERDICT = Fact[object]("verdict")
_REQUIRED = ("name", "label", "confidence", "basis", "evidence", "interference")


def judge(job: Job) -> Verdict:
    """The whole verdict, judged anew."""
    return verdict_of(judge_job(job))


def judge_together(jobs: Iterable[Job]) -> list[Verdict]:
    """A verdict for each job, in their order. The parts of a parallel job share one."""
    return list(map(verdict_of, merge_parts(judged(job, judge_job(job)) for job in jobs)))


def judge_files(
    paths: Sequence[Path],
    *,
    skipped: Skipped | None = None,
    progress: Progress | None = None,
    merge: bool = False,
) -> list[Verdict]:
    """Among several files, or with `merge`, the parts of a parallel job get one verdict."""
    found = judge_each(paths, skipped, progress, saved=_saved_and_matched)
    wholes: Sequence[Judgement | Verdict]
    if merge or len(paths) > 1 or any(path.is_dir() for path in paths):
        wholes = merge_parts(found)
    else:
        wholes = [each.judgement if isinstance(each, Judged) else each for each in found]
    kept = filter(None, joined(wholes))
    return [verdict_of(each) if isinstance(each, Judgement) else each for each in kept]


def saved_verdict(job: Job, only: Collection[str] = ()) -> Verdict:
    """The verdict without what the job resembles. Quick for a file that carries a current one.

    It is quicker still with `only`, the optional fields that the caller reads.
    """
    return _if_current(job, only) or verdict_of(judge_alone(job))


def _if_current(job: Job, only: Collection[str] = ()) -> Verdict | None:
    saved = job.fact(VERDICT)
    if isinstance(saved, dict) and saved.get("rules") == RULES_VERSION:
        with suppress(ValueError):
            wanted = {key: saved[key] for key in (*_REQUIRED, *only) if key in saved}
            return decode(Verdict, {**(wanted if only else saved), "path": str(job.path)})
    return None


def _saved_and_matched(job: Job) -> Verdict | None:
    """Not for a part or a task, whose verdict depends on the others."""
    if not (verdict := _if_current(job)) or not verdict.finished:
        return None
    told, part = verdict.request and verdict.request.allocation, job.fact(PART)
    is_whole = not part or (told and part.kind == "node" and (part.size or told.nodes) == 1)
    if not is_whole or (told and told.array):
        return None
    found = match_of(job, verdict)
    verdict = replace(verdict, recognised=found.recognised, resembles=found.resembles)
    sections = {**verdict.sections, **resemblance_sections(verdict, found.likeness)}
    return replace(verdict, sections=sections)


def store_verdict(writer: JobWriter, *, with_resemblance: bool = False) -> Verdict:
    """Judge a job and keep the verdict in its file. What it resembles is never kept."""
    job = writer.job()
    judgement = judge_alone(job)
    verdict = verdict_of(judgement)
    writer.set_fact(VERDICT, {**verdict.to_dict(), "path": None, "rules": RULES_VERSION})
    writer.set_fact(USE, use_over_time(job))
    return verdict_of(add_resemblance(job, judgement)) if with_resemblance else verdict


def verdict_of(judgement: Judgement) -> Verdict:
    """The judgement's figures as they are, and each of its records in words."""
    shared = {field.name: getattr(judgement, field.name) for field in fields(Assessment)}
    whose = f"{judgement.typical_part.name}: " if judgement.typical_part else ""
    gaps = tuple(dict.fromkeys(map(gap_sentence, judgement.not_measured)))
    own = list(map(own_delay_sentence, judgement.own_delays))
    findings = tuple(map(finding_in_words, judgement.findings))
    advice = [text for each in judgement.advice for text in advice_sentences(each)]
    fixes = [each.fix for each in findings]
    if judgement.out_of_memory:
        fixes.insert(0, advice.pop(0))
    return replace(
        Verdict(**shared),
        evidence=tuple(whose + evidence_sentence(fact) for fact in judgement.evidence),
        findings=findings,
        advice=(*fixes, *advice),
        not_measured=gaps[:MOST_LISTED] if judgement.ranks else gaps,
        measure_next=tuple(filter(None, map(next_step_sentence, judgement.measure_next))),
        remarks=tuple(map(remark_sentence, judgement.remarks)),
        interference=Interference(**judgement.interference, own=own),
        sections=sections_of(judgement),
    )
