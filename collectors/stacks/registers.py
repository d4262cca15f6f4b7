"""The registers that unwinding needs, by DWARF's numbers."""

import os
from collections.abc import Sequence
from typing import NamedTuple


class Layout(NamedTuple):
    from_sample: Sequence[int]  # each one's position among those of a timer sample
    pc: int
    sp: int
    frame_pointer: int
    return_address: int
    kept_across_calls: Sequence[int]


X86 = Layout((0, 3, 2, 1, 4, 5, 6, 7, *range(9, 17), 8), 16, 7, 6, 16, (3, 6, 12, 13, 14, 15))
ARM = Layout(range(33), 32, 31, 29, 30, range(19, 29))
LAYOUT = {"x86_64": X86, "aarch64": ARM}.get(os.uname().machine)
