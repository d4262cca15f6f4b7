"""A job's use over time, as curves of a few hundred steps."""

import math
from collections.abc import Sequence
from itertools import filterfalse
from typing import NamedTuple

from counterd.store.queries.gpu import busy_by_step
from counterd.store.queries.usage import Amounts, amounts_by_step
from counterd.store.reader import Job
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.node_activity import NodeActivity
from counterd.verdict.timeline import Window

_COUNTED = ("ipc", "dram_gb_s", "fill_gb_s", "gflops")
_MOST_COUNTED, _MOST_GPUS = 2, 8
# The kernel's accounting is too coarse for shorter steps to show anything but its noise.
_SHORTEST_STEP_S, _FEWEST_STEPS = 0.08, 30


class Curve(NamedTuple):
    """`values[i]` holds from `edges[i]` to `edges[i + 1]` seconds. NaN was not measured."""

    edges: Sequence[float]
    values: Sequence[float]


def curves_of(measured: Measurements, judgement: Judgement) -> dict[str, Curve]:
    """By name. What was never measured is absent."""
    job, windows, counters = measured.job, measured.windows, measured.counters
    if len(windows) == 1:
        return {}
    curves = _accounted(job, windows) | _others(NodeActivity(job, counters)) | _gpus(job, windows)
    counted = [name for name in _COUNTED if name in judgement.metrics][:_MOST_COUNTED]
    curves |= {name: _means(counters.series(name), windows) for name in counted}
    if "user" not in curves and judgement.cpu_seconds:
        used = [counters.signals(w.first_tick, w.stop_tick).get("cpu_seconds") for w in windows]
        curves["cpus"] = _rates(used, windows)
    return {name: c for name, c in curves.items() if not all(map(math.isnan, c.values))}


def _accounted(job: Job, windows: Sequence[Window]) -> dict[str, Curve]:
    by_step = amounts_by_step(job, windows[0].stop_tick)
    if not by_step:
        return {}
    steps = [by_step.get(number, Amounts()) for number in range(len(windows))]
    return {
        "user": _rates([step.user_s for step in steps], windows),
        "kernel": _rates([step.system_s for step in steps], windows),
        "waiting": _rates(list(map(_threads_wait_s, windows)), windows),
        "read": _rates([step.read_bytes for step in steps], windows),
        "written": _rates([step.write_bytes for step in steps], windows),
        "memory": Curve(_edges(windows), [step.memory_bytes or math.nan for step in steps]),
    }


def _threads_wait_s(window: Window) -> float:
    """A window holds its wait as wall time, moved to the ticks in which it passed."""
    time = window.time
    ran = time.user + time.system
    return time.cpu_wait * ((time.user_cpu_s + time.system_cpu_s) / ran if ran else 1)


def _others(node: NodeActivity) -> dict[str, Curve]:
    edges, values = [0.0], []
    for span in node.spans:
        if span.start_s > edges[-1]:
            edges.append(span.start_s)
            values.append(math.nan)
        edges.append(span.end_s)
        values.append(span.others_s / span.wall_s)
    return {"others": Curve(edges, values)}


def _gpus(job: Job, windows: Sequence[Window]) -> dict[str, Curve]:
    busy: dict[int, dict[int, float | None]] = {}
    for device, number, share in busy_by_step(job, windows[0].stop_tick):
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
    known = [list(filterfalse(math.isnan, by_tick[w.first_tick : w.stop_tick])) for w in windows]
    return Curve(_edges(windows), [sum(each) / len(each) if each else math.nan for each in known])


def _edges(windows: Sequence[Window]) -> list[float]:
    return [windows[0].start_s, *(window.end_s for window in windows)]


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
