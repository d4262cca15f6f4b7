"""The 13 dwarfs and their sizes."""

from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.classifiers.core.gpu_dwarfs import DWARF_TITLES

SIZES = ("tiny", "small", "medium", "large")
DEFAULT_GROUP = 128


class Dwarf(NamedTuple):
    name: str
    problem: str
    short_name: str
    counts: str  # what a size is a number of
    sizes: tuple[int, int, int, int]
    unit: str  # of work; the rate is this per second of kernel time

    @property
    def pattern(self) -> str:
        return DWARF_TITLES[self.name]


_K, _M = 1 << 10, 1 << 20

# fmt: off
DWARFS = {dwarf.name: dwarf for dwarf in (
    Dwarf("dense", "blocked LU factorisation", "lud",
          "rows", (128, 512, 1024, 4096), "flop"),
    Dwarf("sparse", "CSR matrix times vector", "spmv",
          "rows", (2 * _K, 32 * _K, 256 * _K, _M), "flop"),
    Dwarf("spectral", "two-dimensional FFT", "fft",
          "rows", (64, 256, 1024, 4096), "flop"),
    Dwarf("nbody", "all-pairs gravity", "gravity",
          "bodies", (512, 4 * _K, 16 * _K, 64 * _K), "pair"),
    Dwarf("structured", "speckle-reducing anisotropic diffusion", "srad",
          "rows", (128, 512, 2048, 4096), "cell"),
    Dwarf("unstructured", "Euler equations on triangles", "euler",
          "points", (_K, 16 * _K, 128 * _K, 512 * _K), "cell"),
    Dwarf("montecarlo", "pi from random darts", "mapreduce",
          "darts", (256 * _K, 4 * _M, 32 * _M, 256 * _M), "dart"),
    Dwarf("logic", "CRC-32 of 1 KiB pages", "crc",
          "pages", (256, 4 * _K, 32 * _K, 256 * _K), "B"),
    Dwarf("graph", "breadth-first search", "bfs",
          "vertices", (4 * _K, 64 * _K, _M, 4 * _M), "edge"),
    Dwarf("dynamic", "Needleman-Wunsch alignment", "nw",
          "residues", (256, 1024, 4096, 8192), "cell"),
    Dwarf("backtrack", "all solutions of N queens", "nqueens",
          "queens", (9, 12, 14, 16), "solution"),
    Dwarf("graphical", "forward algorithm of a hidden Markov model", "hmm",
          "sequences", (16, 256, 2 * _K, 16 * _K), "flop"),
    Dwarf("fsm", "Aho-Corasick search for DNA motifs", "motifs",
          "letters", (128 * _K, 4 * _M, 32 * _M, 128 * _M), "letter"),
)}
# fmt: on


def find(name: str) -> Dwarf:
    for dwarf in DWARFS.values():
        if _bare(name) in map(_bare, (dwarf.name, dwarf.short_name, dwarf.pattern)):
            return dwarf
    raise CounterdError(f"there is no dwarf {name!r}; choose from {', '.join(DWARFS)}")


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
