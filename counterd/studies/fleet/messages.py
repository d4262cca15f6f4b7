"""A site's rules, applied to a fleet: one message for each user whom any of them concerns."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from counterd.base.daemon.rules import Resource, Rule
from counterd.base.words import percent, plural
from counterd.report.pieces import moment
from counterd.report.text import printable
from counterd.studies.fleet.figures import hours_text, name_text
from counterd.studies.fleet.ledger import UNUSED, Ledger
from counterd.studies.fleet.summary import Fleet
from counterd.studies.fleet.worst import UNITS, JobRow, Ranking, largest

LastSent = Mapping[str, Mapping[str, float]]  # Unix time, by user and rule

_MOST_JOBS, _DAY_S = 5, 86_400
_NOUNS: dict[Resource, str] = {"cpus": "CPUs", "memory": "memory", "gpus": "GPUs"}


class Message(NamedTuple):
    user: str
    rules: list[str]
    text: str


def messages_for(fleet: Fleet, rules: Sequence[Rule], last: LastSent, now: float) -> list[Message]:
    ranking, parts = Ranking(fleet.ledger), defaultdict[str, dict[str, str]](dict)
    for rule in rules:
        for user, rows in _concerned(fleet.ledger, rule):
            if now - last.get(user, {}).get(rule.name, -np.inf) >= rule.pause_days * _DAY_S:
                parts[user][rule.name] = _paragraph(fleet.ledger, ranking, rule, rows)
    opening = f"About your jobs from {moment(fleet.since or 0)} to {moment(fleet.until or now)}."
    closing = "`counterd jobs` lists your jobs, and `counterd classify --job ID` explains one.\n"
    return [
        Message(user, list(texts), "\n\n".join([opening, *texts.values(), closing]))
        for user, texts in sorted(parts.items())
    ]


def _concerned(ledger: Ledger, rule: Rule) -> Iterator[tuple[str, list[int]]]:
    """A job whose use was not measured, or that still runs, breaks no rule."""
    (held, unused), users = ledger.hours[rule.resource], ledger.texts["user"]
    breaks = (held - unused < rule.below * held) & (ledger.numbers["finished"] > 0)
    if rule.partitions:
        breaks &= ledger.texts["partition"].among(rule.partitions)
    hours, rows = users.sums(np.where(breaks, unused, 0)), breaks.nonzero()[0]
    for code in ((hours > 0) & (hours >= rule.least_hours)).nonzero()[0].tolist():
        if user := users.names[code]:
            yield user, rows[users.codes[rows] == code].tolist()


def _paragraph(ledger: Ledger, ranking: Ranking, rule: Rule, rows: list[int]) -> str:
    held, unused = (hours[rows] for hours in ledger.hours[rule.resource])
    places = list(largest(unused, _MOST_JOBS))
    worst = ranking.rows((rows[at] for at in places), UNUSED[rule.resource])
    lines = (
        _job_lines(job, rule.resource, held[at], unused[at])
        for job, at in zip(worst, places, strict=True)
    )
    said = (
        f"{plural(len(rows), 'job')} used under {percent(rule.below)} of the"
        f" {_NOUNS[rule.resource]} asked for, which left {hours_text(unused.sum())}"
        f" {UNITS[rule.resource]} unused."
    )
    return "\n".join([said, *lines, *([f"\n{rule.text}"] if rule.text else [])])


def _job_lines(job: JobRow, resource: Resource, held: float, unused: float) -> str:
    """Indented, since mail(1) may take a line that begins with a tilde or a dot for a command."""
    title = " ".join(filter(None, [job.job, name_text(job.name)]))
    # A site's rule may be stricter than our findings.
    share = f"It used {percent(1 - unused / held)} of the {_NOUNS[resource]} asked for."
    lines = [
        f"{title}: {hours_text(unused)} {UNITS[resource]} unused",
        f"  {job.reason} {job.fix}" if job.reason else f"  {share}",
        *([f"  Next time: {job.next_request}"] if job.next_request else []),
    ]
    return "\n".join(f"  {printable(line)}" for line in lines)
