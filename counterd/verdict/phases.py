"""Where a job's behaviour changes, what limits each stretch, and so what limits the whole."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from counterd.base.words import percent
from counterd.classifiers.core import limits
from counterd.classifiers.core.changes import change_points
from counterd.classifiers.core.finding import Finding, Label
from counterd.classifiers.core.sampling import ramp
from counterd.classifiers.core.tally import Tally
from counterd.store.reader import Job
from counterd.verdict.counters import Counters
from counterd.verdict.timeline import Window, caches_of, join

_MOST_PHASES = 40
_CAUSES = ("communication", "sync", "irregular", "strided", "cache", "landing")
_SAMPLES_PER_S_OF_ACCOUNTING, _MOST_WEIGHT = 100, 60
_MINOR_SHARE = 0.15
_GROWTH, _LARGE_BYTES, _SET_UP_WEIGHT = 1.3, 64 << 20, 0.35


class Stretch(NamedTuple):
    window: Window
    finding: Finding

    @property
    def seconds(self) -> float:
        return self.window.time.own or self.window.end_s - self.window.start_s


class Phases:
    def __init__(self, job: Job, windows: list[Window], counters: Counters) -> None:
        self._counters, self._caches = counters, caches_of(job)
        points, weights = zip(*self._points(windows), strict=True)
        starts = change_points(points, weights, _MOST_PHASES)
        bounds = pairwise([*starts, len(windows)])
        self.stretches = [self._judge(windows[first:stop]) for first, stop in bounds]
        self._merge_neighbours()

    def overall(self) -> Finding:
        """The label that holds most of the job's own time."""
        seconds, weights = self._time_by_label()
        shares = {label: w / (sum(weights.values()) or 1) for label, w in weights.items()}
        first, *others = sorted(shares, key=shares.__getitem__, reverse=True)
        winners = [stretch for stretch in self.stretches if stretch.finding.label == first]
        longest = max(winners, key=lambda stretch: stretch.seconds).finding
        if not others or first == "unknown":
            return longest
        whole = sum(seconds.values()) or 1
        split = [f"{label} {percent(seconds[label] / whole)}" for label in [first, *others][:4]]
        summary = f"its own time by phase: {', '.join(split)}"
        if weights != seconds:
            summary += "; the kernel's part is set-up, as memory is first touched"
        asleep = sum(stretch.window.time.asleep for stretch in self.stretches) / whole
        is_close = shares[first] < 0.5 or shares[others[0]] > 0.75 * shares[first]
        if is_close or (first == "idle" and asleep < 0.5):
            confidence = min(longest.confidence, ramp(shares[others[0]], 0.2, 0.45))
            return Finding("mixed", confidence, longest.basis, (summary,))
        evidence = longest.evidence
        if seconds[first] < 0.9 * whole:
            evidence = (f"in its main phase, {evidence[0]}", *evidence[1:], summary)
        confidence = min(longest.confidence, ramp(shares[first], 0.5, 0.85))
        return longest._replace(confidence=confidence, evidence=evidence)

    def _time_by_label(self) -> tuple[dict[Label, float], dict[Label, float]]:
        """In seconds, and as it counts: the first touch of memory says little of a longer run."""
        seconds: dict[Label, float] = defaultdict(float)
        weights: dict[Label, float] = defaultdict(float)
        resident = 0.0
        for stretch in self.stretches:
            label = stretch.finding.label
            grew = stretch.window.resident > max(_GROWTH * resident, _LARGE_BYTES)
            is_set_up = label == "kernel" and grew and stretch is not self.stretches[-1]
            seconds[label] += stretch.seconds
            weights[label] += stretch.seconds * (_SET_UP_WEIGHT if is_set_up else 1)
            resident = max(resident, stretch.window.resident)
        return seconds, weights

    def _judge(self, windows: list[Window]) -> Stretch:
        window = join(windows)
        counted = self._counters.finding(window.first_tick, window.stop_tick)
        return Stretch(
            window,
            limits.judge(window.time, window.samples, counted, self._caches, window.resident),
        )

    def _merge_neighbours(self) -> None:
        """Join equal labels, and fold a brief stretch without a clear one into a neighbour."""
        brief = _MINOR_SHARE * sum(stretch.seconds for stretch in self.stretches)

        def belong_together(left: Stretch, right: Stretch) -> bool:
            shorter = min(left, right, key=lambda stretch: stretch.seconds)
            is_unclear = shorter.finding.label in ("unknown", "mixed") and shorter.seconds < brief
            return is_unclear or left.finding.label == right.finding.label

        at = 0
        while at + 1 < len(self.stretches):
            pair = self.stretches[at : at + 2]
            if belong_together(*pair):
                self.stretches[at : at + 2] = [self._judge([stretch.window for stretch in pair])]
                at = max(at - 1, 0)
            else:
                at += 1

    def _points(self, windows: list[Window]) -> Iterator[tuple[list[float], float]]:
        """Each window's shares, and how many samples they are worth."""
        ipc, log_ipc = self._counters.series("ipc"), 0.0
        # Between two bursts of samples, the last one still describes the job.
        latest = next((window.samples for window in windows if window.samples.samples), Tally())
        for window in windows:
            latest = window.samples if window.samples.samples else latest
            counted = [
                value for value in ipc[window.first_tick : window.stop_tick] if value and value > 0
            ]
            log_ipc = math.log(sum(counted) / len(counted)) if counted else log_ipc
            shares = limits.own_shares(window.time, Tally())
            point = [shares[part] for part in ("user", "kernel", "io", "idle")]
            point += [shares["user"] * latest.share(cause) for cause in _CAUSES]
            weight = min(
                _SAMPLES_PER_S_OF_ACCOUNTING * (window.end_s - window.start_s), _MOST_WEIGHT
            )
            if window.samples.samples:  # where its own code runs, only samples tell
                weight = min(window.samples.samples / max(shares["user"], 0.01), _MOST_WEIGHT)
            yield [*point, log_ipc / 2], weight if window.time.own or counted else 0.0
