"""How often the nearest shipped reference names the dwarf of a program that was held out.

    python -m benchmarks.gpu_resemblance [--write]

The data are nvprof's metrics of 136 kernels on a GTX 1080 Ti, in $COUNTERD_CORPUS (Leiming Yu,
MIT licence), whose dwarfs are model-labelled. --write fits the references that ship, on all.
"""

import argparse
import json
import os
from pathlib import Path

import pandas as pd
from sklearn.cluster import KMeans

from counterd.classifiers.core import gpu_dwarfs
from counterd.collectors.gpu.signals import signals

CENTRES_PER_DWARF = 3
NAMES = {
    "combinational_logic": "logic",
    "dynamic_programming": "dynamic",
    "graph_traversal": "graph",
    "mapreduce": "montecarlo",
    "n_body": "nbody",
    "structured_grid": "structured",
}
UNITS = {"_pct": "%", "_0to10": "level"}


def load():
    table = pd.read_csv(Path(os.environ["COUNTERD_CORPUS"], "data/gpu/gpu_kernel_counters.csv"))
    table = table.dropna(subset="dwarf_model_labelled").reset_index(drop=True)
    numbers = table.select_dtypes("number")
    keys = [
        next(((name.removesuffix(s), u) for s, u in UNITS.items() if name.endswith(s)), (name, ""))
        for name in numbers
    ]
    rows = [signals(dict(zip(keys, row, strict=True))) for row in numbers.to_numpy()]
    features = pd.DataFrame(rows)[list(gpu_dwarfs.FEATURES)]
    return features, table.dwarf_model_labelled.replace(NAMES), table.app


def fit(features, dwarfs):
    references = []
    for dwarf, rows in features.groupby(dwarfs):
        count = min(CENTRES_PER_DWARF, len(rows) // 3) or 1
        for centre in KMeans(count, n_init=5, random_state=0).fit(rows).cluster_centers_:
            references.append((dwarf, dict(zip(features, centre.round(3).tolist(), strict=True))))
    return references


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    features, dwarfs, programs = load()
    right = 0
    for program in programs.unique():
        held_out = programs == program
        references = fit(features[~held_out], dwarfs[~held_out])
        for index, row in features[held_out].iterrows():
            right += gpu_dwarfs.nearest(row.to_dict(), references)[0].name == dwarfs[index]
    print(f"nearest reference: {right / len(dwarfs):.2f} of {len(dwarfs)} kernels")
    print(f"the commonest dwarf: {dwarfs.value_counts(normalize=True).iloc[0]:.2f}")
    if parser.parse_args().write:
        lines = ",\n".join(map(json.dumps, fit(features, dwarfs)))
        gpu_dwarfs.SHIPPED.write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
