"""The page of one job, or of several."""

from collections import Counter
from collections.abc import Sequence

from counterd.base.words import clock, duration, percent, plural, size
from counterd.classifiers.core.metrics import LEVEL_ONE, SHARES, WHOLE_PIPELINE
from counterd.report.coverage import MEANINGS, add_coverage
from counterd.report.described import Described
from counterd.report.flame_graph import MOST_BOXES
from counterd.report.job_places import add_flame_graph, add_lines, add_waits, add_workers
from counterd.report.page import Page, Tag
from counterd.report.pieces import add_skipped, add_table, cut_to, moment, share_bar
from counterd.report.source import Excerpt
from counterd.report.terminal import LEAST_SHOWN, TIME_WORDS, ending, fixes, headline, main_place
from counterd.report.verdict import Verdict
from counterd.report.wording.gpu import short_name
from counterd.report.wording.neighbours import TENTHS_BELOW_S
from counterd.report.wording.ranks import ranks_heading
from counterd.report.wording.roofline import method_of, point_name
from counterd.verdict.detail import MOST_DETAILED, Detail

_BASES = {
    "accounting": "the kernel's accounting",
    "sampling": "timer samples",
    "counters": "hardware counters",
    "gpu": "the GPU's measurements",
}
_SAMPLED_MIX = {
    "near_float": "floating point",
    "near_integer": "integer",
    "near_move": "moves",
    "near_branch": "branches",
    "near_divide": "divisions",
}
_COUNTED_MIX = ("load_share", "store_share", "branch_share", "vector_share")
_SHOWN_BELOW = {
    "Ended",
    "Verdict",
    "Neighbours",
    "Recognised",
    "Resembles",
    "GPU",
    "Kernels",
    "Ranks",
    "Nodes",
}
_MOST_ROWS, _MOST_JOBS, _LONGEST_TITLE, _LONGEST_COMMAND = 32, 2000, 120, 2000
_MOST_OPEN_JOBS, _MOST_OPEN_PHASES, _LONGEST_NAME, _LONGEST_FUNCTION = 3, 8, 60, 160
_FEWEST_BOXES = 1000  # in each job's flame graph


def jobs_page(jobs: Sequence[Described], skipped: Sequence[str] = ()) -> Page:
    most_boxes = max(MOST_BOXES // len(jobs), _FEWEST_BOXES)
    if len(jobs) == 1 and jobs[0].detail:
        page = _job_page(jobs[0].verdict, jobs[0].detail, jobs[0].source, most_boxes)
    else:
        page = _overview([job.verdict for job in jobs])
        page.heading("Each job")
        for number, (verdict, detail, source) in enumerate(jobs, 1):
            if detail:
                inner = _job_page(verdict, detail, source, most_boxes)
                inner.title, inner.subtitle = f"{number}. {inner.title}", headline(verdict)
                page.folded(inner, is_open=len(jobs) <= _MOST_OPEN_JOBS)
        if len(jobs) > MOST_DETAILED:
            page.aside(f"These are the first {MOST_DETAILED}. Name another to see it in full.")
    return add_skipped(page, skipped)


def _overview(verdicts: Sequence[Verdict]) -> Page:
    labels = [verdict.label for verdict in verdicts]
    counts = dict(Counter(labels).most_common())
    page = Page(plural(len(verdicts), "job"))
    said = ", ".join(f"{count} {label}" for label, count in counts.items())
    page.summary(f"By what limits them: {said}.", next(iter(counts)))
    rows = [
        [
            number,
            cut_to(verdict.name, _LONGEST_NAME),
            Tag(verdict.label),
            None if verdict.label == "unknown" else percent(verdict.confidence),
            None if verdict.elapsed_s is None else duration(verdict.elapsed_s),
            None if verdict.cpus_used is None else f"{verdict.cpus_used:.1f}",
            verdict.peak_memory and size(verdict.peak_memory),
            _lost(verdict),
        ]
        for number, verdict in enumerate(verdicts[:_MOST_JOBS], 1)
    ]
    header = ["", "job", "limit", "confidence", "run time", "CPUs", "memory", "lost to others"]
    return add_table(page, header, rows, len(verdicts))


def _job_page(verdict: Verdict, detail: Detail, source: Sequence[Excerpt], most_boxes: int) -> Page:
    page = Page(cut_to(verdict.name, _LONGEST_TITLE), _subtitle(verdict, detail))
    page.summary(headline(verdict), verdict.label)
    _add_tiles(page, verdict)
    others = [pair for pair in verdict.sections.items() if pair[0] not in _SHOWN_BELOW]
    first = [("Fix", fixes(verdict)), ("Evidence", verdict.evidence)]
    page.fields([*first, *others, ("Measure next", verdict.measure_next)])
    add_lines(page, verdict, source)
    add_waits(page, verdict)
    add_flame_graph(page, detail, most_boxes)
    _add_ranks(page, verdict, detail)
    _add_timeline(page, verdict, detail)
    _add_time(page, verdict)
    add_workers(page, verdict)
    _add_gpu(page, verdict)
    _add_pipeline(page, verdict)
    _add_rooflines(page, detail)
    _add_resemblance(page, verdict)
    add_coverage(page, verdict, detail)
    _add_origin(page, verdict, detail)
    return page


def _subtitle(verdict: Verdict, detail: Detail) -> str:
    info, ranks = detail.info, verdict.ranks
    parts = [
        plural(ranks.found, ranks.kind)
        if ranks
        else info.host and cut_to(info.host, _LONGEST_NAME),
        info.started_at and moment(info.started_at),
        ending(verdict),
        verdict.label != "unknown" and f"judged from {_BASES[verdict.basis]}",
    ]
    return " · ".join(str(part) for part in parts if part)


def _add_tiles(page: Page, verdict: Verdict) -> None:
    used, allotted, ipc = verdict.cpus_used, verdict.cpus_allotted, verdict.metrics.get("ipc")
    tiles = {
        "Run time": verdict.elapsed_s and duration(verdict.elapsed_s),
        "CPUs used": used is not None and f"{used:.1f}" + (f" of {allotted:g}" if allotted else ""),
        "Peak memory": verdict.peak_memory and size(verdict.peak_memory),
        "Instructions a cycle": ipc and f"{ipc:.2f}",
        "Lost to neighbours": _lost(verdict),
        "Imbalance": verdict.ranks and verdict.ranks.imbalance and f"{verdict.ranks.imbalance:.2f}",
    }
    if known := [(name, value) for name, value in tiles.items() if value]:
        page.tiles(known)


def _lost(verdict: Verdict) -> str | None:
    found = verdict.interference
    if found["detected"] is None:
        return None
    return duration(found["lost_s"] or 0.0) if found["detected"] else "none"


def _add_ranks(page: Page, verdict: Verdict, detail: Detail) -> None:
    if not (ranks := verdict.ranks):
        return
    from counterd.report.job_plots import rank_work

    heading = ranks_heading(ranks)
    page.heading(heading).items(verdict.sections[heading])
    if any(member.work_s for member in ranks.members):
        page.figure(rank_work(ranks), "Work is the time neither asleep nor spinning for others.")
    members = sorted(ranks.members, key=lambda member: -(member.work_s or 0))[:_MOST_ROWS]
    rows = [
        [m.rank, m.host, Tag(m.label), *(s and duration(s) for s in (m.elapsed_s, m.work_s))]
        for m in members
    ]
    busiest = Page(f"The {heading.lower()}", "the busiest first")
    page.folded(
        add_table(busiest, ["rank", "host", "limit", "run time", "work"], rows, ranks.found)
    )
    if detail.part:
        whose = detail.part.name
        page.aside(f"The timeline, the roofline and what was measured are those of {whose}.")


def _add_timeline(page: Page, whole: Verdict, detail: Detail) -> None:
    own, others = detail.judgement, detail.other_jobs
    neighbours = list(whole.sections.get("Neighbours", ()))
    if others.on_the_node:
        count = plural(others.on_the_node, "other job")
        neighbours.append(f"{count} ran on the node, {others.on_its_cpus} of them on its CPUs")
    if detail.curves.keys() - {"read", "written"}:
        from counterd.report.job_plots import timeline

        page.heading(f"Timeline of {detail.part.name}" if detail.part else "Timeline")
        page.figure(timeline(own, detail.curves), alt="The job's phases and use, over time")
    page.fields([("Neighbours", neighbours)])
    if len(own.phases) > 1:
        tenths = own.phases[-1].end_s < TENTHS_BELOW_S
        rows = [
            [
                *(clock(at, tenths=tenths) for at in (phase.start_s, phase.end_s)),
                Tag(phase.label),
                None if phase.label == "unknown" else percent(phase.confidence),
                main_place(phase),
            ]
            for phase in own.phases
        ]
        header = ["from", "to", "phase", "confidence", "mostly in"]
        if len(rows) > _MOST_OPEN_PHASES:
            page.folded(add_table(Page(plural(len(rows), "phase")), header, rows, len(rows)))
        else:
            add_table(page, header, rows, len(rows))


def _add_time(page: Page, verdict: Verdict) -> None:
    if any(verdict.time) or verdict.hotspots:
        page.heading("Where the time went")
    if any(verdict.time):
        page.shares(dict(zip(TIME_WORDS, verdict.time, strict=True)))
    if spots := [each for each in verdict.hotspots if each.share >= LEAST_SHOWN]:
        rows = [
            [
                cut_to(each.function or "(no symbol)", _LONGEST_FUNCTION),
                each.library,
                share_bar(each.share),
            ]
            for each in spots
        ]
        page.table(["hot function", "in", "share of its own code's time"], rows)


def _add_gpu(page: Page, verdict: Verdict) -> None:
    if not verdict.gpu:
        return
    page.heading("GPU kernels" if verdict.gpu.kernels else "GPU")
    page.fields([("Device", verdict.sections.get("GPU", ()))])
    uses = ("compute", "memory", "occupancy")
    rows = [
        [
            short_name(kernel.name),
            share_bar(kernel.share, kernel.label if kernel.reason else ""),
            f"{kernel.launches:,.0f}",
            kernel.seconds and duration(kernel.seconds),
            *(percent(kernel.signals[n]) if n in kernel.signals else None for n in uses),
            Tag(kernel.label) if kernel.reason else None,
        ]
        for kernel in verdict.gpu.kernels[:_MOST_ROWS]
    ]
    header = ["kernel", "share of GPU time", "launches", "time", *uses, "limit"]
    add_table(page, header, rows, len(verdict.gpu.kernels))


def _add_pipeline(page: Page, verdict: Verdict) -> None:
    metrics, profile = verdict.metrics, verdict.profile
    if shares := [name for name in SHARES if metrics.get(name) is not None]:
        page.heading("Top-down")
        if set(LEVEL_ONE) <= set(shares):
            top = [name for name in shares if name in WHOLE_PIPELINE]
            page.shares({name.replace("_", " "): metrics[name] for name in top})
        rows = [[n.replace("_", " "), MEANINGS[n], share_bar(metrics[n])] for n in shares]
        page.table(["part", "meaning", "share of the pipeline"], rows)
    counted = [name for name in _COUNTED_MIX if metrics.get(name) is not None]
    if {"load_share", "store_share", "vector_share"} & set(counted):
        rows = [[MEANINGS[name], share_bar(metrics[name])] for name in counted]
        page.heading("Instruction mix").table(["from hardware counters", "share"], rows)
    elif profile.keys() >= _SAMPLED_MIX.keys():
        mix = {words: profile[name] for name, words in _SAMPLED_MIX.items()}
        rest = 1 - sum(mix.values())
        page.heading("Instruction mix").shares({**mix, "other": rest if rest > LEAST_SHOWN else 0})
        page.aside(
            "An estimate from the instructions around each timer sample, so weighted by time."
            f" Of them, {percent(profile['near_load'])} load from memory"
            f" and {percent(profile['near_store'])} store to it."
        )


def _add_rooflines(page: Page, detail: Detail) -> None:
    for found in detail.rooflines:
        from counterd.report.job_plots import roofline

        page.heading("Roofline").figure(roofline(found), method_of(found))
        rows = [[point_name(p), p.gflops, p.gb_s, p.intensity] for p in found.points]
        page.table(["", "GFLOP/s", "GB/s", "FLOPs a byte"], rows)


def _add_resemblance(page: Page, verdict: Verdict) -> None:
    if not verdict.resembles:
        return
    page.heading("What it resembles")
    page.fields([("Recognised as", verdict.sections.get("Recognised", ()))])
    page.fields([("Resembles", verdict.sections.get("Resembles", ()))])
    if verdict.resembles[0].basis != "accounting":
        rows = [[r.name, r.title, f"{r.distance:.2f}"] for r in verdict.resembles]
        page.table(["nearest references", "what it does", "distance"], rows)


def _add_origin(page: Page, verdict: Verdict, detail: Detail) -> None:
    info, machine = detail.info, detail.machine
    hardware = [detail.processor]
    if machine:
        hardware += [
            plural(machine.cpus, "CPU") if machine.cpus else None,
            size(machine.memory) if machine.memory else None,
            "virtual" if machine.virtual else None,
            f"Linux {machine.kernel}" if machine.kernel else None,
        ]
    is_ours = info.origin in ("run", "attach", "daemon")
    facts = {
        "Command": info.command and cut_to(info.command, _LONGEST_COMMAND),
        "User": info.user,
        "Machine": ", ".join(filter(None, hardware)),
        "Measured by": f"counterd {info.origin}" if is_ours else info.origin,
        "File": verdict.path,
    }
    page.heading("The recording").fields((name, text) for name, text in facts.items() if text)
