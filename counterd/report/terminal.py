"""A verdict as terminal text."""

import re
import signal
from collections import Counter
from collections.abc import Sequence

from counterd.base.words import clock, duration, percent, plural, size
from counterd.classifiers.core.diagnosis import CONFIDENT, LIKELY
from counterd.classifiers.core.labels import LABELS, Family, belongs_to
from counterd.report.text import fields, printable
from counterd.report.worded import WordedVerdict
from counterd.report.wording import lines as words
from counterd.report.wording.costs import cost_of_limit
from counterd.report.wording.neighbours import TENTHS_BELOW_S
from counterd.store.rows import WITHOUT_COUNTERS
from counterd.verdict.parts import Hotspot, Phase

TIME_WORDS = ("running", "waiting for a CPU", "input and output", "asleep")
IN_HEADLINE = ("Ended", "Verdict")  # of a verdict's sections
_ENDINGS = {
    "out-of-memory": "out of memory",
    "timeout": "timed out",
    "cancelled": "cancelled",
    "node-failure": "its node failed",
}
_LIBRARY_SUFFIX = re.compile(r"(-[0-9a-f]{8})*\.(so|cpython)\b.*")  # wheels add a hash
LEAST_SHOWN = 0.005  # a smaller share would read as 0%
_MOST_PHASES, _MOST_HOTSPOTS, _LEAST_HOT, _LEAST_RUNNING = 8, 4, 0.03, 0.2
_LEAST_IN_LINES = 0.5


def verdict_text(verdict: WordedVerdict, *, verbose: bool = False) -> str:
    return f"{printable(title(verdict))}\n{fields(verdict_fields(verdict, verbose=verbose))}"


def verdict_fields(
    verdict: WordedVerdict, *, verbose: bool = False
) -> list[tuple[str, str | Sequence[str]]]:
    """What to do comes first. The grounds are left out where the answer is clear without them."""
    sections = {
        heading: lines for heading, lines in verdict.sections.items() if heading not in IN_HEADLINE
    }
    shares = zip(TIME_WORDS, verdict.time, strict=True)
    every: list[tuple[str, str | Sequence[str]]] = [
        ("Verdict", headline(verdict)),
        ("Fix", _numbered(fixes(verdict))),
        *_where(verdict),
        ("Time", " | ".join(f"{w} {percent(s)}" for w, s in shares if s and s >= LEAST_SHOWN)),
        ("Used", resources(verdict)),
        ("Evidence", verdict.evidence),
        ("Vectors", words.vector_sentence(verdict.vectors)),
        ("Phases", _phases(verdict)),
        *sections.items(),
        ("Note", verdict.remarks),
        ("Not measured", verdict.not_measured),
        ("Measure next", verdict.measure_next),
    ]
    left_out = set() if verbose else _left_out(verdict)
    return [(heading, lines) for heading, lines in every if heading not in left_out]


def _left_out(verdict: WordedVerdict) -> set[str]:
    headings = {"Vectors", "Phases"}
    headings |= set() if verdict.family else {"Resembles"}
    in_lines = sum(line.share for line in verdict.lines)  # a library's threads lead to none
    if verdict.time.running is not None and in_lines > _LEAST_IN_LINES:
        headings.add("Functions")
    if verdict.was_examined and verdict.finished and not verdict.gpu and verdict.label != "unknown":
        headings |= {"Evidence", "Measure next"}
        is_usual = all(gap.startswith(WITHOUT_COUNTERS) for gap in verdict.not_measured)
        headings |= {"Not measured"} if verdict.confidence >= LIKELY and is_usual else set()
    if not (verdict.interference["detected"] or verdict.interference["own"]):
        headings.add("Neighbours")
    return headings


def fixes(verdict: WordedVerdict) -> list[str]:
    in_full = {each.fix: each.in_full for each in verdict.findings}
    ended = " ".join(verdict.sections.get("Ended", ()))
    unsaid = (text for text in verdict.advice if text.partition(";")[0] not in ended)
    steps = [in_full.get(text) or f"{text[0].upper()}{text[1:]}." for text in unsaid]
    ended_well = not verdict.exit_code and verdict.ended not in _ENDINGS
    return steps or (["Nothing to fix found."] if verdict.was_examined and ended_well else [])


def _numbered(steps: list[str]) -> list[str]:
    return [f"{n}. {text}" for n, text in enumerate(steps, 1)] if len(steps) > 1 else steps


def _where(verdict: WordedVerdict) -> list[tuple[str, str | list[str]]]:
    shares = Counter[str]()  # a template's instances read alike once they are shortened
    for spot in verdict.hotspots:
        shares.update({place(spot): spot.share})
    hottest = shares.most_common(_MOST_HOTSPOTS)
    hot = [(name, share) for name, share in hottest if share >= _LEAST_HOT] or hottest[:1]
    functions = " | ".join(f"{name} {percent(share)}" for name, share in hot)
    lines = words.line_sentences(verdict.lines)
    running, waiting = verdict.time.running, verdict.time.cpu_wait or 0
    is_running = running is None or running >= _LEAST_RUNNING * (1 - waiting)
    interpreter = verdict.interpreter
    if interpreter and interpreter.share >= _LEAST_HOT:
        functions += f"; {percent(interpreter.share)} in the {interpreter.language} interpreter"
    is_recorded = verdict.time.running is not None
    if (
        functions
        and is_recorded
        and belongs_to(verdict.label, Family.OUTSIDE_OWN_CODE, Family.UNCLEAR)
    ):
        functions += "; these are shares of its time outside the kernel and waits"
    return [
        ("Where", lines or functions),
        ("Functions", functions if lines and is_running else ""),
        ("Waits", words.wait_sentences(verdict.waits)),
        ("In MPI", words.shares_in_a_row(verdict.mpi_calls)),
        ("Processes", words.process_sentence(verdict.processes)),
        ("Threads", words.thread_sentence(verdict.threads)),
    ]


def title(verdict: WordedVerdict) -> str:
    cpus = verdict.cpus_allotted
    parts = [
        plural(cpus, "CPU") if cpus else None,
        None if verdict.elapsed_s is None else duration(verdict.elapsed_s),
        ending(verdict),
    ]
    return ": ".join(filter(None, [verdict.name, ", ".join(filter(None, parts))]))


def ending(verdict: WordedVerdict) -> str | None:
    exit_code = verdict.exit_code
    if verdict.request and (state := verdict.request.allocation.state) in ("PREEMPTED", "REQUEUED"):
        return str(state).lower()
    if said := _ENDINGS.get(verdict.ended or ""):
        is_a_code = exit_code is not None and exit_code >= 0
        return f"{said} (exit {exit_code})" if is_a_code else said
    if exit_code is None:
        return None
    if exit_code >= 0:
        return f"exit {exit_code}"
    # A scheduler may report a number that is no signal.
    name = f" ({signal.strsignal(-exit_code)})" if -exit_code < signal.NSIG else ""
    return f"ended by signal {-exit_code}{name}"


def headline(verdict: WordedVerdict) -> str:
    text = LABELS[verdict.label].headline
    if not belongs_to(verdict.label, Family.UNCLEAR):
        sureness = "likely" if verdict.confidence >= LIKELY else "uncertain"
        text += f" ({'confident' if verdict.confidence >= CONFIDENT else sureness})"
    if cost := cost_of_limit(verdict.label, verdict.costs):
        text += f": {cost}"
    before, after = (verdict.sections.get(heading, ()) for heading in IN_HEADLINE)
    return " ".join([*before, f"{text}.", *after])


def resources(verdict: WordedVerdict) -> str:
    parts = []
    if verdict.cpus_used is not None:
        allotted = f"of {plural(verdict.cpus_allotted, 'CPU')}" if verdict.cpus_allotted else "CPUs"
        parts.append(f"{verdict.cpus_used:.1f} {allotted}")
    if verdict.peak_memory:
        limit = f" of {size(verdict.memory_limit)}" if verdict.memory_limit else ""
        parts.append(f"peak memory {size(verdict.peak_memory)}{limit}")
    return " | ".join(parts)


def place(spot: Hotspot) -> str:
    library, name = _LIBRARY_SUFFIX.sub("", spot.library), spot.function
    if name is None:
        return library
    name = words.shortened(name)
    return f"{name} ({library})" if library != spot.library else name


def main_place(phase: Phase) -> str | None:
    """None for a phase that is not limited by the job's own code."""
    is_outside = belongs_to(phase.label, Family.OUTSIDE_OWN_CODE) or phase.label == "communication"
    if is_outside or not phase.hotspots:
        return None
    return place(phase.hotspots[0])


def _phases(verdict: WordedVerdict) -> list[str]:
    if len(verdict.phases) <= 1:
        return []
    tenths = verdict.phases[-1].end_s < TENTHS_BELOW_S
    longest = sorted(verdict.phases, key=lambda phase: phase.start_s - phase.end_s)[:_MOST_PHASES]
    lines = []
    for phase in sorted(longest):
        span = "-".join(clock(moment, tenths=tenths) for moment in (phase.start_s, phase.end_s))
        where = main_place(phase)
        lines.append(f"{span} {phase.label}, in {where}" if where else f"{span} {phase.label}")
    hidden = len(verdict.phases) - len(lines)
    return [*lines, f"and {hidden} shorter (--json lists all)"] if hidden else lines
