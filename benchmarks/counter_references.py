"""Naming an NPB program from the counters of a machine that was left out.

    python -m benchmarks.counter_references [--write] [--clusters]

The data are in $COUNTERD_CORPUS; SOURCE credits them. A suite is one machine's runs of one class
and thread count, and stands for its calibration. --write fits the references that ship, on all
machines. --clusters prints the groups that each machine's runs fall into.
"""

import argparse
import itertools
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.sampled_references import write
from counterd.classifiers.core import resemblance
from counterd.classifiers.core.resemblance import SHIPPED, Reference, recognise, resemblances
from counterd.classifiers.core.traits import TRAITS, ranks
from counterd.npb.programs import OFFICIAL_KERNELS, title_of
from counterd.studies.cluster.study import group
from counterd.studies.members import Member

SOURCE = (
    "Means and spreads fitted by benchmarks/counter_references.py to public NPB counters: "
    "Broadwell (DCSLab, Seoul National University), Skylake (Girelli, Moreira, Serpa, "
    "Carastan-Santos and Navaux, UFRGS), Grace (mahyarsamani/workloads) and Sandy Bridge "
    "(gabrielbmoro), with the share of branches in our own timer samples."
)
NAMES = {"l2_mpki": "l2_fills_pki", "llc_mpki": "llc_fills_pki", "llc_demand_mpki": "llc_mpki"}
SHARES = {"branches_pki": "branch_share", "loads_pki": "load_share", "stores_pki": "store_share"}
SIMPLE = ["ipc", "l2_fills_pki", "llc_fills_pki"]
ONE_EACH = ["broadwell C 8 default", "grace B 8", "sandybridge B 32", "skylake B 8"]
LEAST_SPREAD = 0.4
PRIOR_MACHINES = 2  # the weight of a trait's usual spread against a program's own


def folder():
    return Path(os.environ["COUNTERD_CORPUS"], "data/counters")


def load():
    table = pd.read_csv(folder() / "npb_features.csv").rename(columns=NAMES)
    table = table[table.workload.isin(OFFICIAL_KERNELS)].dropna(subset=SIMPLE)
    table = table[~table.config.isin(["prefetch-L1", "prefetch-L2", "prefetch-none"])]
    table["machine"] = table.machine.str.partition("-")[0]
    table.loc[table.machine == "broadwell", "size"] = "C"  # its one suite has IS in class D
    table["suite"] = (
        table[["machine", "size", "threads", "config"]].astype(str).agg(" ".join, axis=1)
    )
    table = table[table.groupby("suite").suite.transform("size") >= 6].reset_index(drop=True)
    vtune = pd.read_csv(folder() / "npb_skylake_vtune.csv")
    vtune = vtune.query("metric == 'memory-bound' and config == 'prefetch-L1-L2' and value > 0")
    shares = table.workload.map(vtune.groupby("workload").value.median() / 100)
    table["vtune_memory_bound"] = shares.where(table.machine == "skylake")
    for name, share in SHARES.items():
        table[share] = table[name] / 1000
    table["raw"] = [row.dropna().to_dict() for _, row in table.filter(TRAITS).iterrows()]
    table["profile"] = [
        row.raw | ranks(row.raw, table.raw[table.suite == row.suite].tolist())
        for row in table.itertuples()
    ]
    return table


def fit(table):
    """For each program its mean over the machines, and a point halfway to each machine's ranks.

    Only large classes on few threads are used: on many, waiting at barriers fills the counts.
    """
    table = table[table.threads <= table.groupby("machine").threads.transform("min").clip(lower=8)]
    table = table[table["size"] > "A"].query("size != 'W'")
    values = pd.DataFrame(table.profile.tolist(), index=[table.workload, table.machine])
    values["memory_bound"] = table.vtune_memory_bound.to_numpy()
    # Only the order of Sandy Bridge's figures is usable.
    values.loc[(table.machine == "sandybridge").to_numpy(), "llc_fills_pki"] = np.nan
    by_machine = values.groupby(level=[0, 1]).median()
    for kernel, rows in itertools.groupby(sampled(), key=lambda each: each.name):
        shares = [each.profile["near_branch"] for each in rows]
        by_machine.loc[(kernel.removeprefix("npb/"), "samples"), "branch_share"] = np.median(shares)
    by_machine["backend_bound"] = by_machine.stall_share  # the nearest thing that was counted
    scaled = by_machine.apply(lambda column: column.map(TRAITS[column.name].scale, "ignore"))
    grouped = scaled.astype(float).groupby(level=0)
    freedom, scatter = (grouped.count() - 1).clip(lower=0), grouped.var().fillna(0)
    usual = ((scatter * freedom).sum() / freedom.sum()).fillna(1)
    spreads = ((scatter * freedom + PRIOR_MACHINES * usual) / (freedom + PRIOR_MACHINES)) ** 0.5
    references = []
    for kernel, centre in grouped.mean().iterrows():
        profile = {name: unscale(name, value) for name, value in centre.dropna().items()}
        widths = spreads.loc[kernel, list(profile)].clip(lower=LEAST_SPREAD).to_dict()
        references.append(Reference(f"npb/{kernel}", profile, title_of(kernel), "counters", widths))
        own_ranks = by_machine.loc[kernel].filter(like="_rank").dropna(how="all")
        for machine, row in own_ranks.iterrows():
            halfway = {name: (rank + profile[name]) / 2 for name, rank in row.dropna().items()}
            variant = f"counters, towards {machine}"
            references.append(replace(references[-1], profile=profile | halfway, variant=variant))
    return references


def sampled():
    official = (each for each in resemblance.shipped() if each.variant.startswith("official"))
    return sorted(official, key=lambda each: each.name)


def unscale(name, coordinate):
    grid = np.r_[0, np.geomspace(1e-5, 1e4, 2000)]
    return float(np.interp(coordinate, [TRAITS[name].scale(value) for value in grid], grid))


def ours(known, asked, column="profile"):
    references = fit(known)
    return [[found.name[4:] for found in resemblances(p, references)] for p in asked[column]]


def simple(known, asked):
    """The best simple method: the nearest neighbour on three metrics, ranked per machine."""
    places = [
        (part.groupby("suite")[SIMPLE].rank() - 0.5)
        .div(part.groupby("suite").suite.transform("size"), axis=0)
        .to_numpy()
        for part in (asked, known)
    ]
    order = ((places[0][:, None] - places[1]) ** 2).sum(axis=2).argsort(axis=1, kind="stable")
    return [list(dict.fromkeys(known.workload.iloc[row])) for row in order]


def score(table, part, method):
    """First choice and among three, as the mean over the machines."""
    scores = []
    for machine, asked in part.groupby("machine"):
        answers = method(table[table.machine != machine], asked)
        pairs = list(zip(asked.workload, answers, strict=True))
        scores.append([np.mean([truth in names[:n] for truth, names in pairs]) for n in (1, 3)])
    return "{:.2f} / {:.2f}".format(*np.mean(scores, axis=0))


def false_recognitions():
    """Of each SPEC program, when the others on its machine are the user's references."""
    table = pd.read_csv(folder() / "spec2017_many_cpus.csv")
    wide = table.pivot_table(index=["machine", "workload"], columns="event", values="value")
    wide["branch_share"] = wide.branches / wide.instructions
    wrong = []
    for _, rows in wide[["ipc", "branch_share", "branch_mpki"]].dropna().groupby(level=0):
        known = [Reference(name, row.to_dict()) for (_, name), row in rows.iterrows()]
        wrong += [recognise(a.profile, [b for b in known if b is not a]) is not None for a in known]
    return f"{np.mean(wrong):.1%} of {len(wrong)}"


def print_clusters(table):
    for machine, rows in table[~table["size"].isin(["W", "A"])].groupby("machine"):
        members = [Member(str(r.Index), r.workload, "", r.raw) for r in rows.itertuples()]
        found = group(members)
        for each in found.clusters:
            kernels = pd.Series([found.job_names[m] for m in each.members]).value_counts()
            listed = " ".join(f"{name}:{count}" for name, count in kernels.items())
            print(f"{machine}: {listed} | {each.name} | stability {each.stability}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--clusters", action="store_true")
    given, table = parser.parse_args(), load()
    print("first choice / among three; the target is 0.75 / 0.90")
    for title, part in {
        "one suite a machine": table[table.suite.str.startswith(tuple(ONE_EACH))],
        "every suite of class B or C": table[~table["size"].isin(["W", "A"])],
        "every suite, classes W and A too": table,
    }.items():
        raw = score(table, part, lambda known, asked: ours(known, asked, "raw"))
        print(
            f"{title} ({len(part)} runs): ours {score(table, part, ours)}, "
            f"ranked neighbour {score(part, part, simple)} "
            f"({score(table, part, simple)} given all other suites), ours uncalibrated {raw}"
        )
    print(f"SPEC programs taken for another, from three counters: {false_recognitions()}")
    if given.clusters:
        print_clusters(table)
    if given.write:
        write(SHIPPED / "npb_counters.json", SOURCE, fit(table))


if __name__ == "__main__":
    main()
