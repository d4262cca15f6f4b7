"""Which jobs of a queue to place together, and which to keep apart."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from counterd.base.errors import CounterdError
from counterd.classifiers.interference.factors import Indices
from counterd.classifiers.interference.gain import (
    Gain,
    expected_gain,
    pairs_per_job,
    pairs_to_measure,
)
from counterd.classifiers.interference.placement import (
    place,
)
from counterd.collectors.formats.headers import column_key
from counterd.inputs.tables.files import read_table, read_text
from counterd.studies.interference.pairs import Table, first_column, names_in
from counterd.studies.interference.prediction import (
    MOST_JOBS,
    Prediction,
    Roster,
    predict_interference,
)
from counterd.studies.interference.solo import NAME_COLUMNS

_ID_COLUMNS = ("id", "job_id")


class Placed(NamedTuple):
    id: str
    job: str
    node: int
    beside: str | None  # the id of the job that shares the node
    slowdown: float
    low: float
    high: float


@dataclass(frozen=True)
class Plan:
    nodes: list[list[str]]  # the ids on each node
    jobs: list[Placed]
    waiting: list[str]  # the ids for which there is no room yet
    apart: dict[str, list[str]]  # by job name: beside these, one of the two would pass the limit
    expected: Gain
    measure_next: list[tuple[str, str]]  # those on which the plan rests, then enough of each job
    notes: Sequence[str]
    gain_shown: bool  # whether the whole interval of the gain lies above nothing
    pairs_per_job: int  # that a good plan needs of each job as a victim, and again as a neighbour
    pairs_needed: int  # the length of `measure_next`


def plan_interference(
    solo: Table | Iterable[Table] = (),
    pairs: Table | None = None,
    *,
    queue: Table | Sequence[str] | None = None,
    nodes: int | None = None,
    limit: float = 1.2,
    column: str | None = None,
    seed: int = 0,
) -> Plan:
    """Place the head of the queue, two jobs at most on a node, for the least mean slowdown.

    `queue` is a list of names, or a table with the columns job and, if wished, id. Without it,
    each known job is queued once. `solo` and `pairs` are as for `predict_interference`.
    """
    if nodes is not None and nodes < 1:
        raise CounterdError("there must be at least one node")
    ids, names = ([], []) if queue is None else _read_queue(queue)
    room = None if nodes is None else 2 * nodes
    if len(names[:room]) > MOST_JOBS:
        raise CounterdError(f"at most {MOST_JOBS:,} jobs are placed at once; give fewer --nodes")
    prediction = predict_interference(solo, pairs, column=column, others=names[:room], seed=seed)
    if queue is None:
        ids = names = prediction.names
    kinds = np.array(list(map(Roster(prediction.jobs).number, names[:room])))
    nodes = nodes or (len(kinds) + 1) // 2

    matrix = prediction.matrix
    placement = place(matrix.slowdown[np.ix_(kinds, kinds)], nodes)
    groups = sorted([*map(list, placement.together), *([job] for job in placement.alone)])
    placed, parts = {}, (matrix.slowdown, matrix.low, matrix.high)
    for node, group in enumerate(groups):
        for job, other in zip(group, reversed(group), strict=True):
            figures = [round(float(part[kinds[job], kinds[other]]), 4) for part in parts]
            beside, figures = (None, [1.0] * 3) if other == job else (ids[other], figures)
            placed[job] = Placed(ids[job], names[job], node, beside, *figures)
    shared = [(kinds[a], kinds[b]) for pair in placement.together for a, b in (pair, pair[::-1])]
    distinct = np.unique(kinds)
    doubtful = pairs_to_measure(matrix, distinct, shared)
    gain = expected_gain(matrix, kinds, placement, nodes)
    return Plan(
        [[ids[job] for job in group] for group in groups],
        [placed[job] for job in sorted(placed)],
        ids[len(kinds) :],
        _apart(prediction, kinds, shared, limit),
        gain,
        [(prediction.jobs[a].name, prediction.jobs[b].name) for a, b in doubtful],
        prediction.notes,
        gain.is_shown,
        pairs_per_job(len(distinct)),
        len(doubtful),
    )


def _read_queue(queue: Table | Sequence[str]) -> tuple[list[str], list[str]]:
    """The ids and the names of the jobs."""
    if isinstance(queue, str | os.PathLike):
        text = read_text(queue)
        lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
        is_list = all(len(line.split()) == 1 and not set(line) & set(",;|") for line in lines)
        has_header = bool(lines) and column_key(lines[0]) in map(
            column_key, NAME_COLUMNS + _ID_COLUMNS
        )
        queue = lines if is_list and not has_header else read_table(queue, text=text)
    if isinstance(queue, pd.DataFrame):
        names = names_in(queue, first_column(queue, NAME_COLUMNS) or "job")
        id_column = first_column(queue, _ID_COLUMNS)
        ids = names_in(queue, id_column) if id_column else None
    else:
        names, ids = list(queue), None
    if not names:
        raise CounterdError("the queue is empty; give one job name a line")
    if ids is None:
        ids = names if len(set(names)) == len(names) else [str(n + 1) for n in range(len(names))]
    twice, count = Counter(ids).most_common(1)[0]
    if count > 1:
        raise CounterdError(
            f"the id {twice!r} is in the queue {count} times; give each job its own"
        )
    return ids, names


def _apart(
    prediction: Prediction, kinds: Indices, shared: list[tuple[int, int]], limit: float
) -> dict[str, list[str]]:
    """The worst first, and never a pair that the plan itself has to place together."""
    harm = np.maximum(prediction.matrix.slowdown, prediction.matrix.slowdown.T)
    for pair in shared:
        harm[pair] = 0
    queued = np.unique(kinds)
    names, harm = np.array(prediction.names, dtype=object)[queued], harm[np.ix_(queued, queued)]
    counts = (harm > limit).sum(axis=1)
    return {
        names[job]: names[np.argsort(-harm[job], kind="stable")[: counts[job]]].tolist()
        for job in np.argsort(-harm.max(axis=1), kind="stable")
        if counts[job]
    }
