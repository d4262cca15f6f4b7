"""Time lost to others, in sentences."""

from collections.abc import Iterator
from typing import NamedTuple, assert_never

from counterd.base.words import clock, duration, percent, plural
from counterd.classifiers.core.contention import Cause
from counterd.verdict import statements as said
from counterd.verdict.parts import Slowdown, costliest

TENTHS_BELOW_S = 60  # in a shorter job, moments are given to a tenth of a second
_EPISODES_TOLD = 3


class CauseWords(NamedTuple):
    happened: str
    advice: str
    who: str = "A neighbour"


CAUSES: dict[Cause, CauseWords] = {
    "cpu": CauseWords("other work ran on its CPUs", "ask for cores of its own"),
    "cache": CauseWords(
        "other work took its cache",
        "ask for a whole socket, or keep it away from jobs that stream through memory",
    ),
    "memory-bandwidth": CauseWords(
        "other work took its memory bandwidth", "keep it away from jobs that stream through memory"
    ),
    "disk": CauseWords(
        "other work kept its disk busy", "use a disk of its own, or keep the files in memory"
    ),
    "hypervisor": CauseWords(
        "the hypervisor gave its CPUs to other machines",
        "use a virtual machine with dedicated cores",
        who="The hypervisor",
    ),
}


def neighbour_lines(found: Slowdown) -> Iterator[str]:
    not_judged = found["not_judged"]
    if found["detected"]:
        interval = f"{found['low']:.2f} to {found['high']:.2f}"
        yield f"it took about {found['slowdown']:.2f} times as long as it would alone ({interval})"
        tenths = all(episode["end_s"] < TENTHS_BELOW_S for episode in found["when"])
        for each in costliest(found["when"], _EPISODES_TOLD):
            start, end = clock(each["start_s"], tenths=tenths), clock(each["end_s"], tenths=tenths)
            happened = CAUSES[each["cause"]].happened
            yield f"from {start} to {end} {happened}, which cost {duration(each['lost_s'])}"
    elif not not_judged:
        yield "none slowed it"
    elif "cpu" not in not_judged:
        yield "none took its CPUs" if "disk" in not_judged else "none took its CPUs or its disk"
    if "cpu" in not_judged:
        yield "waits for a CPU cannot be judged: it ended too soon, or the kernel keeps none"
    if "disk" in not_judged:
        yield "its storage cannot be judged: it waited for more than this node's own disks show"
    if "cache" in not_judged:
        yield "cache and bandwidth cannot be judged: other work ran, and no quiet run compares"


def own_delay_sentence(delay: said.OwnDelay) -> str:
    match delay:
        case said.Throttled(share):
            return f"its own CPU quota ran out in {percent(share)} of the time"
        case said.Oversubscribed(threads, cpus):
            return f"its own threads wait for each other: {threads} share {plural(cpus, 'CPU')}"
    assert_never(delay)
