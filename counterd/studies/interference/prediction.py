"""The slowdown of every pair of jobs, from solo profiles, measured pairs, or both."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from counterd.base.errors import CounterdError
from counterd.classifiers.interference.factors import Floats
from counterd.classifiers.interference.forecast import Forecast, forecast, most_telling
from counterd.report.text import first_few
from counterd.studies.interference.pairs import Table, measured, numbered, read_pairs
from counterd.studies.interference.solo import Solo, profiles, read_solos

MOST_JOBS = 2000
MOST_LISTED_JOBS = 500
_MOST_NAMED = 5


class Pair(NamedTuple):
    victim: str
    corunner: str
    slowdown: float
    low: float
    high: float
    measured: bool


@dataclass(frozen=True)
class Prediction:
    """`matrix` has a row for each victim and a column for each corunner, in the order of `jobs`."""

    jobs: Sequence[Solo]
    matrix: Forecast
    notes: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [job.name for job in self.jobs]

    @property
    def pairs(self) -> list[Pair]:
        return [Pair(*row) for block in self.pairs_by_victim() for row in block]

    def pairs_by_victim(self) -> Iterator[Iterator[tuple[Any, ...]]]:
        """The fields of each `Pair`, without holding them all at once."""
        names, matrix = self.names, self.matrix
        if len(names) > MOST_LISTED_JOBS:
            raise CounterdError(
                f"{len(names):,} different jobs make too many pairs to list; keep at most "
                f"{MOST_LISTED_JOBS}, or use `interference plan`, which takes {MOST_JOBS:,}"
            )
        parts = matrix.slowdown.round(4), matrix.low.round(4), matrix.high.round(4), matrix.measured
        return (
            zip(repeat(victim), names, *(part[row].tolist() for part in parts))
            for row, victim in enumerate(names)
        )

    def measure_next(self, count: int = 5) -> list[tuple[str, str]]:
        """The (victim, corunner) pairs that would teach most about all the others."""
        chosen = most_telling(self.matrix, np.ones_like(self.matrix.measured), count)
        return [(self.jobs[victim].name, self.jobs[corunner].name) for victim, corunner in chosen]

    def by_label(self, figures: Floats | None = None) -> pd.DataFrame:
        """The geometric mean slowdown, or else of `figures`, of each label beside each label."""
        labels = np.array([job.label or "unknown" for job in self.jobs])
        logs = pd.DataFrame(np.log(self.matrix.slowdown if figures is None else figures))
        return logs.groupby(labels).mean().T.groupby(labels).mean().T.apply(np.exp)


class Roster:
    """Numbers jobs by name. A name that is new adds a job of which nothing is known."""

    def __init__(self, solos: Sequence[Solo]) -> None:
        self.jobs = list(solos)
        self._exact = {solo.name: number for number, solo in enumerate(solos)}
        spellings = {
            (_spelling(name), number)
            for number, solo in enumerate(solos)
            for name in (solo.name, *solo.aliases)
        }
        uses = Counter(name for name, _ in spellings)
        self._loose = {name: number for name, number in spellings if uses[name] == 1}

    def number(self, name: str) -> int:
        number = self._exact.get(name, self._loose.get(_spelling(name)))
        if number is None:
            number = self._loose[_spelling(name)] = len(self.jobs)
            self.jobs.append(Solo(name))
        return number


def predict_interference(
    solo: Table | Iterable[Table] = (),
    pairs: Table | None = None,
    *,
    column: str | None = None,
    others: Iterable[str] = (),
    seed: int = 0,
) -> Prediction:
    """Predict every ordered pair.

    `solo` holds job files, folders, other tools' output, or tables with a row for each job.
    `pairs` has the columns victim, corunner and slowdown (or `column`). `others` names more jobs.
    """
    sources = [solo] if isinstance(solo, str | os.PathLike | pd.DataFrame) else solo
    roster = Roster(read_solos(sources))
    profiled = len(roster.jobs)
    known = measured([]) if pairs is None else numbered(read_pairs(pairs, column), roster.number)
    if not (described := len(roster.jobs)):
        raise CounterdError("nothing to predict from; give job files, a solo table or --pairs")
    for name in others:
        roster.number(name)
    if len(roster.jobs) > MOST_JOBS:
        raise CounterdError(
            f"{len(roster.jobs):,} different jobs, and the limit is {MOST_JOBS:,}; "
            "give runs of one application one name"
        )
    notes = []
    if not len(known.victim):
        notes.append(
            "No pair was measured on this machine, so these are guesses from the solo profiles. "
            "A few pairs from `counterd interference measure` narrow them."
        )
    elif profiled and min(known.victim.min(), known.corunner.min()) >= profiled:
        notes.append("No job in the pairs has a solo profile: check that the names agree.")
    if strangers := [job.name for job in roster.jobs[described:]]:
        named = first_few(strangers, _MOST_NAMED)
        notes.append(f"Taken for average jobs, being unknown: {named}.")
    with threadpool_limits(1):  # the matrices are too small to gain from threads
        return Prediction(roster.jobs, forecast(profiles(roster.jobs), known, seed), notes)


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
