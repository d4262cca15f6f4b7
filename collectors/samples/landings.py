"""The branches that lead to an instruction. A misprediction lands at the start of a block."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from iced_x86 import FlowControl, Instruction, OpKind, Register, RflagsBits

from counterd.collectors.samples.instructions import JUMPS, kind_of, mnemonic, registers_of

ENDS_FLOW = (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH, FlowControl.RETURN)
_DEEPEST, _LOOKED_BACK = 2, 12  # instructions
_COUNTING = ("add", "sub", "inc", "dec", "lea")
_NO_ARRAY = (Register.NONE, Register.RSP, Register.RBP, Register.RIP)  # as a base


class Landing(NamedTuple):
    entered_indirectly: bool = False
    jumps_from: int | None = None
    falls_from: int | None = None
    block_depth: int | None = None
    follows_test: bool | None = None


def jumps_by_target(window: Sequence[Instruction]) -> dict[int, int]:
    """The position of a jump to each address: a conditional one if there is one, and the first."""
    jumps: dict[int, int] = {}
    for position, each in enumerate(window):
        if each.flow_control in JUMPS:
            known = jumps.setdefault(each.near_branch_target, position)
            if known != position and _is_conditional(each) and not _is_conditional(window[known]):
                jumps[each.near_branch_target] = position
    return jumps


def landing(window: Sequence[Instruction], at: int, jumps: Mapping[int, int]) -> Landing:
    """Of the block that holds the instruction, if that is among its first few."""
    depth = 0
    for start in range(at, 0, -1):
        jump, previous = jumps.get(window[start].ip), window[start - 1]
        before = start - 1
        while before and kind_of(window[before]) == "nop":
            before -= 1
        is_cut_off = window[before].flow_control in ENDS_FLOW[:2]
        taken = jump if jump is not None and _is_conditional(window[jump]) else None
        fallen = before if _is_conditional(window[before]) else None
        sources = [n for n in (taken, fallen) if n is not None]
        if sources or (is_cut_off and jump is None):
            return Landing(
                is_cut_off and jump is None,
                None if taken is None else window[taken].ip,
                None if fallen is None else window[fallen].ip,
                depth,
                any(not _counts(window, n) for n in sources),
            )
        depth += kind_of(previous) != "nop"
        if depth > _DEEPEST or previous.flow_control != FlowControl.NEXT:
            break
    return Landing()


def _is_conditional(instruction: Instruction) -> bool:
    return bool(instruction.flow_control == FlowControl.CONDITIONAL_BRANCH)


def _counts(window: Sequence[Instruction], branch: int) -> bool:
    """Whether a branch only watches a counter, as a loop's does, and so is easy to predict."""
    earlier = list(reversed(window[max(0, branch - _LOOKED_BACK) : branch]))
    at = next((n for n, i in enumerate(earlier) if i.rflags_modified != RflagsBits.NONE), None)
    if at is None or mnemonic(earlier[at]) != "cmp":
        return at is not None and _steps(earlier[at])
    compared, writers = registers_of(earlier[at])[0], []
    for each in earlier[at + 1 :]:
        if written := compared & registers_of(each)[1]:
            compared -= written
            writers.append(each)
    is_element = earlier[at].memory_index or earlier[at].memory_base not in _NO_ARRAY
    is_loaded = any(each.memory_index and kind_of(each) == "move" for each in writers)
    return not (is_element or is_loaded) and any(map(_steps, writers))


def _steps(instruction: Instruction) -> bool:
    is_by_constant = instruction.op_count == 1 or instruction.op1_kind != OpKind.REGISTER
    is_by_constant &= instruction.op1_kind != OpKind.MEMORY or mnemonic(instruction) == "lea"
    return mnemonic(instruction) in _COUNTING and is_by_constant
