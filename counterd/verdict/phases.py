"""Where a job's behaviour changes, what limits each stretch, and so what limits the whole."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from counterd.classifiers.core import limits
from counterd.classifiers.core.changes import change_points
from counterd.classifiers.core.diagnosis import Diagnosis, ramp
from counterd.classifiers.core.evidence import InMainPhase, TimeByPhase, TooFewSamples
from counterd.classifiers.core.labels import Family, Label, belongs_to
from counterd.classifiers.core.tally import WAITING_CAUSES, Tally
from counterd.store.reader import Job
from counterd.verdict.counters import Counters
from counterd.verdict.machine import caches_of, cost_model_of
from counterd.verdict.timeline import Window, join

_MOST_PHASES = 40
_CAUSES = (*WAITING_CAUSES, "irregular", "strided", "cache", "landing")
_SAMPLES_PER_S_OF_ACCOUNTING, _MOST_WEIGHT = 100, 60
_LEAST_USER_SHARE, _IPC_WEIGHT = 0.01, 0.5
# Shares of the job's own time.
_MINOR_SHARE, _MAJORITY, _SURE_MAJORITY, _NEARLY_ALL = 0.15, 0.5, 0.85, 0.9
_RIVAL_SHARES = 0.2, 0.45  # of the second label: `mixed` is doubtful, and certain
_TIED = 0.75  # the second label's time over the first's
_FEW_SAMPLES, _FEW_FAULTS_PER_S = 8, 500
_GROWTH, _LARGE_BYTES, _SET_UP_WEIGHT = 1.3, 64 << 20, 0.35


class Stretch(NamedTuple):
    window: Window
    diagnosis: Diagnosis

    @property
    def seconds(self) -> float:
        return self.window.time.own or self.window.end_s - self.window.start_s


def _waits_unseen(stretch: Stretch, beside: Stretch) -> bool:
    """Whether it is in the kernel with hardly a sample, next to waiting that is as much there."""
    time = beside.window.time
    return (
        stretch.diagnosis.label == "kernel"
        and stretch.window.samples.samples < _FEW_SAMPLES
        and stretch.window.time.faults < _FEW_FAULTS_PER_S * stretch.seconds
        and beside.diagnosis.label == "sync"
        and time.system > time.user
        and time.faults < _FEW_FAULTS_PER_S * beside.seconds
    )


class Phases:
    def __init__(self, job: Job, windows: list[Window], counters: Counters) -> None:
        self._counters, self._caches = counters, caches_of(job)
        self._model = cost_model_of(job)
        points, weights = zip(*self._points(windows), strict=True)
        starts = change_points(points, weights, _MOST_PHASES)
        bounds = pairwise([*starts, len(windows)])
        self.stretches = [self._judge(windows[first:stop]) for first, stop in bounds]
        self._merge_neighbours()

    def overall(self) -> Diagnosis:
        """The label that holds most of the job's own time."""
        seconds, weights = self._time_by_label()
        shares = {label: w / (sum(weights.values()) or 1) for label, w in weights.items()}
        first, *others = sorted(shares, key=shares.__getitem__, reverse=True)
        winners = [stretch for stretch in self.stretches if stretch.diagnosis.label == first]
        longest = max(winners, key=lambda stretch: stretch.seconds).diagnosis
        if not others or first == "unknown":
            return longest
        whole = sum(seconds.values()) or 1
        split = {label: seconds[label] / whole for label in [first, *others]}
        summary = TimeByPhase(split, discounts_set_up=weights != seconds)
        asleep = sum(stretch.window.time.asleep for stretch in self.stretches) / whole
        is_close = shares[first] < _MAJORITY or shares[others[0]] > _TIED * shares[first]
        if is_close or (first == "idle" and asleep < _MAJORITY):
            mixed = longest._replace(label="mixed", evidence=(summary,))
            return mixed.at_most(ramp(shares[others[0]], *_RIVAL_SHARES))
        if seconds[first] < _NEARLY_ALL * whole:
            main, *rest = longest.evidence
            longest = longest._replace(evidence=(InMainPhase(main), *rest, summary))
        return longest.at_most(ramp(shares[first], _MAJORITY, _SURE_MAJORITY))

    def _time_by_label(self) -> tuple[dict[Label, float], dict[Label, float]]:
        """In seconds, and as it counts: the first touch of memory says little of a longer run."""
        seconds: dict[Label, float] = defaultdict(float)
        weights: dict[Label, float] = defaultdict(float)
        resident = 0.0
        for stretch in self.stretches:
            label = stretch.diagnosis.label
            grew = stretch.window.resident > max(_GROWTH * resident, _LARGE_BYTES)
            is_set_up = label == "kernel" and grew and stretch is not self.stretches[-1]
            seconds[label] += stretch.seconds
            weights[label] += stretch.seconds * (_SET_UP_WEIGHT if is_set_up else 1)
            resident = max(resident, stretch.window.resident)
        return seconds, weights

    def _judge(self, windows: list[Window]) -> Stretch:
        window = join(windows)
        counted = self._counters.diagnosis(window.first_tick, window.stop_tick)
        return Stretch(
            window,
            limits.judge(
                window.time, window.samples, counted, self._caches, window.resident, self._model
            ),
        )

    def _merge_neighbours(self) -> None:
        """Join equal labels, and fold a brief stretch without a clear one into a neighbour."""
        brief = _MINOR_SHARE * sum(stretch.seconds for stretch in self.stretches)

        def belong_together(left: Stretch, right: Stretch) -> bool:
            shorter = min(left, right, key=lambda stretch: stretch.seconds)
            is_unclear = belongs_to(shorter.diagnosis.label, Family.UNCLEAR)
            is_same = left.diagnosis.label == right.diagnosis.label
            waits_on = _waits_unseen(left, right) or _waits_unseen(right, left)
            # Too few samples to judge are also too few to show that the code changed.
            is_scant = any(isinstance(each, TooFewSamples) for each in shorter.diagnosis.evidence)
            is_scant &= left.diagnosis.basis == right.diagnosis.basis
            return is_same or waits_on or is_scant or (is_unclear and shorter.seconds < brief)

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
            point = [shares[part] for part in limits.PARTS]
            point += [shares["user"] * latest.share(cause) for cause in _CAUSES]
            weight = min(
                _SAMPLES_PER_S_OF_ACCOUNTING * (window.end_s - window.start_s), _MOST_WEIGHT
            )
            if window.samples.samples:  # where its own code runs, only samples tell
                user = max(shares["user"], _LEAST_USER_SHARE)
                weight = min(window.samples.samples / user, _MOST_WEIGHT)
            yield [*point, _IPC_WEIGHT * log_ipc], weight if window.time.own or counted else 0.0
