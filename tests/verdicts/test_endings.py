"""What a verdict says of memory and of how a job ended, from stored figures."""

from dataclasses import replace
from pathlib import Path

import pytest

from counterd.report.judging import judge, judge_together
from counterd.report.terminal import fixes, headline, title
from counterd.store.facts import MACHINE, Machine
from counterd.store.rows import JobInfo, ending_of
from counterd.store.service import PART, SEGMENTS, Part, Segment
from counterd.store.writer import Store

MIB, GIB = 2**20, 2**30
NODE = Machine("processor", "model", "x86_64", "6.1", 4, 64 * GIB, False, [])


def stored(**info):
    writer = Store(Path("job.db")).add_job(
        JobInfo("job", "run", finished=True, elapsed_s=1, **info)
    )
    writer.set_fact(MACHINE, NODE)
    return writer


@pytest.mark.parametrize(
    ("peak", "limit", "said"),
    [
        (999 * MIB, 1000 * MIB, "at the limit of 1000 MiB: ask for more, such as `--mem=2G`."),
        (GIB, 8 * GIB, "at the limit of 8 GiB, of which it was seen to hold 1 GiB: ask for more"),
        (62 * GIB, 64 * GIB, "when the node's 64 GiB ran out: ask for a larger node"),
        (20 * GIB, 64 * GIB, "hold 20 GiB: ask for memory of its own, such as `--mem=40G`."),
        (None, None, "for want of memory: ask for more."),
    ],
)
def test_what_to_ask_for_depends_on_what_ran_out(peak, limit, said):
    writer = stored(exit_code=-125, ended=ending_of(-125), peak_memory=peak, memory_limit=limit)
    verdict = judge(writer.job())
    assert headline(verdict).startswith("Killed for want of memory") and said in headline(verdict)
    assert title(verdict).endswith("out of memory")
    assert "ask for" in verdict.advice[0] and not fixes(verdict)
    assert not any("before it is killed" in advice for advice in verdict.advice)


@pytest.mark.parametrize(("peak_mib", "is_advised"), [(513, False), (950, True), (4609, False)])
def test_more_memory_is_advised_only_near_the_limit(peak_mib, is_advised):
    """Format 1 counted shared pages many times, and so can be far above the limit."""
    verdict = judge(stored(peak_memory=peak_mib * MIB, memory_limit=1000 * MIB).job())
    assert any("before it is killed" in advice for advice in verdict.advice) == is_advised


@pytest.mark.parametrize(
    ("hosts", "segment", "total"),
    [
        ("aaaa", Segment(400, 400, 400), 440),  # each took its share before the others came
        ("aaaa", Segment(400, 100, 100), 440),  # each touched its own quarter
        ("aaaa", Segment(9000, 400, 100), 440),  # most of it is untouched
        ("aabb", Segment(400, 400, 200), 840),
    ],
)
def test_a_segment_counts_once_on_each_node(hosts, segment, total):
    jobs = []
    for rank, host in enumerate(hosts):
        writer = stored(host=host, peak_memory=10 + segment.resident)
        writer.set_fact(PART, Part("launch", "rank", rank, len(hosts)))
        writer.set_fact(SEGMENTS, {"1:7": segment})
        jobs.append(writer.job())
    (merged,) = judge_together(jobs)
    assert merged.peak_memory == total


@pytest.mark.parametrize(("code", "is_said"), [(0, True), (3, False)])
def test_nothing_to_fix_is_not_said_of_a_job_that_failed(code, is_said):
    verdict = judge(stored(exit_code=code, ended=ending_of(code)).job())
    assert bool(fixes(replace(verdict, was_examined=True))) == is_said
