"""What counting costs: the job's start, each tick, and the analysis of a day-long job.

    python -m benchmarks.counters

The figures with a PMU come from the simulated one of the tests, so they leave out the kernel.
"""

import os
import tempfile
from pathlib import Path

import pytest

from benchmarks.timing import time_call
from counterd.collectors.counters.plan import Plan
from counterd.collectors.perf_event import Target
from counterd.recording.loop import Tick
from counterd.recording.sources.counters import CounterSource
from counterd.store.counters import Reading
from counterd.store.rows import JobInfo, TickEnd
from counterd.store.writer import Store
from counterd.verdict.counters import Counters
from tests.counters.stand_in import Kernel, Recorder, make_tree

DAY, TICKS = 86_400, 5000


def cost_of_a_tick():
    opened = []
    seconds = time_call(lambda: opened.append(CounterSource([Target(os.getpid())], plan=Plan())))
    print(f"self-test, plan and opening here: {1e3 * seconds:.1f} ms")
    (source,), writer = opened, Store(Path("tick")).add_job(JobInfo("tick", "run"))
    seconds = time_call(lambda: [source.read(Tick(n, n, n + 1), writer) for n in range(TICKS)])
    print(f"reading one tick here: {1e6 * seconds / TICKS:.0f} microseconds")
    source.close(writer)


def simulated_day(folder):
    with pytest.MonkeyPatch.context() as patch:
        kernel, root = Kernel(patch, 4), make_tree(folder, "skylake")
        opened = []
        seconds = time_call(lambda: opened.append(Recorder(kernel, Plan(root=root))))
        print(f"the same for a simulated Skylake: {1e3 * seconds:.0f} ms")
        (recorder,) = opened
        recorder.run(300)
        pattern = [row for row in recorder.finish().rows("readings", Reading) if row.tick >= 100]
    writer = recorder.writer
    for shift in range(200, DAY - 100, 200):
        writer.append("readings", [row._replace(tick=row.tick + shift) for row in pattern])
    writer.append("ticks", [TickEnd(tick, (tick + 1) * 100_000) for tick in range(DAY)])
    job = writer.job()
    assert job.tick_ends  # the verdict has read these already
    events = len(Counters(job).counts)
    seconds = time_call(analyse, job)
    print(f"{DAY:,} ticks of {events} events, 400 diagnoses: {seconds:.2f} s (target 0.5)")


def analyse(job):
    counters, step = Counters(job), DAY // 400
    diagnoses = [counters.diagnosis(first, first + step) for first in range(0, DAY, step)]
    assert counters.metrics and counters.counts and all(diagnoses)


if __name__ == "__main__":
    cost_of_a_tick()
    with tempfile.TemporaryDirectory() as scratch:
        simulated_day(Path(scratch))
