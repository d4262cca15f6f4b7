"""What every dwarf's problem provides."""

import importlib
from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from counterd.studies.dwarfs.devices.base import Array, Buffer, Device


class Problem(ABC):
    """The constructor makes the input, which is the same in every run."""

    work: float  # of one `solve`, in the dwarf's unit
    result: Buffer

    def __init__(self, size: int) -> None:
        self.size = size
        self.random = np.random.default_rng(size)

    @abstractmethod
    def load(self, device: Device) -> None:
        """Upload the input."""

    @abstractmethod
    def solve(self, device: Device) -> None:
        """Launch the kernels that leave the answer in `result`. It can be called again."""

    @abstractmethod
    def is_right(self, answer: Array) -> bool:
        """Compare with an answer that was found in another way."""


def create(dwarf: str, size: int) -> Problem:
    problem: Problem = importlib.import_module(f"{__package__}.{dwarf}").PROBLEM(size)
    return problem


def source(dwarf: str) -> str:
    return Path(__file__).with_name(f"{dwarf}.cl").read_text(encoding="utf-8")


def close(answer: Array, reference: Array, tolerance: float = 1e-4) -> bool:
    """No error above the tolerance times the reference's root mean square, and no NaN."""
    scale = np.sqrt(np.mean(np.abs(reference) ** 2))
    return bool(np.max(np.abs(answer - reference)) <= tolerance * scale)
