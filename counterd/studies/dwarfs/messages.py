"""What the study asks of its worker, and what the worker answers. Both travel as JSON."""

from collections.abc import Sequence
from typing import NamedTuple

from counterd.collectors.gpu.records import Kernel


class Request(NamedTuple):
    dwarf: str
    size: str
    device: str
    work_group: int
    carveout: int | None
    repeats: int
    at_least_s: float


class Answer(NamedTuple):
    verified: bool
    kernel_s: Sequence[float]  # of each repeat
    transfer_s: float
    build_s: float
    work: float
    kernels: Sequence[Kernel]
    launches: Sequence[tuple[int, int | None, int, int]]  # as Launch, with an index into `kernels`
