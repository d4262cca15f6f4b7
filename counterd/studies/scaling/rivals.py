"""The named laws that a series allows, and the run that would tell the leading ones apart."""

from typing import NamedTuple

import numpy as np

from counterd.studies.scaling.evidence import Evidence
from counterd.studies.scaling.families import FAMILIES
from counterd.studies.scaling.law import doubt_on
from counterd.studies.scaling.terms import quote

_WORTH_LISTING, _RIVAL = 0.01, 0.05  # weights
_FURTHER = np.array([2.0, 4.0, 8.0])  # times the largest value measured
_CLEAR_GAP, _CLEAR_OVER_NOISE = np.log(1.2), 4


class NamedLaw(NamedTuple):
    name: str
    form: str
    weight: float


class Rivals(NamedTuple):
    """Two laws that fit the data, and a run on which they disagree."""

    laws: tuple[str, str]
    run: dict[str, float]
    factor: float  # between their forecasts there

    @property
    def sentence(self) -> str:
        ((name, value),) = self.run.items()
        return (
            f"The data cannot tell {' from '.join(self.laws)}. A run at {name} = {value:.10g} "
            f"would: there they differ by a factor of {self.factor:.2g}."
        )


def named_laws(evidence: Evidence, variable: str) -> list[NamedLaw]:
    """The likeliest first."""
    doubt = doubt_on(len(evidence.x))
    laws = [
        NamedLaw(family.name, family.form.format(x=quote(variable)), float(weight) * (1 - doubt))
        for family, weight in zip(FAMILIES, evidence.weights().sum(axis=1), strict=True)
        if weight >= _WORTH_LISTING
    ]
    if doubt:
        laws.append(NamedLaw("unlisted", "another law", doubt))
    return sorted(laws, key=lambda law: -law.weight)


def find_rivals(evidence: Evidence, variable: str) -> Rivals | None:
    weights, targets = evidence.weights(), evidence.x[-1] * _FURTHER
    totals = weights.sum(axis=1)
    leading = np.flatnonzero(totals >= _RIVAL)
    if len(leading) < 2:
        return None
    means = (evidence.parts(targets)[0] * weights).sum(axis=2)[:, leading] / totals[leading]
    for target, forecasts in zip(targets.tolist(), means, strict=True):
        gap = float(np.ptp(forecasts))
        if gap > max(_CLEAR_GAP, _CLEAR_OVER_NOISE * evidence.noise):
            ends = (FAMILIES[leading[end]] for end in (forecasts.argmin(), forecasts.argmax()))
            first, second = (one.form.format(x=quote(variable)) for one in ends)
            return Rivals(
                (first, second), {variable: float(f"{target:.12g}")}, float(np.exp(min(gap, 100)))
            )
    return None
