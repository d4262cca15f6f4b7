"""Stages neighbours beside real programs, and scores the verdicts against the clock.

    python -m benchmarks.interference_staged cpu|own|memory|disk [FOLDER]

It needs two otherwise idle CPUs, gcc and stress-ng. FOLDER keeps the runs, so that a second call
only scores them. Every staged run stands between two quiet ones. The truth is its time over the
median of theirs and the usual quiet time. A program's first runs only start its history.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

from benchmarks.interference_stages import SECOND, STAGES
from counterd.collectors.cgroup import cgroup_folders
from counterd.report.judging import judge
from counterd.store.history import EARLIER_RUNS
from counterd.store.reader import Job
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.launch import Launch
from counterd.studies.runner.runs import Run
from counterd.verdict.counters import Counters
from counterd.verdict.node_activity import NodeActivity

CAUSES = {"cpu": {"cpu"}, "own": set(), "memory": {"cache", "memory-bandwidth"}, "disk": {"disk"}}
SEEDING_RUNS = 2
DISTURBED = 0.15  # busy CPUs beside a run that should be quiet


@contextlib.contextmanager
def half_a_cpu():
    """A cgroup with a quota, or None where we may not make one."""
    folder = cgroup_folders(os.getpid(), "cpu")[-1] / f"counterd-staged-{os.getpid()}"
    try:
        folder.mkdir()
        if (folder / "cpu.max").exists():
            (folder / "cpu.max").write_text("50000 100000")
        else:
            (folder / "cpu.cfs_quota_us").write_text("50000")
    except OSError:
        yield None
    else:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


def prepare(folder):
    if not (folder / "kernels").exists():
        source = Path(__file__).with_name("programs") / "kernels.c"
        subprocess.run(
            ["gcc", "-O2", "-o", folder / "kernels", source, "-lm", "-lpthread"], check=True
        )
        files = (
            "seq 4000000 > text; head -c 128M /dev/urandom | tee mine > theirs; sync mine theirs"
        )
        subprocess.run(files, shell=True, cwd=folder, check=True)


def stage(group, folder, experiment, quota):
    """Yields each scored run with its measured slowdown."""
    victims, neighbours = STAGES[group]
    for name, (command, cpus) in victims.items():
        if "QUOTA" in command and not quota:
            continue
        env = {"XDG_DATA_HOME": str(folder), "QUOTA": str(quota)}
        # Of a job that uses both CPUs, a neighbour on the second would be a real one.
        company = [None] if name == "six on two" else neighbours
        order = [None] * SEEDING_RUNS + [each for n in company for each in (None, n)] + [None]
        results = []
        for repeat, beside in enumerate(order):
            run = Run(
                ["sh", "-c", command], name, {"beside": beside}, repeat, env, str(folder), cpus
            )
            with contextlib.ExitStack() as stack:
                if beside and not experiment.find(run):
                    for cpu in cpus if group == "cpu" else {SECOND}:
                        other = Run(
                            ["sh", "-c", neighbours[beside]],
                            cwd=str(folder),
                            cpus={cpu},
                            record=False,
                        )
                        stack.enter_context(Launch(other))
                    time.sleep(0.3 if group == "memory" else 0.1)
                results.append(experiment.run(run))
            assert results[-1].ok, results[-1].problem
        quiet = [result.elapsed_s for result in results if not result.run.params["beside"]]
        for index in range(SEEDING_RUNS, len(order)):
            around = [results[index + step].elapsed_s for step in (-1, 1) if order[index]]
            yield results[index], results[index].elapsed_s / median([median(quiet), *around])


def report(group, scored, title):
    slowed = [found for staged, truth, found in scored if staged and truth > 1.15 and CAUSES[group]]
    hits = [found for found in slowed if found["detected"] and found["cause"] in CAUSES[group]]
    calm = [f for staged, truth, f in scored if not staged or truth < 1.05 or not CAUSES[group]]
    alarms = sum(bool(found["detected"]) for found in calm)
    unjudged = sum(found["detected"] is None for _, _, found in scored)
    print(
        f"{group}, {title}: {len(scored)} runs, {unjudged} not judged; found {len(hits)} of "
        f"{len(slowed)} slowdowns over 15% (target 90%); {alarms} false alarms in {len(calm)} "
        "(target 5%)"
    )
    told = [(truth, f) for staged, truth, f in scored if staged and truth > 1.05 and f["slowdown"]]
    if told and CAUSES[group]:
        errors = sorted(100 * abs(found["slowdown"] - truth) for truth, found in told)
        covered = fmean(found["low"] <= truth <= found["high"] for truth, found in told)
        print(
            f"  error in points: mean {fmean(errors):.1f}, median {median(errors):.1f}, largest "
            f"{errors[-1]:.1f}; {sum(e <= 5 for e in errors)} of {len(errors)} within 5 "
            f"(the target for cpu); the interval covers {covered:.0%}"
        )


class WithoutHistory(Job):
    """A job as if it were the first run of its command."""

    def fact(self, fact):
        return None if fact is EARLIER_RUNS else super().fact(fact)


def main(group, folder):
    prepare(folder)
    known, first, crowds = [], [], []
    with Experiment(folder / f"{group}.db") as experiment, half_a_cpu() as quota:
        for result, truth in list(stage(group, folder, experiment, quota)):
            beside, job = result.run.params["beside"], experiment.job(result)
            known.append((beside, truth, judge(job).interference))
            alone = WithoutHistory(job.connection, job.id, job.path)
            first.append((beside, truth, judge(alone).interference))
            if not beside:
                crowds.append((NodeActivity(job, Counters(job)).crowd, abs(truth - 1)))
            said = "".join(
                "{detected!s:7}{cause!s:18}{slowdown!s:8}".format(**found)
                for *_, found in (known[-1], first[-1])
            )
            print(f"{result.run.name:16}{beside or '-':26}{truth:5.2f}  {said}")
    report(group, known, "with earlier runs")
    report(group, first, "as if run for the first time")
    print(
        f"noise: other work disturbed {sum(crowd > DISTURBED for crowd, _ in crowds)} of "
        f"{len(crowds)} quiet runs; {sum(off > 0.05 for _, off in crowds)} were over 5% from their "
        f"usual time, and the furthest {max(off for _, off in crowds):.0%}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        main(sys.argv[1], Path(sys.argv[2] if len(sys.argv) > 2 else scratch).resolve())
