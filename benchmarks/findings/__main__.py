"""Whether findings name a planted fault, spare healthy programs, and gain what they say.

    python -m benchmarks.findings [ID...] [--healthy] [--gains]   # on two quiet CPUs

The programs were written without sight of the detectors. They need gcc, g++, gfortran, and Debian's
r-base-core, libblas-dev, liblapack-dev, libopenblas-pthread-dev, libfftw3-dev, libgsl-dev,
libeigen3-dev, bc, fasttree, graphicsmagick, hmmer, lz4, minimap2, par2, pigz, sqlite3 and zstd.
"""

import argparse
import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.findings.programs import SETS, all_programs, build, changed, guilty_lines, read
from benchmarks.findings.server import serving

COUNTERD = Path(sys.executable).with_name("counterd")
SILENT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "check": True}
WAITING = {"fsync", "round-trips"}
ROUNDS = 3
# A finding on a healthy program is true only if following it is at least this much faster.
REAL_GAIN = 1.1


def record(program, folder):
    job = folder / f"{program['name']}.db"
    if not job.exists():
        shutil.rmtree(job.with_suffix(""), ignore_errors=True)
        command, options = build(program, job.with_suffix(""))
        subprocess.run([COUNTERD, "run", "-q", "-o", job, "--", *command], **options, **SILENT)
    return job


def findings_of(job):
    answer = subprocess.check_output([COUNTERD, "classify", "--json", job])
    return json.loads(answer)["jobs"][0]["findings"]


def seconds(programs, folder):
    """The median of each, run in turns: CPU time where one thread only computes, else elapsed."""
    elapsed = programs[0].get("parallel") or programs[0].get("id") in WAITING | {None}
    clock = time.perf_counter if elapsed else cpu_time_of_children
    times = [[] for _ in programs]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        built = [build(each, Path(scratch, str(n))) for n, each in enumerate(programs)]
        for turn in range(ROUNDS):
            for (command, options), taken in zip(built, times, strict=True):
                # Overwriting a run's output costs more than writing it.
                fresh = shutil.copytree(options["cwd"], f"{options['cwd']}-{turn}")
                start = clock()
                subprocess.run(command, **options | {"cwd": fresh}, **SILENT)
                taken.append(clock() - start)
    return [statistics.median(taken) for taken in times]


def cpu_time_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def followed(program, finding):
    """The program after the printed fix, or None if nobody has followed those words yet."""
    fix = read("printed").get(program["name"])
    if not fix or fix["said"] != finding["fix"]:
        return None
    return changed(program, program["best"] if fix.get("is_best") else fix)


def show(finding):
    print(f"    {finding['id']} at {finding['file']}:{finding['line']}: {finding['text']}")
    print(f"      fix: {finding['fix']} (at most {finding['gain_at_most']})")


def judge_fault(program, findings):
    planted = next((each for each in findings[:2] if each["id"] == program["id"]), None)
    marks = {"planted fault among the first two (target 90%)": planted is not None}
    if planted and (guilty := guilty_lines(program)):
        in_source = Path(planted["file"] or "").stem == program["name"]
        marks["its line is right"] = in_source and planted["line"] in guilty
    print(f"{program['id']:15} {program['name']:20} found, line: {[*marks.values()]}")
    if not all(marks.values()):
        for finding in findings:
            show(finding)
    return planted, marks


def judge_gain(program, finding, folder):
    if not (fixed := followed(program, finding)):
        print(f"    not timed: printed.toml does not follow these words: {finding['fix']}")
        return {"printed fix is in printed.toml": False}
    ideal = changed(program, program["best"])
    times = seconds([program, fixed] if fixed == ideal else [program, fixed, ideal], folder)
    before, printed, best = times[0], times[1], times[-1]
    most = finding["gain_at_most"]
    print(f"    {before:.2f} s, printed fix {printed:.2f}, best {best:.2f};", end=" ")
    print(f"gain {before / printed:.2f}, at most {most}")
    marks = {
        "printed fix is in printed.toml": True,
        "it saves half of what the best does (target 80%)": before - printed >= (before - best) / 2,
    }
    if most is not None:
        marks["its gain is above gain_at_most (target 5%)"] = before / printed > most
    return marks


def judge_healthy(program, findings, folder):
    print(f"{'healthy':15} {program['name']:20} {len(findings)} findings")
    proven = 0
    for finding in findings:
        show(finding)
        if fixed := followed(program, finding):
            before, after = seconds([program, fixed], folder)
            print(f"      followed: {before:.2f} s to {after:.2f}")
            proven += before / after >= REAL_GAIN
    return {"healthy, with a false finding (target 5%)": proven < len(findings)}


def measure(programs, folder, gains):
    jobs = [record(program, folder) for program in programs]
    marks = []
    for program, job in zip(programs, jobs, strict=True):
        if "id" not in program:
            marks.append(judge_healthy(program, findings_of(job), folder))
            continue
        planted, mark = judge_fault(program, findings_of(job))
        if gains and planted and "best" in program:
            mark |= judge_gain(program, planted, folder)
        elif gains and "best" in program:
            before, best = seconds([program, changed(program, program["best"])], folder)
            print(f"    missed; {before:.2f} s, best fix {best:.2f}")
        marks.append(mark)
    for question in dict.fromkeys(key for mark in marks for key in mark):
        answers = [mark[question] for mark in marks if question in mark]
        print(f"{question}: {sum(answers)} of {len(answers)}, {statistics.mean(answers):.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ids", nargs="*", metavar="ID", help="of a finding, or a program's name")
    parser.add_argument("--healthy", action="store_true", help="run the healthy programs")
    parser.add_argument("--gains", action="store_true", help="time the fixes too")
    parser.add_argument("--keep", type=Path, help="a folder for job files; those in it are reused")
    parser.add_argument("--set", choices=SETS, help="only this set of programs")
    asked = parser.parse_args()
    programs = all_programs([asked.set] if asked.set else SETS)
    ids = {each["id"] for each in programs.values() if "id" in each}
    if unknown := set(asked.ids) - ids - set(programs):
        parser.error(f"no such finding or program: {', '.join(sorted(unknown))}")
    wanted = {*asked.ids, *([None] if asked.healthy else [])} or ids
    chosen = [each for name, each in programs.items() if {name, each.get("id")} & wanted]
    with tempfile.TemporaryDirectory() as scratch, serving():
        measure(chosen, Path(asked.keep or scratch).resolve(), asked.gains)


if __name__ == "__main__":
    main()
