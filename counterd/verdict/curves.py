"""A job's course in time, as curves of a few hundred steps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from counterd.store.reader import Job
from counterd.verdict.counters import Counters
from counterd.verdict.judgement import Verdict
from counterd.verdict.node_activity import Surroundings
from counterd.verdict.timeline import Window

_COUNTED = ("ipc", "dram_gb_s", "fill_gb_s", "gflops")
_MOST_COUNTED, _MOST_GPUS = 2, 8
# The kernel's accounting is too coarse for shorter steps to show anything but its noise.
_SHORTEST_STEP_S, _FEWEST_STEPS = 0.08, 30
_USAGE = """
SELECT tick / ?2, sum(user_us) / 1e6, sum(system_us) / 1e6, sum(read_bytes), sum(write_bytes),
       max(memory_kb) * 1024
FROM usage WHERE job = ?1 GROUP BY 1"""
_GPUS = """
SELECT device, tick / ?2, sum(busy * span_us) / sum(span_us) FROM gpu_samples
WHERE job = ?1 AND busy IS NOT NULL GROUP BY 1, 2"""


class Curve(NamedTuple):
    """`values[i]` holds from `edges[i]` to `edges[i + 1]` seconds. NaN was not measured."""

    edges: Sequence[float]
    values: Sequence[float]


def course(job: Job, verdict: Verdict, windows: Sequence[Window]) -> dict[str, Curve]:
    """By name. What was never measured is absent."""
    if len(windows) < 2:
        return {}
    curves = _accounted(job, windows) | _others(job) | _gpus(job, windows)
    if counted := [name for name in _COUNTED if name in verdict.metrics][:_MOST_COUNTED]:
        counters = Counters(job)
        curves |= {name: _means(counters.series(name), windows) for name in counted}
    if "user" not in curves and verdict.cpu_seconds:
        counters = Counters(job)
        used = [counters.signals(w.first_tick, w.stop_tick).get("cpu_seconds") for w in windows]
        curves["cpus"] = _rates(used, windows)
    return {name: c for name, c in curves.items() if not all(map(math.isnan, c.values))}


def _accounted(job: Job, windows: Sequence[Window]) -> dict[str, Curve]:
    rows = {number: rest for number, *rest in job.query(_USAGE, windows[0].stop_tick)}
    if not rows:
        return {}
    user, kernel, read, written, memory = zip(
        *(rows.get(number, [None] * 5) for number in range(len(windows))), strict=True
    )
    # The windows hold the wait as a share of wall time, moved to the ticks in which it passed.
    waiting = [
        w.time.cpu_wait * ((w.time.user_cpu_s + w.time.system_cpu_s) / ran if ran else 1)
        for w in windows
        for ran in [w.time.user + w.time.system]
    ]
    amounts = {"user": user, "kernel": kernel, "waiting": waiting, "read": read, "written": written}
    curves = {name: _rates(values, windows) for name, values in amounts.items()}
    return curves | {"memory": Curve(_edges(windows), [size or math.nan for size in memory])}


def _others(job: Job) -> dict[str, Curve]:
    edges, values = [0.0], []
    for span in Surroundings(job).coarse:
        if span.start_s > edges[-1]:
            edges.append(span.start_s)
            values.append(math.nan)
        edges.append(span.end_s)
        values.append(span.others_s / span.wall_s)
    return {"others": Curve(edges, values)}


def _gpus(job: Job, windows: Sequence[Window]) -> dict[str, Curve]:
    busy: dict[int, dict[int, float | None]] = {}
    for device, number, share in job.query(_GPUS, windows[0].stop_tick):
        busy.setdefault(device, {})[number] = share
    return {
        f"GPU {device}": Curve(
            _edges(windows), [_or_nan(shares.get(number)) for number in range(len(windows))]
        )
        for device, shares in list(busy.items())[:_MOST_GPUS]
    }


def _rates(amounts: Sequence[float | None], windows: Sequence[Window]) -> Curve:
    shortest_s = min(_SHORTEST_STEP_S, windows[-1].end_s / _FEWEST_STEPS)
    edges, totals, total = [windows[0].start_s], [], 0.0
    for amount, window in zip(amounts, windows, strict=True):
        total += _or_nan(amount)
        if window.end_s - edges[-1] > shortest_s:
            edges.append(window.end_s)
            totals.append(total)
            total = 0.0
    if totals:  # the brief rest joins the last step
        edges[-1] = windows[-1].end_s
        totals[-1] += 0.0 if math.isnan(total) else total
    return Curve(edges, [sum_ / (edges[n + 1] - edges[n]) for n, sum_ in enumerate(totals)])


def _means(by_tick: Sequence[float], windows: Sequence[Window]) -> Curve:
    known = [[v for v in by_tick[w.first_tick : w.stop_tick] if v == v] for w in windows]
    return Curve(_edges(windows), [sum(each) / len(each) if each else math.nan for each in known])


def _edges(windows: Sequence[Window]) -> list[float]:
    return [windows[0].start_s, *(window.end_s for window in windows)]


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
