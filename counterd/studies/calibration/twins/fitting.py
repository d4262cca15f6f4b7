"""Fitting the model of costs on measured twins."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from counterd.classifiers.core import symptoms
from counterd.classifiers.core.costs import LIMITING, VERSION, CostModel, Costs, Estimator, Outcome
from counterd.store.reader import Job
from counterd.studies.calibration.twins.bench import Program
from counterd.studies.calibration.twins.measuring import Timings, share_lost
from counterd.verdict.timeline import join, read_windows

Numbers = NDArray[np.float64]

_SCORES = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.75, 0.9, 1.0)
_NEAR, _FEWEST_NEAR = 0.05, 30  # the twins that make a row of the table
_COVERED, _LEAST_MARGIN = 0.92, 0.04  # the margin is about what twins' timings vary by
_PULL_TO_ZERO, _PULL_TO_PRIOR = 0.2, 1.0
_TRUST_IN_CURVE = 2  # less than a plain fit, which is too sure of families that it has not seen
_PRIOR_TWINS = 150  # the table of an earlier model counts as so many


class Example(NamedTuple):
    family: str
    symptoms: Mapping[str, float]
    samples: int
    lost: Mapping[str, float | None]  # by cause


def example_of(program: Program, timings: Timings, job: Job) -> Example:
    samples = join(read_windows(job)).samples
    lost = {cause: share_lost(program, timings, cause) for cause in Costs._fields}
    return Example(program.family, samples.symptom_shares(), samples.samples, lost)


def fit(examples: Sequence[Example], processor: str, prior: CostModel | None = None) -> CostModel:
    """With a `prior`, what these examples say little about stays as it was."""
    data = _estimator(examples, "data", symptoms.DATA, prior.data if prior else None)
    branch = _estimator(examples, "branch", symptoms.BRANCH, prior.branch if prior else None)
    return CostModel(VERSION, processor, len(examples), data, branch)


def _estimator(
    examples: Sequence[Example], cause: str, names: Sequence[str], prior: Estimator | None
) -> Estimator:
    known = [each for each in examples if each.lost[cause] is not None]
    shares = np.array([[each.symptoms.get(name, 0.0) for name in names] for each in known])
    lost = np.array([each.lost[cause] for each in known], float)
    start = np.array([prior.weights[name] if prior else 0.0 for name in names])
    ridge = Ridge(alpha=_PULL_TO_PRIOR if prior else _PULL_TO_ZERO, fit_intercept=False)
    rest, families = lost - shares @ start, [each.family for each in known]
    left_out = cross_val_predict(ridge, shares, rest, groups=families, cv=LeaveOneGroupOut())
    table = _table(np.clip(left_out + shares @ start, 0, 1), lost)
    if prior:
        table += (np.array(prior.outcomes) - table) * _PRIOR_TWINS / (_PRIOR_TWINS + len(known))
    weights = start + ridge.fit(shares, rest).coef_
    return Estimator(
        dict(zip(names, weights.round(3).tolist(), strict=True)),
        [Outcome(*row) for row in table.round(3).tolist()],
    )


def _table(scores: Numbers, lost: Numbers) -> Numbers:
    # Two made-up twins at the ends keep the curve defined where all real ones are alike.
    roots, limits = np.sqrt([*scores, 0, 1])[:, None], [*(lost >= LIMITING), False, True]
    curve = LogisticRegression(C=_TRUST_IN_CURVE).fit(roots, limits)
    rows = []
    for score in _SCORES:
        gaps = abs(scores - score)
        near = np.sort(lost[gaps <= max(_NEAR, np.sort(gaps)[:_FEWEST_NEAR][-1])])
        inside = min(math.ceil(_COVERED * (len(near) + 1)), len(near))
        first = int(np.argmin(near[inside - 1 :] - near[: len(near) - inside + 1]))
        share = float(np.median(near))
        low = max(0.0, min(near[first], share - _LEAST_MARGIN))
        high = min(1.0, max(near[first + inside - 1], share + _LEAST_MARGIN))
        rows.append([score, share, low, high, curve.predict_proba([[math.sqrt(score)]])[0, 1]])
    rising: Numbers = np.sort(rows, axis=0)  # a higher score never means a lower cost
    return rising
