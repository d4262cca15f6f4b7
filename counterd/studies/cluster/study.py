"""Groups of jobs that behave alike."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from counterd.base.errors import CounterdError
from counterd.base.paths import AnyPath
from counterd.base.plain import plain
from counterd.classifiers.clusters.gradients import gradients
from counterd.classifiers.clusters.mixture import MixtureGroups
from counterd.classifiers.clusters.names import group_means, name_groups
from counterd.classifiers.clusters.redundancy import CorrelationFilter
from counterd.classifiers.core.traits import RANKED, TRAITS, coordinates
from counterd.report.traits import TRAIT_WORDS
from counterd.studies.members import Member, read_members


class Cluster(NamedTuple):
    name: str
    members: list[str]
    stability: float | None  # 1: the same jobs come together whichever others are left out
    label: str  # the commonest among its members
    profile: dict[str, float]  # their medians
    gradient: int | None = None  # shared by groups that have no gap between them


@dataclass(frozen=True)
class Clustering:
    clusters: list[Cluster]  # the largest first
    outliers: list[str]  # each is also a member of a cluster
    metrics: list[str]
    redundant: dict[str, str]  # each dropped metric, and the one that stands for it
    skipped: list[str]
    remarks: list[str]
    # By member, in the order of the clusters. 1 is a clear difference, and NaN is not measured.
    coordinates: pd.DataFrame
    job_names: dict[str, str]  # of the members that share a file

    def to_dict(self) -> dict[str, Any]:
        """As `counterd cluster --json` prints it."""
        shown = ("clusters", "outliers", "metrics", "redundant", "skipped", "remarks", "job_names")
        return {name: plain(getattr(self, name)) for name in shown}


def cluster(
    paths: AnyPath | Iterable[AnyPath],
    *,
    max_groups: int = 20,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Clustering:
    """Group the jobs in these files and folders. A file that cannot be read is skipped."""
    members, skipped = read_members(paths, progress)
    return group(members, skipped, max_groups=max_groups, seed=seed)


def group(
    members: Sequence[Member], skipped: Sequence[str] = (), *, max_groups: int = 20, seed: int = 0
) -> Clustering:
    if not any(member.profile for member in members):
        why = "none has a metric; `counterd classify` says why" if members else "none was found"
        raise CounterdError(f"no job to group: {skipped[0] if skipped and not members else why}")
    table, remarks = _table(members)
    redundancy = CorrelationFilter().fit(table.to_numpy())
    kept = table.loc[:, redundancy.get_support()]
    labels, stabilities = np.zeros(len(table), int), list[float]()
    outliers = np.zeros(len(table), bool)
    parts = _comparable_parts(kept)
    with threadpool_limits(1):  # the matrices are too small to gain from threads
        for rows in parts:
            model = MixtureGroups(max_groups, min_scale=1, random_state=seed)
            model.fit(kept[rows].dropna(axis=1, how="all").to_numpy())
            labels[rows], outliers[rows] = model.labels_ + len(stabilities), model.outliers_
            stabilities.extend(model.stability_)
    if (unmeasured := kept.isna().all(axis=1).to_numpy()).any():
        labels[unmeasured] = len(stabilities)
        stabilities.append(np.nan)
    if len(parts) > 1:
        remarks.append("jobs that have no metric in common with each other are grouped apart")
    clusters = _describe(members, table, labels.tolist(), stabilities)
    largest_first = [number for number, _ in Counter(labels.tolist()).most_common()]
    for number, cuts in enumerate(gradients(kept.to_numpy(), labels), 1):
        places = sorted(map(largest_first.index, cuts))
        for place in places:
            clusters[place] = clusters[place]._replace(gradient=number)
        *others, last = (str(place + 1) for place in places)
        remarks.append(
            f"groups {', '.join(others)} and {last} only cut one gradient: no gap parts them, so "
            "their borders are arbitrary"
        )
    twins = zip(table.columns, table.columns[redundancy.stands_for_], strict=True)
    return Clustering(
        clusters,
        outliers=list(table.index[outliers]),
        metrics=list(kept.columns),
        redundant={name: twin for name, twin in twins if name != twin},
        skipped=list(skipped),
        remarks=remarks,
        coordinates=table.loc[[path for each in clusters for path in each.members]],
        job_names={member.path: member.name for member in members if member.name},
    )


def _table(members: Sequence[Member]) -> tuple[pd.DataFrame, list[str]]:
    """Counters from several machines go by their ranks in each one's calibration."""
    table = pd.DataFrame([coordinates(m.profile) for m in members], [m.path for m in members])
    counted = [member for member in members if member.profile.keys() & RANKED]
    unused, remarks = list(RANKED.values()), []
    if len({member.machine for member in counted}) > 1:
        if all(member.profile.keys() & RANKED.values() for member in counted):
            unused = list(RANKED)
        else:
            remarks.append(
                "these counters come from several machines, so groups may follow the machine: "
                "run `counterd calibrate` on each before recording"
            )
    return table[[name for name in TRAITS if name in table and name not in unused]], remarks


def _comparable_parts(table: pd.DataFrame) -> list[NDArray[np.bool_]]:
    """Masks of the rows that are linked by the columns that they share."""
    present = table.notna().to_numpy()
    _, part_of_column = connected_components(present.T @ present)
    part_of_row = np.where(present.any(axis=1), part_of_column[present.argmax(axis=1)], -1)
    return [part_of_row == part for part in np.unique(part_of_row) if part >= 0]


def _describe(
    members: Sequence[Member], table: pd.DataFrame, labels: list[int], stabilities: list[float]
) -> list[Cluster]:
    words = [(TRAIT_WORDS[name].much, TRAIT_WORDS[name].little) for name in table.columns]
    names = name_groups(group_means(table.to_numpy(), labels), words)
    clusters, uses = [], Counter[str]()
    for number, _ in Counter(labels).most_common():
        own = [member for member, label in zip(members, labels, strict=True) if label == number]
        label = Counter(member.label for member in own).most_common(1)[0][0]
        name = names[number] or (
            "all alike" if len(names) == 1 else f"no marked trait, mostly {label}"
        )
        name = name if any(member.profile for member in own) else "nothing was measured"
        uses[name] += 1
        clusters.append(
            Cluster(
                name if uses[name] == 1 else f"{name} ({uses[name]})",
                [member.path for member in own],
                plain(round(stabilities[number], 2)),
                label,
                plain(pd.DataFrame([member.profile for member in own]).median().to_dict()),
            )
        )
    return clusters
