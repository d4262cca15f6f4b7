"""Our shares of the counters against the kernel's equal ones, on recorded series.

    COUNTERD_CORPUS=... python -m benchmarks.multiplexing

The kernel's ring of groups turns once for each sample of a series, for both sides. The groups are
those of the processor's table, on four counters. A series has only four events, too few for a
verdict, so the choice sees the steady counts of a made-up job of each label, and every group is
scored on every event. Ticks are the recorder's, and estimates go through the store and the
analysis. The series have no on-CPU time, so cycles stand in for it, on both sides.
"""

import os
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from counterd.classifiers.core.counter_rules import DECIDING
from counterd.classifiers.core.multiplexing import NINETY_PERCENT
from counterd.collectors.counters.tables import load_table
from counterd.recording.loop import growing_interval
from counterd.recording.rotation import Rotation
from counterd.store.counters import EventRow, Reading
from counterd.store.rows import JobInfo, TickEnd
from counterd.store.writer import Store
from counterd.verdict.event_series import JobEvents

COUNTERS = 4
# Counts a cycle; the first entry that an event's name contains gives its rate.
JOBS = {
    "memory": {"instructions": 0.6, "RETIRE_SLOTS": 0.7, "ISSUED": 0.7, "CYCLE_ACTIVITY": 0.6},
    "branch": {"instructions": 1.0, "RETIRE_SLOTS": 1.1, "ISSUED": 2.6, "BR_": 0.02},
    "frontend": {"instructions": 1.0, "RETIRE_SLOTS": 1.1, "ISSUED": 1.1, "IDQ": 2.0},
    "compute": {"instructions": 3.0, "RETIRE_SLOTS": 3.1, "ISSUED": 3.1},
}


def groups_of(table):
    groups = []
    for topic in list(table.topics.values())[1:]:
        names = [name for name in topic if "/" not in table.events.get(name, "/")]
        for start in range(0, len(names), COUNTERS):
            part = names[start : start + COUNTERS]
            roomy = next((group for group in groups if len(group + part) <= COUNTERS), None)
            groups.append(part) if roomy is None else roomy.extend(part)
    return groups


def tick_edges(samples, step_s):
    edges = [0]
    while edges[-1] < samples:
        edges.append(edges[-1] + max(1, round(growing_interval(edges[-1] * step_s) / step_s)))
    return [*edges[:-1], samples]


def schedule(table, groups, label, edges, first):
    """The group that has the counters in each sample."""
    rates = JOBS[label]
    counts = [
        [next((rate for key, rate in rates.items() if key in name), 0.001) for name in group]
        for group in groups
    ]
    rotation = Rotation(table, ["cycles", "instructions"], groups)
    ring, turns = np.roll(range(len(rotation.copies)), first).tolist(), []
    for start, stop in pairwise(edges):
        for _ in range(start, stop):
            head = next(copy for copy in ring if copy in rotation.on)
            ring.remove(head)
            ring.append(head)
            turns.append(rotation.copies[head])
        rotation.advance([1.0, rates["instructions"]], {g: counts[g] for g in turns[start:]})
    return np.array(turns), rotation.feeding(DECIDING[label])


def estimates(samples, edges, counted):
    """The total of each event and its deviation, from the samples that were counted."""
    cycles, events = samples[:, 1], range(samples.shape[1] - 2)
    clocks = np.add.reduceat(cycles, edges[:-1]).tolist()
    seen = np.add.reduceat(samples[:, 1:] * counted[:, None], edges[:-1]).tolist()
    writer = Store(Path("replay")).add_job(JobInfo("replay", "run"))
    rows = [EventRow(1, slot, str(slot), clock_grp=0) for slot in events]
    writer.append("events", [EventRow(0, 0, "cycles"), *rows])
    writer.append("ticks", [TickEnd(len(clocks) - 1, 0)])
    for tick, (clock, (running, *values)) in enumerate(zip(clocks, seen, strict=True)):
        readings = [
            Reading(0, tick, clock, clock, clock),
            Reading(1, tick, clock, running, *values),
        ]
        writer.append("readings", readings[: 2 if running else 1])
    series = JobEvents(writer.job()).series
    return np.array([(series[str(e)].total(), series[str(e)].deviation()) for e in events]).T


def kernel_error(samples, groups):
    """perf's way: equal turns, and each total scaled by its share of the time."""
    truth = samples[:, 2:].sum(0)
    turns = [samples[first::groups] for first in range(groups)]
    totals = [turn[:, 2:].sum(0) * samples[:, 1].sum() / turn[:, 1].sum() for turn in turns]
    return np.abs(np.array(totals) / truth - 1).mean()


def replay(title, traces, step_s, table):
    groups, rows = groups_of(table), defaultdict(list)
    for samples in traces:
        edges, truth = tick_edges(len(samples), step_s), samples[:, 2:].sum(0)
        plain = kernel_error(samples, len(groups))
        for label in JOBS:
            for first in range(len(groups)):
                turns, deciding = schedule(table, groups, label, edges, first)
                for group in range(len(groups)):
                    totals, deviations = estimates(samples, edges, turns == group)
                    covered = np.abs(totals - truth) <= NINETY_PERCENT * deviations
                    error = np.abs(totals / truth - 1).mean()
                    rows[group in deciding].append((error, plain, covered.mean()))
    print(f"{title}, {table.name}'s {len(groups)} groups:")
    for decides, name, target in ((True, "deciding", 0.7), (False, "others", 1.5)):
        ours, plain, covered = np.mean(rows[decides], axis=0)
        print(
            f"  {name}: error {ours:.2%} against the kernel's {plain:.2%}: {ours / plain:.2f}"
            f" (target {target}); covered {covered:.0%}"
        )
    covered = np.mean(rows[True] + rows[False], axis=0)[2]
    print(f"  90% intervals cover {covered:.1%} (target 85 to 95%)")


def main():
    series = Path(os.environ["COUNTERD_CORPUS"], "data/series")
    parsec = [pd.read_csv(path).to_numpy(float) for path in sorted(series.glob("parsec/*"))]
    columns = ["instructions", "cycles", "l2miss", "l3miss", "stall_cycles", "intra_coh"]
    by_workload = pd.read_csv(series / "npb_broadwell.csv.gz").groupby("workload")
    npb = [rows[columns].to_numpy(float) for _, rows in by_workload]
    for table in map(load_table, ("broadwell", "skylake")):
        replay("PARSEC", parsec, 0.01, table)
        replay("NPB", npb, 0.1, table)


if __name__ == "__main__":
    main()
