"""A comparison as terminal text."""

from counterd.base.words import duration, percent, plural, size
from counterd.report.text import fields, printable, table
from counterd.studies.compare.lines import change_sentences
from counterd.studies.compare.runs import OWN_TIME
from counterd.studies.compare.study import Change, Comparison, JobComparison

_WORTH_A_ROW = 0.02
_MOST_ROWS = 15
_FACTOR_IN_HEADLINE, _FACTOR_IN_ROW = 2, 10  # a larger change is a factor, not a percentage
_WHOLE_FROM = 1000


def comparison_text(comparison: Comparison, *, everything: bool = False) -> str:
    parts = [_job_text(job, everything) for job in comparison.jobs]
    return "\n\n".join(filter(None, [*parts, fields([("Warnings", comparison.warnings)])]))


def _job_text(job: JobComparison, everything: bool) -> str:
    shown = list(job.changes) if everything else _notable(job.changes)
    rows = [
        (
            c.name,
            _value(c, c.a),
            _value(c, c.b),
            _relative(c.ratio),
            _interval(c),
            "*" if c.changed else "",
        )
        for c in shown
    ]
    bounded = any(change.low is not None for change in shown)
    header = ("", "A", "B", "change", "90% interval", "")[: 6 if bounded else 4]
    same = job.a.label == job.b.label
    notes = ["* beyond the noise between runs"] if any(change.changed for change in shown) else []
    if hidden := len(job.changes) - len(shown):
        notes.append(f"--all shows {plural(hidden, 'more row')}")
    lines = [
        printable(f"{job.name}: {plural(job.a.runs, 'run')} in A, {job.b.runs:,} in B"),
        fields(
            [
                ("Result", _result(job)),
                ("Label", f"{job.a.label} in both" if same else f"{job.a.label} -> {job.b.label}"),
                ("Lines", change_sentences(job.lines)),
            ]
        ),
        "",
        table(header, [row[: len(header)] for row in rows]),
        "; ".join(notes),
    ]
    return "\n".join(lines).rstrip()


def _notable(changes: tuple[Change, ...]) -> list[Change]:
    def matters(change: Change) -> bool:
        if change.kind == "time":  # of two small shares, the ratio may be large and mean nothing
            return abs(change.b - change.a) >= _WORTH_A_ROW
        return abs(change.b - change.a) > _WORTH_A_ROW * abs(change.a)

    shown = [c for c in changes if c.kind == "cost" or (c.changed is not False and matters(c))]
    return (shown or list(changes))[:_MOST_ROWS]


def _result(job: JobComparison) -> str:
    for name, side in (("B", job.b), ("A", job.a)):
        if not side.finished:
            return f"Every run of {name} failed, so its times say nothing of its speed."
    failures = f"{plural(job.b.failed, 'run')} of B failed. Of the rest: " if job.b.failed else ""
    aside = " That leaves out waits for CPUs that others took." if job.run_time == OWN_TIME else ""
    return failures + _headline(job.change(job.run_time)) + aside


def _headline(elapsed: Change | None) -> str:
    if elapsed is None or not elapsed.ratio:
        return "The run time is not known for both."
    amount, interval = elapsed.ratio, _interval(elapsed)
    took = f"{amount:.3g} times as long"
    if 1 / _FACTOR_IN_HEADLINE < amount < _FACTOR_IN_HEADLINE:
        took = f"{abs(amount - 1):.1%} {'longer' if amount >= 1 else 'less time'}"
    elif elapsed.changed:
        interval = f"{elapsed.low:.3g}x to {elapsed.high:.3g}x"
    if elapsed.changed is None:
        return (
            f"B took {took}. One run each cannot tell a change from noise: "
            "repeat both, as with `counterd run --repeat 5`."
        )
    if not elapsed.changed:
        return f"No clear change in run time ({interval})."
    return f"B is {'slower' if amount > 1 else 'faster'}: it took {took} ({interval})."


def _value(change: Change, value: float) -> str:
    if change.kind == "cost":
        return size(value) if change.name == "peak_memory" else duration(value)
    if change.kind == "time":
        return percent(value)
    return f"{value:,.0f}" if abs(value) >= _WHOLE_FROM else f"{value:.4g}"


def _is_far(ratio: float) -> bool:
    return not 1 / _FACTOR_IN_ROW <= ratio < _FACTOR_IN_ROW


def _factor(ratio: float) -> str:
    return f"{ratio:.2g}x" if ratio < _FACTOR_IN_ROW else f"{ratio:,.0f}x"


def _relative(ratio: float | None) -> str | None:
    if ratio is None:
        return None
    return _factor(ratio) if ratio and _is_far(ratio) else f"{ratio - 1:+.1%}"


def _interval(change: Change) -> str | None:
    """Both ends are factors, or both are percentages."""
    if change.low is None or change.high is None:
        return None
    written = _factor if _is_far(change.low) or _is_far(change.high) else _relative
    return f"{written(change.low)} to {written(change.high)}"
