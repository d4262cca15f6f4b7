"""The parts of a job's page that say where in the program, and in whom, its time went."""

from collections.abc import Sequence

from counterd.base.words import clock, duration, percent, size
from counterd.classifiers.core.sampling import LEAST_SAMPLES
from counterd.report.flame_graph import Box, WeightedStack, flame_graph
from counterd.report.page import Bar, Page, Tag
from counterd.report.pieces import add_table, cut_to, share_bar
from counterd.report.source import Excerpt
from counterd.report.verdict import Verdict
from counterd.report.wording.lines import shortened, source_place
from counterd.report.wording.neighbours import TENTHS_BELOW_S
from counterd.verdict.call_tree import Frame
from counterd.verdict.detail import Detail

_MOST_ROWS, _LONGEST_TARGET = 12, 160


def add_lines(page: Page, verdict: Verdict, excerpts: Sequence[Excerpt]) -> None:
    if not verdict.lines:
        return
    rows = [
        [
            source_place(line.file, line.line),
            shortened(line.function),
            share_bar(line.share, line.label),
            Tag(line.label),
            None if line.interpreter is None else percent(line.interpreter),
        ]
        for line in verdict.lines
    ]
    header = ["line", "function", "share of the job's time", "limit", "in the interpreter"]
    add_table(page.heading("Your lines"), header, rows, len(rows))
    page.aside("A line's share includes the libraries that it called and the waits that it began.")
    for excerpt in excerpts:
        if excerpt.withheld:
            page.note(f"{excerpt.file} is not shown: {excerpt.withheld}.")
            continue
        marks = {
            line.line: Bar(percent(line.share), line.share, line.label)
            for line in verdict.lines
            if line.file == excerpt.file and line.line
        }
        page.source(excerpt.file, excerpt.lines, marks)


def add_flame_graph(page: Page, detail: Detail, most_boxes: int) -> None:
    if sum(stack.samples for stack in detail.stacks) < LEAST_SAMPLES:
        return
    phases = detail.judgement.phases
    tenths = all(each.end_s < TENTHS_BELOW_S for each in phases)
    names = [
        f"{clock(each.start_s, tenths=tenths)} to {clock(each.end_s, tenths=tenths)}, {each.label}"
        for each in phases
    ]
    boxes = {frame: _box(frame) for frame in {f for stack in detail.stacks for f in stack.frames}}
    stacks = (
        WeightedStack(
            [boxes[f] for f in each.frames], each.seconds, each.samples, each.cause, each.phase
        )
        for each in detail.stacks
    )
    page.heading(f"Flame graph of {detail.part.name}" if detail.part else "Flame graph")
    unit = "s" if phases else "samples"
    page.flame_graph(flame_graph(stacks, unit=unit, phases=names, most_boxes=most_boxes))
    page.aside(
        "Each box calls those below it. Its width is its share of the wall time, without waits for"
        " a CPU, and its colour is the main cause. Your own code is in bold. Click a box to zoom"
        " in."
    )


def _box(frame: Frame) -> Box:
    """The user's functions are split by line, and those of libraries are not."""
    if frame.is_own and frame.file:
        return Box(frame.function, f"{frame.file}:{frame.line or '?'}", is_own=True)
    return Box(frame.function, frame.library or frame.file or "", frame.is_own)


def add_waits(page: Page, verdict: Verdict) -> None:
    if verdict.waits:
        rows = [
            [
                wait.kind,
                wait.target and cut_to(wait.target, _LONGEST_TARGET),
                wait.file_system,
                wait.call,
                source_place(wait.file, wait.line),
                f"~{wait.calls:,} of {size(wait.mean_bytes)}"
                if wait.calls and wait.mean_bytes
                else None,
                share_bar(wait.share),
            ]
            for wait in verdict.waits
        ]
        header = ["kind", "on", "file system", "call", "from", "reads and writes", "share of time"]
        add_table(page.heading("Waits"), header, rows, len(rows))
    if verdict.mpi_calls:
        calls = [[each.call, share_bar(each.share, "communication")] for each in verdict.mpi_calls]
        page.heading("In MPI").table(["call", "share of time"], calls)


def add_workers(page: Page, verdict: Verdict) -> None:
    shares_a_process = len({each.pid for each in verdict.threads}) < len(verdict.threads)
    if len(verdict.processes) > 1 or shares_a_process:
        page.heading("Who did the work")
    if len(verdict.processes) > 1:
        rows = [
            [each.name, duration(each.cpu_seconds), share_bar(each.share)]
            for each in verdict.processes[:_MOST_ROWS]
        ]
        add_table(page, ["program", "CPU time", "share"], rows, len(verdict.processes))
    if shares_a_process:
        threads = [
            [each.name, each.pid, each.tid, duration(each.cpu_seconds), share_bar(each.share)]
            for each in verdict.threads[:_MOST_ROWS]
        ]
        header = ["thread", "pid", "tid", "CPU time", "share"]
        add_table(page, header, threads, len(verdict.threads))
