"""Open MPI's broadcast algorithms: their LogGP formulas beside the models that `model` finds.

COUNTERD_CORPUS=... python -m benchmarks.broadcast_models
"""

import os
from pathlib import Path

import pandas as pd

from counterd.inputs.tables.files import read_table
from counterd.report.text import table
from counterd.studies.scaling.study import model

# Messages on the longest path; each costs a + b*size.
STEPS = {
    "linear": "(p-1)",
    "pipeline": "(p-1)",
    "chain": "ceil((p-1)/4)",
    "binarytree": "floor(log2(p))",
    "binomial": "ceil(log2(p))",
}


def held_out_error(series, **options):
    """Fit on half of the points, drawn at random, and predict the others by the models alone."""
    known = series.sample(frac=0.5, random_state=0)
    rest = series.drop(known.index)
    found = model(known, "time", ["p", "size"], models_only=True, **options)
    predicted = pd.DataFrame(found.predict(rest))["value"].to_numpy()
    return f"{(predicted / rest['time'] - 1).abs().median():.0%}"


def main():
    runs = read_table(Path(os.environ["COUNTERD_CORPUS"], "data/scaling/osu_bcast_openmpi.csv"))
    rows = []
    for name, steps in STEPS.items():
        series = runs[runs["series"] == f"{name}/core"]
        loggp = {"terms": [steps, f"{steps}*size"], "only_terms": True}
        theory, found = (model(series, "time", ["p", "size"], **options) for options in (loggp, {}))
        gain = round(theory.models[0].aicc - found.models[0].aicc)
        breaks = ", ".join(f"{b.variable} {b.last_before:g}" for b in found.groups[0].breaks)
        errors = held_out_error(series, **loggp), held_out_error(series)
        rows.append([name, theory.models[0].formula, *errors, gain, breaks])
    print(table(["algorithm", "LogGP", "its error", "model's", "AICc gain", "changes after"], rows))


if __name__ == "__main__":
    main()
