"""The vocabulary of verdicts."""

from typing import Literal, NamedTuple

from counterd.classifiers.core.labels import Label as Label

Basis = Literal["accounting", "sampling", "counters", "gpu"]

CONFIDENT = 0.8


class Finding(NamedTuple):
    """What one kind of evidence says limits a stretch of a job."""

    label: Label
    confidence: float
    basis: Basis
    evidence: tuple[str, ...]
