"""How often a job is said to resemble a reference of its own family, and how often wrongly.

    python -m benchmarks.twins.families FOLDER [--ship] [--misses]

FOLDER is what `measure` left. Each algorithm is judged by a forest that saw no build or size of it.
The unseen ones are library code, and the programs of other benchmarks, which are recorded here.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import GroupKFold

import counterd
from benchmarks.programs import build
from benchmarks.twins.measure import SETS
from benchmarks.twins.score import FITTED
from counterd.classifiers.core import families
from counterd.store.reader import read_jobs
from counterd.verdict.measurements import Measurements
from counterd.verdict.steps.profile import family_features, own_spots

OTHER = "other"
# These compute part of a stencil or of a sparse product, so that neither answer is wrong.
UNCLEAR = {"stencil", "rows", "slices"}
PROGRAMS = {
    "kernels": {
        "stencil 64 0.6": "stencil", "multiply 4 0.6": "dense", "bodies 1 0.6": "n-body",
        "sort 4 0.6": "sort", "triad 64 0.6": OTHER, "gather 64 0.6": OTHER,
        "horner 1 0.6": OTHER, "dispatch 1 0.6": OTHER,
    },
    "applications": {
        "sparse_product 100": "sparse", "insertion_sort 0": "sort", "options 0": OTHER,
        "particles 100": OTHER, "tokens 0.5": OTHER,
    },
    "algorithms": {"jacobi 128": "stencil", "monte_carlo 0": OTHER, "tree_walk 16": OTHER},
    "idioms": {
        "wave 128": "stencil", "quicksort 0.25": "sort", "newton 0": OTHER, "cipher 16": OTHER,
    },
    "unseen": {"pair_forces 0": "n-body", "integrate 0": OTHER, "blend 64": OTHER},
}  # fmt: skip
NPB = {"mg": "stencil", "cg": "sparse", "ft": "fft", "is": "sort", "ep": OTHER}


def row_of(path, part, algorithm, family):
    measured = Measurements(read_jobs(path)[0])
    found = family_features(own_spots(measured.job), measured.whole)
    family = family if family in families.REFERENCES else OTHER
    return {"part": part, "algorithm": algorithm, "family": family, "features": found}


def twins(folder):
    for part in (*FITTED, "unseen"):
        for program in SETS[part]():
            algorithm = program.name.split("-")[part == "generated"]
            if algorithm not in UNCLEAR:
                yield row_of(folder / part / f"{program.name}.db", part, algorithm, program.family)


def other_programs(folder, scratch):
    folder.mkdir(exist_ok=True)
    for source, modes in PROGRAMS.items():
        for flags in (["-O2"], ["-O3", "-march=native"]):
            program = scratch / f"{source}{flags[0]}"
            for mode, family in modes.items():
                path = folder / f"{program.name}-{mode.split()[0]}.db"
                if not path.exists():
                    shutil.which(program) or build(source, program, *flags, "-fopenmp")
                    counterd.record(["timeout", "1", program, *mode.split()], path)
                yield row_of(path, "programs", mode.split()[0], family)
    for kernel, family in NPB.items():
        if not (path := folder / f"npb-{kernel}.db").exists():
            run = "-m", "counterd.npb", kernel, "W", "--at-least", "2"
            counterd.record([sys.executable, *run], path)
        yield row_of(path, "programs", kernel, family)


def fit(table):
    """An algorithm with many builds counts for little more than one with few."""
    builds = table.groupby("algorithm").family.transform("size")
    weights = builds**-0.7 * (1 + (table.family != OTHER))
    values = pd.DataFrame(table.features.tolist())
    forest = ExtraTreesClassifier(24, max_leaf_nodes=80, max_features=0.5, random_state=0)
    forest.fit(values, table.family, weights)

    def plain(tree, node=0):
        low, high = tree.children_left[node], tree.children_right[node]
        if low == high:
            shares = zip(forest.classes_, tree.value[node, 0].round(2).tolist(), strict=True)
            return {family: share for family, share in shares if share and family != OTHER}
        fork = values.columns[tree.feature[node]], round(tree.threshold[node], 4)
        return [*fork, plain(tree, low), plain(tree, high)]

    return [plain(each.tree_) for each in forest.estimators_]


def judged(table, forest):
    return table.assign(
        said=[(each and families.family_of(each, forest)) or None for each in table.features]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ship", action="store_true")
    parser.add_argument("--misses", action="store_true")
    given = parser.parse_args()
    table = pd.DataFrame(twins(given.folder))
    fitted = table[table.part.isin(FITTED) & table.features.map(bool)]
    forest = fit(fitted)
    if given.ship:
        trees = ",\n".join(json.dumps(tree, separators=(",", ":")) for tree in forest)
        families.FOREST.write_text(f"[\n{trees}\n]\n")
    with tempfile.TemporaryDirectory() as scratch:
        others = pd.DataFrame(other_programs(given.folder / "programs", Path(scratch)))
    folds = GroupKFold(12).split(fitted, groups=fitted.algorithm)
    results = {
        "algorithms left out": pd.concat(
            judged(fitted.iloc[b], fit(fitted.iloc[a])) for a, b in folds
        ),
        "never fitted on": judged(pd.concat([table[table.part == "unseen"], others]), forest),
    }
    for title, rows in results.items():
        said, members = rows.dropna(subset="said"), rows[rows.family != OTHER]
        print(
            f"{title}: right in {(said.said == said.family).mean():.0%} of the {len(said)} where "
            f"it is said (target 80%); said for {members.said.notna().mean():.0%} of the "
            f"{len(members)} of these families (target 50%); {len(rows)} in all"
        )
        print(
            "  right:",
            (members.said == members.family).groupby(members.family).mean().round(2).to_dict(),
        )
        if given.misses:
            wrong = rows[rows.said.fillna(OTHER) != rows.family]
            print(" ", Counter(zip(wrong.algorithm, wrong.said.fillna("-"), strict=True)))


if __name__ == "__main__":
    main()
