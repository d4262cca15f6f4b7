"""A verdict as terminal text."""

import re
import signal

from counterd.base.words import clock, duration, percent, plural, size
from counterd.classifiers.core.advice import HEADLINES
from counterd.classifiers.core.finding import CONFIDENT
from counterd.report.text import fields, printable
from counterd.verdict.judgement import Hotspot, Verdict

TIME_WORDS = ("running", "waiting for a CPU", "input and output", "asleep")
_LIBRARY_SUFFIX = re.compile(r"(-[0-9a-f]{8})*\.(so|cpython)\b.*")  # wheels add a hash
_MOST_PHASES, _LONGEST_NAME = 8, 60


def verdict_text(verdict: Verdict) -> str:
    sections = {
        heading: lines for heading, lines in verdict.sections.items() if heading != "Verdict"
    }
    shares = zip(TIME_WORDS, verdict.time, strict=True)
    hot = [spot for spot in verdict.hotspots[:4] if spot.share >= 0.03] or verdict.hotspots[:1]
    body = fields(
        [
            ("Verdict", headline(verdict)),
            ("Time", " | ".join(f"{w} {percent(s)}" for w, s in shares if s and s >= 0.005)),
            ("Used", resources(verdict)),
            ("Evidence", verdict.evidence),
            ("Where", " | ".join(f"{place(spot)} {percent(spot.share)}" for spot in hot)),
            ("Phases", _phases(verdict)),
            *sections.items(),
            ("Note", verdict.remarks),
            ("Try", verdict.advice),
            ("Not measured", verdict.not_measured),
            ("Measure next", verdict.measure_next),
        ]
    )
    return f"{printable(title(verdict))}\n{body}"


def title(verdict: Verdict) -> str:
    cpus, code = verdict.cpus_allotted, verdict.exit_code
    parts = [
        plural(cpus, "CPU") if cpus else None,
        None if verdict.elapsed_s is None else duration(verdict.elapsed_s),
        None
        if code is None
        else f"exit {code}"
        if code >= 0
        else f"ended by signal {-code} ({signal.strsignal(-code)})",
    ]
    return ": ".join(filter(None, [verdict.name, ", ".join(filter(None, parts))]))


def headline(verdict: Verdict) -> str:
    text = HEADLINES[verdict.label]
    if verdict.label not in ("unknown", "mixed"):
        sureness = "likely" if verdict.confidence >= 0.6 else "uncertain"
        text += f" ({'confident' if verdict.confidence >= CONFIDENT else sureness})"
    return " ".join([f"{text}.", *verdict.sections.get("Verdict", ())])


def resources(verdict: Verdict) -> str:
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
    name = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."
    return f"{name} ({library})" if library != spot.library else name


def _phases(verdict: Verdict) -> list[str]:
    if len(verdict.phases) < 2:
        return []
    tenths = verdict.phases[-1].end_s < 60
    longest = sorted(verdict.phases, key=lambda phase: phase.start_s - phase.end_s)[:_MOST_PHASES]
    lines = []
    for phase in sorted(longest):
        span = "-".join(clock(moment, tenths=tenths) for moment in (phase.start_s, phase.end_s))
        in_own_code = phase.hotspots and phase.label not in ("idle", "io", "kernel")
        lines.append(
            f"{span} {phase.label}" + (f", in {place(phase.hotspots[0])}" if in_own_code else "")
        )
    hidden = len(verdict.phases) - len(lines)
    return [*lines, f"and {hidden} shorter (--json lists all)"] if hidden else lines
