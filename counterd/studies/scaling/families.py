"""The laws that parallel programs follow, each as a grid of curves along one variable."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from counterd.studies.scaling.terms import Floats

# The share of a law's second term at the largest measured value. A column: one row a curve.
_SHARE = expit(np.linspace(-5, 4, 46))[:, None]
_WIDE_SHARE = expit(np.r_[np.linspace(-5, 4, 46), np.linspace(4.4, 10, 15)])[:, None]
_OVERHEAD, _GROWING = (
    grid.reshape(-1, 1)
    for grid in np.meshgrid(expit(np.linspace(-4, 3, 24)), expit(np.linspace(-4, 3, 12)))
)
_MILD_POWERS = np.linspace(-1.2, 1.5, 109)[:, None]
_STEEP_POWERS = np.r_[np.linspace(-3, -1.25, 36), np.linspace(1.525, 4.5, 120)][:, None]
_LEADING_SHARE = expit(np.linspace(-2, 14, 33))[:, None]
_RATES = np.geomspace(1, 60, 300)[:, None]


class Family(NamedTuple):
    """`curves` gives logarithms, from x and from log x, each over its value at the largest x."""

    name: str
    form: str  # with {x} for the variable
    curves: Callable[[Floats, Floats], Floats]


def _sum(first: Floats | float, second: Floats, share: Floats = _SHARE) -> Floats:
    return np.asarray(np.log((1 - share) * first + share * second))


def _polynomials(x: Floats, log: Floats) -> Floats:
    leading = (x * log, x**1.5, x**2, x**3)
    return np.vstack(
        [_STEEP_POWERS * np.log(x), *(_sum(1, one, _LEADING_SHARE) for one in leading)]
    )


FAMILIES = (
    Family("power", "a*{x}^k", lambda x, _: _MILD_POWERS * np.log(x)),
    Family("Amdahl", "a/{x} + b", lambda x, _: _sum(1 / x, x**0)),
    Family("linear communication", "a/{x} + b*{x}", lambda x, _: _sum(1 / x, x)),
    Family("tree communication", "a/{x} + b*log({x})", lambda x, log: _sum(1 / x, log)),
    Family(
        "Amdahl with communication",
        "a/{x} + b + c*{x}",
        lambda x, _: _sum(1 / x, 1 - _GROWING + _GROWING * x, _OVERHEAD),
    ),
    Family("halo exchange", "a/{x} + b/sqrt({x})", lambda x, _: _sum(1 / x, x**-0.5)),
    Family("logarithmic", "a + b*log({x})", lambda _, log: _sum(1, log)),
    Family("linear", "a + b*{x}", lambda x, _: _sum(1, x, _WIDE_SHARE)),
    Family("polynomial", "a + b*{x}^k", _polynomials),
    Family("exponential", "a*k^{x}", lambda x, _: _RATES * (x - 1)),
)
