"""Our kernel times beside OpenDwarfs', on the eight problems that both solve.

    python -m benchmarks.dwarfs FOLDER [--size small] [--device 0.0]

FOLDER is a build of https://github.com/vtsynergy/OpenDwarfs. Both sides use their default
work-group sizes and OpenCL's event times, and take turns; each side's best turn counts.
OpenDwarfs reads our input where it takes a file, and makes its own of the same size elsewhere.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from counterd.studies.dwarfs.catalogue import DEFAULT_GROUP, DWARFS, SIZES
from counterd.studies.dwarfs.devices.opencl import OpenClDevice
from counterd.studies.dwarfs.measure import measure
from counterd.studies.dwarfs.problems import base, structured

TURNS = 5


def write(path, *parts):
    with path.open("w") as file:
        for part in parts:
            values = np.ravel(part)
            values.tofile(file, " ", "%.6f" if values.dtype.kind == "f" else "%d")
            file.write("\n")
    return path


def lud(problem, path):
    return ["lud", "-i", write(path, problem.size, problem.matrix)]


def spmv(problem, path):
    matrix, n = problem.matrix, problem.size
    head = [1, n, n, matrix.nnz, matrix.nnz * 10**6 // n**2, 0, 0, 0]
    return ["csr", "-i", write(path, head, matrix.indptr, matrix.indices, matrix.data)]


def fft(problem, path):
    index = problem.size.bit_length() - 7
    return ["clfft", "--2D", "--pts1", index, "--pts2", index]


def srad(problem, path):
    return ["srad", problem.size, problem.size, 0, 127, 0, 127, 0.5, structured.STEPS]


def crc(problem, path):
    return ["crc", "-i", write(path, [problem.size, problem.pages[0].nbytes], problem.pages)]


def bfs(problem, path):
    graph = problem.graph
    vertices = np.c_[graph.indptr[:-1], np.diff(graph.indptr)]
    edges = np.c_[graph.indices, np.ones_like(graph.indices)]
    return ["bfs", write(path, problem.size, vertices, [0, graph.nnz], edges)]


PEERS = {
    "dense": lud,
    "sparse": spmv,
    "spectral": fft,
    "structured": srad,
    "logic": crc,
    "graph": bfs,
    "dynamic": lambda problem, _: ["needle", problem.size, 10],
    "backtrack": lambda problem, _: ["nqueens", problem.size],
}


def peer_seconds(folder, address, arguments):
    platform, device = address.split(".")
    command = [folder / arguments[0], "-p", platform, "-d", device, "--", *arguments[1:]]
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    times = re.findall(r"Device Kernel Time:\s*\[(\d+)\]", done.stdout + done.stderr)
    return sum(map(int, times)) / 1e9 or None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("dwarfs", nargs="*", default=list(PEERS))
    parser.add_argument("--size", choices=SIZES[1:], default="small")
    parser.add_argument("--device", default="0.0")
    options = parser.parse_args()
    device = OpenClDevice(options.device, DEFAULT_GROUP)
    print(f"{device.record.name}, size {options.size}")
    ratios = []
    for name in options.dwarfs:
        problem = base.create(name, DWARFS[name].sizes[SIZES.index(options.size)])
        ours, theirs = [], []
        with tempfile.TemporaryDirectory() as folder:
            arguments = PEERS[name](problem, Path(folder, "input"))
            for _ in range(TURNS):
                measured = measure(problem, base.source(name), device, repeats=1)
                assert measured.verified
                ours += measured.kernel_s
                theirs.append(peer_seconds(options.folder.resolve(), options.device, arguments))
        if best := min(filter(None, theirs), default=None):
            ratios.append(min(ours) / best)
            print(f"{name:11} {min(ours) * 1e3:9.3f} ms  OpenDwarfs {best * 1e3:9.3f} ms", end="")
            print(f"  ratio {ratios[-1]:.2f}", flush=True)
        else:
            print(f"{name:11} {min(ours) * 1e3:9.3f} ms  OpenDwarfs failed")
    if ratios:
        mean = geometric_mean(ratios)
        print(f"geometric mean of {len(ratios)} ratios: {mean:.2f} (target: 1 or less)")


if __name__ == "__main__":
    main()
