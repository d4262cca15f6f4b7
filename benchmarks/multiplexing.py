"""The choice of event groups against round-robin, on recorded series and a simulated processor.

    COUNTERD_CORPUS=... python -m benchmarks.multiplexing [--offsets N]

Each event of a series is a group, and one is counted at a time. A tick is ten samples. The series
have no on-CPU time, so cycles stand in for it. Estimates go through the store and the analysis.
"""

import argparse
import os
import random
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd

from counterd.classifiers.core.counter_rules import classify_counters
from counterd.classifiers.core.metrics import Processor, compute_metrics
from counterd.classifiers.core.multiplexing import NINETY_PERCENT
from counterd.classifiers.core.signals import compute_signals, find_recipes, name_key
from counterd.collectors.counters.tables import formulas, load_table
from counterd.recording import turns
from counterd.recording.rotation import Rotation
from counterd.store.counters import EventRow, Reading
from counterd.store.rows import JobInfo, TickEnd
from counterd.store.writer import Store
from counterd.verdict.event_series import JobEvents

TICK = turns.SHORT_TURNS


def ticks_of(samples, offset):
    edges = sorted({0, *range(offset, len(samples), TICK), len(samples)})
    return [samples[start:stop] for start, stop in pairwise(edges)]


def round_robin(samples, offset):
    """perf's way: equal turns, and each total scaled by its share of the time."""
    ticks, groups = ticks_of(samples, offset), samples.shape[1] - 2
    sums, lengths = np.array([tick.sum(0) for tick in ticks]), np.array(list(map(len, ticks)))
    return [
        sums[group::groups, 2 + group].sum() * len(samples) / lengths[group::groups].sum()
        for group in range(groups)
    ]


def adaptive(samples, offset, short_turns=True):
    """Estimates, their deviations, and the switches per tick."""
    groups = samples.shape[1] - 2
    search, readings, switches, current = turns.new_search(groups), [], 0, None
    ticks = ticks_of(samples.tolist(), offset)
    for number, tick in enumerate(ticks):
        search = search if short_turns else search._replace(searching=0)
        search, order = turns.choose(search, [1.0] * groups)
        seen = {}
        for place, sample in enumerate(tick):
            group = order[place % len(order)]
            switches, current = switches + (group != current), group
            running, count = seen.get(group, (0, 0))
            seen[group] = (running + sample[1], count + sample[2 + group])
        instructions, cycles = sum(s[0] for s in tick), sum(s[1] for s in tick)
        readings.append(Reading(groups, number, cycles, cycles, cycles))
        readings += [Reading(group, number, cycles, *each) for group, each in seen.items()]
        if cycles and instructions:
            counts = {g: [count * cycles / ran] for g, (ran, count) in seen.items() if ran}
            search = turns.observe(search, len(tick), cycles, instructions, counts)
    writer = Store(Path("replay")).add_job(JobInfo("replay", "run"))
    events = [EventRow(group, 0, str(group), clock_grp=groups) for group in range(groups)]
    writer.append("events", [*events, EventRow(groups, 0, "cycles")])
    writer.append("ticks", [TickEnd(len(ticks) - 1, 0)])
    writer.append("readings", readings)
    series = JobEvents(writer.job()).series
    each = [series[str(group)] for group in range(groups)]
    return [s.total() for s in each], [s.deviation() for s in each], switches / len(ticks)


def replay(title, traces, offsets):
    rows = []
    for samples in traces:
        for offset in range(0, TICK, TICK // offsets):
            for shift in range(samples.shape[1] - 2):
                turned = np.c_[samples[:, :2], np.roll(samples[:, 2:], shift, axis=1)]
                truth = turned[:, 2:].sum(0)
                totals, deviations, switches = adaptive(turned, offset)
                rows += zip(
                    round_robin(turned, offset) / truth - 1,
                    totals / truth - 1,
                    adaptive(turned, offset, short_turns=False)[0] / truth - 1,
                    NINETY_PERCENT * np.array(deviations) / truth,
                    [switches] * len(truth),
                    strict=True,
                )
    plain, ours, long_turns, half, switches = np.array(rows).T
    error = abs(plain).mean()
    print(f"{title}: {len(rows)} totals")
    print(f"  error {abs(ours).mean():.2%} against round-robin's {error:.2%}: ", end="")
    print(f"{abs(ours).mean() / error:.2f} (target 0.75)")
    print(f"  without short turns: {abs(long_turns).mean() / error:.2f}")
    print(f"  bias {ours.mean():+.2%}; {switches.mean():.2f} switches for each of round-robin's")
    print(f"  90% intervals cover {(abs(ours) <= half).mean():.0%} (target 85 to 95%)")


def knl_events(random_):
    """Counts a cycle of a made-up program, limited by one of four things."""
    stalls = {name: random_.uniform(0.02, 0.1) for name in ("memory", "frontend", "branch")}
    limit = random_.choice([*stalls, "compute"])
    if limit in stalls:
        stalls[limit] = random_.uniform(0.35, 0.65)
    ipc = 2 * (1 - sum(stalls.values())) * 0.85
    fills = stalls["memory"] ** 2 / 8
    waited = fills * random_.choice([0.1, 0.9])
    return {
        "instructions": ipc,
        "NO_ALLOC_CYCLES.NOT_DELIVERED": stalls["frontend"],
        "NO_ALLOC_CYCLES.MISPREDICTS": stalls["branch"],
        "UOPS_RETIRED.ALL": ipc * 1.05,
        "L2_REQUESTS.MISS": fills,
        "MEM_UOPS_RETIRED.L2_MISS_LOADS": waited,
        "MEM_UOPS_RETIRED.L1_MISS_LOADS": 3 * waited,
        "BR_MISP_RETIRED.ALL_BRANCHES": stalls["branch"] / 13,
        "BR_INST_RETIRED.ALL_BRANCHES": 0.15 * ipc + stalls["branch"] / 13,
    }


def settling_time(seed, policy, ticks=60):
    """Ticks until the label is the true one for good. Events vary by 25% from tick to tick."""
    table, random_ = load_table("knights_landing"), random.Random(seed)
    names = [n for topic in list(table.topics.values())[1:] for n in topic]
    names = [n for n in names if "/" not in table.events.get(n, "/")]
    groups = [names[start : start + 2] for start in range(0, len(names), 2)]
    rates = dict.fromkeys(names, 0.01) | knl_events(random_) | {"cycles": 1.0}
    processor = Processor(table.width, table.peaks)
    recipes = find_recipes(formulas(table), {name_key(name): name for name in rates})

    def label(known):
        measured = compute_metrics(compute_signals([recipes], known), processor)
        return classify_counters(measured, processor).label

    rotation = Rotation(table, ["cycles", "instructions"], groups)
    truth, first = label(rates), random_.randrange(len(groups))
    seen, settled = {name: [] for name in names}, 0
    for tick in range(ticks):
        now = {name: rates[name] * random_.lognormvariate(-0.03, 0.25) for name in names}
        order = rotation.turns if policy == "adaptive" else [(first + tick) % len(groups)]
        for group in order:
            for name in groups[group]:
                # A short turn sees a tenth of the tick, and so varies more.
                noise = random_.lognormvariate(-0.1, 0.45) if order[1:] else 1.0
                seen[name] += [now[name] * noise] * (TICK // len(order))
        counts = {group: [seen[name][-1] for name in groups[group]] for group in order}
        rotation.advance(0.1, [1.0, rates["instructions"]], counts)
        known = {name: fmean(values) for name, values in seen.items() if values}
        if label(known | {"cycles": 1.0, "instructions": rates["instructions"]}) != truth:
            settled = tick + 1
    return settled + 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--offsets", type=int, choices=[1, 2, 5, 10], default=10)
    offsets = parser.parse_args().offsets
    series = Path(os.environ["COUNTERD_CORPUS"], "data/series")
    parsec = [pd.read_csv(path).to_numpy(float) for path in sorted(series.glob("parsec/*"))]
    replay("PARSEC", parsec, offsets)
    columns = ["instructions", "cycles", "l2miss", "l3miss", "stall_cycles", "intra_coh"]
    npb = pd.read_csv(series / "npb_broadwell.csv.gz").groupby("workload")
    replay("NPB", [rows[columns].to_numpy(float) for _, rows in npb], offsets)
    ours, plain = (fmean(settling_time(s, p) for s in range(300)) for p in ("adaptive", "plain"))
    print(
        f"Knights Landing, simulated: settled after {ours:.1f} ticks against {plain:.1f}: ", end=""
    )
    print(f"{ours / plain:.2f} (target 0.5)")


if __name__ == "__main__":
    main()
