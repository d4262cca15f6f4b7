"""How often the label is right, on programs of one clear character.

Needs cc, Open MPI, stress-ng, xz, sqlite3 and openssl, and a folder on a real disk.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import counterd
from benchmarks.programs import FOLDER, build
from counterd.classifiers.core.diagnosis import CONFIDENT

PYTHON_LOOP = """import time, numpy as np
r = np.random.default_rng(0)
{setup}
end = time.process_time() + max(1.5, 3 * time.process_time())
while time.process_time() < end: {statement}
"""
ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def command_of(program):
    if not program.startswith("python:"):
        return ["sh", "-c", program]
    setup, statement = map(str.strip, program.removeprefix("python:").split("=>"))
    return [sys.executable, "-c", PYTHON_LOOP.format(setup=setup, statement=statement)]


def build_all(folder):
    for level in ("O0", "O2", "O3"):
        build(
            "kernels",
            folder / f"kernels-{level}",
            f"-{level}",
            *["-march=native"] * (level == "O3"),
        )
    for name in ("applications", "algorithms", "idioms", "unseen", "openmp_waits"):
        build(name, folder / name, "-O2", "-fopenmp")
    for name in ("idioms", "unseen"):
        build(name, folder / f"{name}-O3", "-O3", "-march=native", "-fopenmp")
    build("mpi_waits", folder / "mpi_waits", "-O2", compiler="mpicc")


def score(programs, folder, keep):
    right = confidently_wrong = 0
    for name, expected, program in programs:
        path = keep / f"{name}.db"
        if not path.exists():
            run = [sys.executable, "-m", "counterd", "run", "-q", "-o", path, "--"]
            options = {"cwd": folder, "env": os.environ | ENVIRONMENT, "capture_output": True}
            subprocess.run([*run, *command_of(program)], check=True, **options)
        verdict = counterd.classify(path)
        right += verdict.label == expected
        confidently_wrong += verdict.label != expected and verdict.confidence >= CONFIDENT
        mark = "  " if verdict.label == expected else "NO"
        print(
            f"{mark} {name:26} {verdict.label:17} {verdict.confidence:.2f}  {program[:70]}",
            flush=True,
        )
    print(f"right: {right} of {len(programs)} = {right / len(programs):.0%} (target: 95%)")
    print(f"confident and wrong: {confidently_wrong} (target: 0)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="fresh")
    parser.add_argument("--keep", type=Path, help="keep the job files here, and reuse them")
    parser.add_argument("--only", default="", help="programs whose command holds this text")
    arguments = parser.parse_args()
    chosen = tomllib.loads((FOLDER / "labelled.toml").read_text())[arguments.set]
    programs = [
        (f"{arguments.set}-{label}-{number}", label, program)
        for label, listed in chosen.items()
        for number, program in enumerate(listed)
        if arguments.only in program
    ]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        build_all(Path(name))
        score(programs, Path(name), (arguments.keep or Path(name)).resolve())


if __name__ == "__main__":
    main()
