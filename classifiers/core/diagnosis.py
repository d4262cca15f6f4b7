"""What the rules conclude: a label, how sure they are, and why."""

from typing import Literal, NamedTuple

from counterd.classifiers.core.evidence import Evidence
from counterd.classifiers.core.labels import Label

Basis = Literal["accounting", "sampling", "counters", "gpu"]

# Degrees of confidence.
GUESS, LIKELY, INFERRED, CONFIDENT, MEASURED, SUREST = 0.5, 0.6, 0.75, 0.8, 0.95, 0.97


class Diagnosis(NamedTuple):
    """What one kind of evidence says limits a stretch of a job."""

    label: Label
    confidence: float
    basis: Basis
    evidence: tuple[Evidence, ...]

    def at_most(self, confidence: float) -> "Diagnosis":
        return self._replace(confidence=min(self.confidence, confidence))


def ramp(value: float, doubtful: float, certain: float) -> float:
    """A confidence that rises from a guess at one value to the surest at another."""
    along = min(1.0, max(0.0, (value - doubtful) / (certain - doubtful)))
    return GUESS + (SUREST - GUESS) * along
