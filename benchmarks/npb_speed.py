"""The timed regions of our kernels beside those of the official OpenMP programs.

python -m benchmarks.npb_speed --bin-dir DIR [--class A] [--threads 1 2] [--kernels ep cg]
"""

import argparse
import os
import statistics
import subprocess
from pathlib import Path

from counterd.npb.output import read_output
from counterd.npb.problems import KERNELS
from counterd.npb.programs import official_program, own_command

SHORT_S = 2  # runs shorter than this are made three times, and the best counts


def seconds(command, threads):
    times = []
    while len(times) < 3 and max(times, default=0) < SHORT_S:
        environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        result = read_output(done.stdout)
        if not result.verified or result.seconds is None:
            raise SystemExit(f"{command} did not verify, or was too short to time")
        times.append(result.seconds)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin-dir", type=Path, required=True, help="official programs, at -O2")
    parser.add_argument("--class", dest="size_class", default="A")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--kernels", nargs="+", default=list(KERNELS))
    given = parser.parse_args()
    for threads in given.threads:
        ratios = []
        for kernel in given.kernels:
            program = official_program(given.bin_dir, kernel, given.size_class)
            if program is None:
                raise SystemExit(f"{given.bin_dir} has no {kernel}.{given.size_class}.x")
            theirs = seconds([program], threads)
            ours = seconds(own_command(kernel, given.size_class, threads), threads)
            ratios.append(ours / theirs)
            print(
                f"{kernel}.{given.size_class} x{threads}: ours {ours:.2f} s, "
                f"official {theirs:.2f} s, ratio {ratios[-1]:.2f}",
                flush=True,
            )
        print(
            f"{threads} threads: geometric mean {statistics.geometric_mean(ratios):.2f} "
            f"(target 1.00 or less), worst {max(ratios):.2f} (target 1.50 or less)"
        )


if __name__ == "__main__":
    main()
