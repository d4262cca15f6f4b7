"""The peers of `counterd explore`: ASK's HVS with gradient boosting, and Optuna's default."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from sklearn.ensemble import GradientBoostingRegressor

from counterd.studies.explore.samplers import blind, hvs
from counterd.studies.explore.samplers.history import History

ASK_BATCH = 50


def ask_hvs(space, budget, seed, test_points):
    """ASK's predictions: a Latin hypercube of 50, HVS in batches of 50, then weighted boosting."""
    rng = np.random.default_rng(seed)
    history = History(space, np.empty((0, len(space.factors))), np.empty(0), np.empty(0, bool))
    while len(history.points) < budget:
        sampler = hvs.hvs if len(history.points) else blind.latin
        batch = sampler(history, rng, min(ASK_BATCH, budget - len(history.points)))
        new = [space.lookup(space.configuration(point)) for point in batch]
        values = np.append(history.values, new)
        history = History(space, np.vstack([history.points, batch]), values, np.isnan(values))
    # R's gbm: an interaction depth of 8 is 8 splits, and each tree sees half of the points.
    model = GradientBoostingRegressor(
        n_estimators=3000,
        learning_rate=0.01,
        max_depth=8,
        max_leaf_nodes=9,
        min_samples_leaf=3,
        subsample=0.5,
        random_state=seed,
    )
    model.fit(*history.measured, sample_weight=hvs.point_weights(history, rng) + 1e-9)
    stages = list(model.staged_predict(test_points))
    out_of_bag = np.cumsum(uniform_filter1d(model.oob_improvement_, 60)).argmax()
    return np.array([stages[out_of_bag], stages[-1]])


def optuna_best(space, budget, seed):
    """The best value after each run. Only a new row of the table counts as a run."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    rows = space.draw(np.random.default_rng(seed), int(space.size))
    positions = space.positions(rows)
    values = []
    for _ in range(budget):
        trial = study.ask()
        wanted = [
            f.values[trial.suggest_int(f.name, 0, len(f.values) - 1)]
            if len(f.values) > 2
            else trial.suggest_categorical(f.name, f.values)
            for f in space.factors
        ]
        # Optuna knows no constraints, so it is given the nearest row that exists.
        distance = np.abs(positions - space.positions(np.array([wanted]))).sum(axis=1)
        row = distance.argmin()
        positions[row] = np.inf
        values.append(space.lookup(space.configuration(rows[row])))
        if np.isnan(values[-1]):
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
        else:
            study.tell(trial, values[-1])
    return np.fmin.accumulate(values)
