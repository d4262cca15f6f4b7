"""The frame of an x86-64 function that has no unwind table, from the way it begins.

OpenBLAS's kernels are such functions, and scientific jobs spend much of their time in them.
"""

from iced_x86 import (
    Decoder,
    FlowControl,
    InstructionInfoFactory,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from counterd.collectors.stacks.tables import Rule

_DWARF_NUMBERS = {
    getattr(Register, name): number
    for number, name in enumerate(
        ["RAX", "RDX", "RCX", "RBX", "RSI", "RDI", "RBP", "RSP", *(f"R{n}" for n in range(8, 16))]
    )
}
_KEPT = {Register.RBX, Register.RBP, Register.R12, Register.R13, Register.R14, Register.R15}
_RETURN_ADDRESS = 16
_READS_ONLY = (OpAccess.READ, OpAccess.COND_READ)
_IMMEDIATES = (OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32TO64)


def rule_after(code: bytes) -> Rule | None:
    """Follows the stack pointer through a function's first bytes, as far as its first branch."""
    below_top = {Register.RSP: 8}  # the registers that point into the frame
    saved, unsaved, factory = {_RETURN_ADDRESS: -8}, set(_KEPT), InstructionInfoFactory()
    for each in Decoder(64, code):
        if each.flow_control != FlowControl.NEXT:
            break
        target, source, now = each.op0_register, each.op1_register, dict(below_top)
        for used in factory.info(each).used_registers():
            if used.access not in _READS_ONLY:
                now.pop(register := RegisterExt.full_register(used.register), None)
                unsaved.discard(register)
        if each.mnemonic == Mnemonic.PUSH and Register.RSP in below_top:
            now[Register.RSP] = below_top[Register.RSP] + 8
            if target in unsaved:
                saved[_DWARF_NUMBERS[target]] = -now[Register.RSP]
        elif each.mnemonic == Mnemonic.SUB and target in below_top and each.op1_kind in _IMMEDIATES:
            now[target] = below_top[target] + each.immediate(1)
        elif each.mnemonic == Mnemonic.MOV and source in below_top and target in _DWARF_NUMBERS:
            now[target] = below_top[source]
        elif each.mnemonic == Mnemonic.MOV and source in unsaved and each.memory_base in below_top:
            saved[_DWARF_NUMBERS[source]] = each.memory_displacement - below_top[each.memory_base]
        below_top = now
    # A copy of the stack pointer is kept because the pointer itself is about to be aligned.
    base = min(_KEPT.intersection(below_top), default=Register.RSP)
    if base not in below_top:
        return None
    return Rule(_DWARF_NUMBERS[base], below_top[base], None, tuple(saved.items()), is_inferred=True)
