"""A tuning as terminal text. Its last lines can be pasted into a job script."""

import shlex
import statistics
from collections import defaultdict

from counterd.base.words import duration, plural
from counterd.report import text
from counterd.studies.tune.confirmation import Gain
from counterd.studies.tune.study import Tuning
from counterd.studies.tune.trials import Trial

_MOST_ADVICE = 2


def tuning_text(found: Tuning) -> str:
    first = ", ".join(filter(None, [found.label, *found.findings]))
    answers = [
        ("First run", first),
        ("Gain", _gain(found)),
        ("Rejected", list(dict.fromkeys(_rejections(found)))),
        ("Its code", [] if found.best else found.advice[:_MOST_ADVICE]),
        ("Note", found.notes),
    ]
    parts = [_tried(found), text.fields(answers)]
    if found.best:
        pairs = found.best.environment.items()
        lines = (text.printable(f"export {name}={shlex.quote(value)}") for name, value in pairs)
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def _tried(found: Tuning) -> str:
    by_name = defaultdict[str, list[Trial]](list)
    for trial in found.runs:
        if trial.stage == "search":
            by_name[_name(trial)].append(trial)
    rows = [(" ".join(map(_seconds, trials)), name) for name, trials in by_name.items()]
    return text.fields([("Seconds", "Tried"), *rows])


def _seconds(trial: Trial) -> str:
    if trial.outcome == "rejected":
        return "failed"
    return f"{'>' if trial.outcome == 'too slow' else ''}{trial.seconds:.3f}"


def _gain(found: Tuning) -> str:
    fresh = [trial for trial in found.runs if trial.stage == "confirmation"]
    if not fresh:
        return "None found: no setting that was tried is faster."
    name = _name(next(trial for trial in fresh if trial.settings))
    if not (gain := found.confirmation):
        return f"None found: the best ({name}) failed when it ran again."
    pairs = f"{plural(gain.pairs, 'fresh pair')} of runs"
    if not found.best:
        return f"None can be shown: in {pairs}, the best ({name}) gave {_figures(gain)}."
    before, after = (
        duration(statistics.median(t.seconds for t in fresh if bool(t.settings) == is_set))
        for is_set in (False, True)
    )
    return f"{_figures(gain)} in {pairs}, from {before} to {after}, with {name}."


def _figures(gain: Gain) -> str:
    return f"{gain.speedup:.2f}x ({gain.low:.2f} to {gain.high:.2f})"


def _rejections(found: Tuning) -> list[str]:
    return [f"{_name(t)} ({t.problem})" for t in found.runs if t.outcome == "rejected"]


def _name(trial: Trial) -> str:
    return " + ".join(trial.settings) or "as given"
