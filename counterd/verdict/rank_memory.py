"""The memory of a parallel job, from that of its parts."""

from collections import defaultdict
from collections.abc import Sequence

from counterd.store.service import Segment
from counterd.verdict.judgement import Judgement
from counterd.verdict.parts import Member
from counterd.verdict.statements import OutOfMemory

Parts = Sequence[tuple[Member, Judgement]]


def summed_peak(parts: Parts) -> int | None:
    """A segment that several ranks of a node map counts once."""
    total, views = 0, defaultdict[object, list[Segment]](list)
    for member, part in parts:
        if part.peak_memory is None:
            return None
        total += max(0, part.peak_memory - sum(each.resident for each in part.segments.values()))
        for key, segment in part.segments.items():
            views[member.host, key].append(segment)
    return total + sum(map(_touched, views.values()))


def _touched(views: list[Segment]) -> int:
    """Ranks take their shares at different moments, so the shares may add up to too much."""
    shares = min(sum(view.proportional for view in views), max(view.size for view in views))
    return max(shares, *(view.resident for view in views))


def first_killed(parts: Parts) -> OutOfMemory | None:
    """The ranks of a node are mostly under one limit, so their peak together stands beside it."""
    for member, part in parts:
        if part.out_of_memory:
            peak = summed_peak([each for each in parts if each[0].host == member.host])
            return part.out_of_memory._replace(peak=peak, part=member)
    return None
