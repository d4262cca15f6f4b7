"""Hold an exploration's model against configurations that it never saw."""

import numpy as np

import counterd
from counterd.studies.explore.view import as_words


def print_with_check(found, source, runs):
    fresh = counterd.explore_space(found.study.space, source, budget=runs, sampler="random", seed=1)
    seen = [trial.configuration for trial in found.study.trials]
    trials = [trial for trial in fresh.study.fitted() if trial.configuration not in seen]
    predicted = found.predict([trial.configuration for trial in trials])
    value, low, high = np.array([(one.value, one.low, one.high) for one in predicted]).T
    truth = np.array([trial.value for trial in trials])
    print(as_words(found))
    print(
        f"\nOn {len(truth)} fresh random points: mean error {np.mean(abs(value / truth - 1)):.1%};"
        f" the 90% intervals hold {np.mean((low <= truth) & (truth <= high)):.0%}"
    )
