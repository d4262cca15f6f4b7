"""How well `model` extrapolates, beside simple rules and Extra-P, and how long it takes.

    COUNTERD_CORPUS=... python -m benchmarks.scaling [--speed]

Each series is fitted on process counts up to half its largest, and the largest is predicted.
Sources count equally. Extra-P is scored if it can be imported.
`benchmarks.scaling_beliefs` scores the forecast with each source left out of its priors.
"""

import importlib.util
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import time_command
from counterd.inputs.tables.files import read_table
from counterd.studies.scaling.study import model

SETS = {
    "collectives": "extrap_mpi_collectives",
    "IMB": "imb_archer",
    "NPB threads": "npb_omp_threads",
    "OpenSBLI": "opensbli_strong",
    "broadcast": "osu_bcast_openmpi",
    "ppSCAN": "ppscan_threads",
    "GKE": "gke_apps",
}
# Each takes the variable, and a number from 0.08 to 1 that sizes its second term.
KNOWN_LAWS = {
    "Amdahl": lambda p, c: 100 / p + 10 * c,
    "a/p + bp": lambda p, c: 100 / p + 0.3 * c * p,
    "a/p + b log p": lambda p, c: 100 / p + 2 * c * np.log2(p),
    "power": lambda p, c: p ** (-0.5 - 0.4 * c),
    "linear": lambda p, c: 5 + c * p,
    "quadratic": lambda p, c: 5 + c * p**2,
    "exponential": lambda n, c: (1.3 + c) ** n,
}
SETTINGS = ("default", "negative exponents", "time x p", "refining")


def extra_p(train, test, names, setting):
    from extrap.entities.callpath import Callpath
    from extrap.entities.coordinate import Coordinate
    from extrap.entities.measurement import Measurement
    from extrap.entities.metric import Metric
    from extrap.modelers.multi_parameter.multi_parameter_modeler import MultiParameterModeler
    from extrap.modelers.single_parameter.basic import SingleParameterModeler
    from extrap.modelers.single_parameter.refining import RefiningModeler

    modeler = RefiningModeler() if setting == "refining" else SingleParameterModeler()
    if setting == "negative exponents":
        modeler.allow_negative_exponents = True
    if len(names) > 1:
        single, modeler = modeler, MultiParameterModeler()
        modeler.single_parameter_modeler = single
    power = int(setting == "time x p")
    measurements = [
        Measurement(Coordinate(*map(float, at)), Callpath("main"), Metric("time"), list(times))
        for at, rows in train.groupby(names)
        for times in [rows["time"] * rows["p"] ** power]
    ]
    with warnings.catch_warnings(action="ignore"):
        function = modeler.model([measurements])[0].hypothesis.function
    points = test[names].to_numpy(float)
    values = [function.evaluate(point if len(names) > 1 else point[0]) for point in points]
    return np.array([np.ravel(value)[0] for value in values]) / test["p"].to_numpy() ** power


def slope_of_last_two(train, test, names):
    values = []
    for _, point in test.iterrows():
        line = train[(train[names[1:]] == point[names[1:]]).all(axis=1)]
        last = line.groupby("p")["time"].median().tail(2)
        fit = np.polyfit(np.log(last.index), np.log(last), 1)
        values.append(np.exp(np.polyval(fit, np.log(point["p"]))))
    return values


def score(path, peer):
    table, parts = read_table(path), []
    names = [name for name in ("p", "size") if name in table]
    for _, series in table.groupby("series"):
        train = series[series["p"] <= series["p"].max() / 2]
        test = (
            series[series["p"] == series["p"].max()].groupby(names)["time"].median().reset_index()
        )
        train = train[train["time"] > 0]
        found = pd.DataFrame(model(train, "time", names).predict(test))
        guesses = {"counterd": found["value"], "its models alone": found["models"]}
        guesses["slope of the last two"] = slope_of_last_two(train, test, names)
        for setting in SETTINGS if peer else ():
            whole = guesses[f"Extra-P, {setting}"] = extra_p(train, test, names, setting)
            apart = [
                extra_p(train[train["size"] == size], test[test["size"] == size], ["p"], setting)[0]
                for size in test.get("size", ())
            ]
            guesses[f"Extra-P, {setting}, sizes apart"] = apart or whole
        errors = pd.DataFrame(guesses).div(test["time"], axis=0).sub(1).abs()
        parts.append(
            errors.assign(
                covered=test["time"].between(found["low"], found["high"]),
                span=found["high"] / found["low"],
            )
        )
    return pd.concat(parts)


def accuracy(folder):
    peer = importlib.util.find_spec("extrap")
    scores = {name: score(folder / f"{file}.csv", peer) for name, file in SETS.items()}
    report(scores, peer)


def report(scores, peer):
    covered = {name: errors.pop("covered") for name, errors in scores.items()}
    spans = [errors.pop("span").median() for errors in scores.values()]
    table = pd.DataFrame({name: 100 * errors.median() for name, errors in scores.items()})
    if peer:
        table.loc["Extra-P, best per set"] = table.filter(like="Extra-P", axis=0).min()
    table["geometric mean"] = np.exp(np.log(table).mean(axis=1))
    print("Median error, % (target: 14)", table.round(1).to_string(), sep="\n")
    shares = {name: hits.mean() for name, hits in covered.items()}
    print(f"90% intervals cover {np.mean(list(shares.values())):.1%} (target: 85 to 95%)")
    print(f"and span {np.exp(np.mean(np.log(spans))):.2f} times (target: 3.2)")
    print(", ".join(f"{name} {share:.0%}" for name, share in shares.items()))


def known_series(name, count, seed=0):
    """Five to ten points with 3% noise, and a last one beyond them."""
    random, law = np.random.default_rng(seed), KNOWN_LAWS[name]
    for _ in range(count):
        size, step = np.exp(random.uniform(-2.5, 0)), random.choice([2, 4])
        x = 2.0 ** np.arange(random.integers(5, 8))
        x = np.r_[x, x[-1] * step]
        if name == "exponential":
            x = np.arange(10.0, random.integers(16, 21))
            x = np.r_[x, x[-1] + step]
        yield x, law(x, size) * random.lognormal(0, 0.03, len(x))


def score_known(name, count, seed):
    """The median error, and the share that the intervals cover."""
    errors, hits = [], []
    for x, y in known_series(name, count, seed):
        (found,) = model({"x": x[:-1], "y": y[:-1]}, "y", "x").predict({"x": x[-1:]})
        errors.append(abs(found.value / y[-1] - 1))
        hits.append(found.low <= y[-1] <= found.high)
    return np.median(errors), np.mean(hits)


def known_laws():
    scores = {name: score_known(name, 100, seed=1) for name in KNOWN_LAWS}
    table = 100 * pd.DataFrame(scores, ["error", "covered"])
    print("Known laws, % (target: each 85 covered)", table.round(1).to_string(), sep="\n")
    print(f"geometric mean error {np.exp(np.log(table.loc['error']).mean()):.1f}% (target: 12)")


def speed():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(1, 100, (10_000, 4)), columns=list("abcd"))
    smooth = table.eval("1 + a * b / c + d ** 2 / 10") * random.lognormal(0, 0.05, len(table))
    for name, times in (("smooth", smooth), ("with a cliff", smooth * (1 + (table["a"] > 40)))):
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            table.assign(time=times).to_csv(file.name, index=False)
            command = [sys.executable, "-m", "counterd", "model", file.name, "--y=time"]
            cost = time_command([*command, *(f"--x={x}" for x in "abcd")])
        print(f"Four variables, 10,000 rows, {name}: {cost.seconds:.1f} s (target: 10)")
    counts = np.tile(2.0 ** np.arange(8), 200)
    times = (2 + 100 / counts) * random.lognormal(0, 0.03, len(counts))
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        groups = {"group": np.arange(len(counts)) // 8, "p": counts, "time": times}
        pd.DataFrame(groups).to_csv(file.name, index=False)
        cost = time_command([*command[:4], file.name, "--y=time", "--x=p", "--by=group"])
    print(f"200 groups of 8 points: {cost.seconds:.1f} s")


if __name__ == "__main__":
    if "--speed" not in sys.argv and (corpus := os.environ.get("COUNTERD_CORPUS")):
        accuracy(Path(corpus, "data", "scaling"))
        known_laws()
    speed()
