"""The sentences on the parts of a judgement, by heading.

Those of "Ended" lead the headline, and those of "Verdict" follow it.
"""

from typing import assert_never

from counterd.base.words import duration
from counterd.report.wording.gpu import device_lines, kernel_lines
from counterd.report.wording.memory import killed_sentence
from counterd.report.wording.neighbours import CAUSES, neighbour_lines, own_delay_sentence
from counterd.report.wording.ranks import rank_lines, ranks_heading
from counterd.report.wording.request import request_sections
from counterd.report.wording.resemblance import resemblance_sections
from counterd.verdict import statements as said
from counterd.verdict.judgement import Judgement


def sections_of(judgement: Judgement) -> dict[str, tuple[str, ...]]:
    """In the order in which the terminal shows them."""
    sections: dict[str, tuple[str, ...]] = {}
    if judgement.out_of_memory:
        sections["Ended"] = (killed_sentence(judgement.out_of_memory, judgement.exit_code),)
    if judgement.highlights:
        sections["Verdict"] = tuple(map(_highlight, judgement.highlights))
    if judgement.request:
        sections |= request_sections(judgement.request)
    if gpu := judgement.gpu:
        sections["GPU"] = tuple(device_lines(gpu.devices))
        sections["Kernels"] = tuple(kernel_lines(gpu.kernels))
    if judgement.saw_node:
        own = map(own_delay_sentence, judgement.own_delays)
        sections["Neighbours"] = (*neighbour_lines(judgement.interference), *own)
    sections |= resemblance_sections(judgement, judgement.likeness)
    if ranks := judgement.ranks:
        sections[ranks_heading(ranks)] = tuple(rank_lines(ranks))
        # The JSON of a parallel job has these two keys even when they are empty.
        sections.setdefault("Verdict", ())
        sections.setdefault("Neighbours", ())
    return sections


def _highlight(fact: said.Highlight) -> str:
    match fact:
        case said.GpuState(is_busy):
            return "The GPU is busy." if is_busy else "The GPU mostly waits for the host."
        case said.HostWaits.FOR_GPU:
            return "It mostly waits for its GPU."
        case said.HostWaits.PERHAPS_FOR_GPU:
            return "It may be waiting for its GPU."
        case said.Rebalance(straggler):
            return f"Its work is uneven: {straggler.name} has the most."
        case said.NeighbourCost(cause, lost_s):
            return f"{CAUSES[cause].who} cost it {duration(lost_s)}."
    assert_never(fact)
