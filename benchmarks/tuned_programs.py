"""Real programs for `benchmarks.tune`. Each runs for under a second, on inputs that are made here.

Debian's packages: fasttree gawk gcc graphicsmagick par2 sqlite3 xz-utils zstd.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

POOL = """
import multiprocessing, numpy as np
def work(seed):
    a = np.random.default_rng(seed).random((160, 160))
    return sum(np.linalg.svd(a + k)[1][0] + (a @ a)[0, 0] for k in range(2))
with multiprocessing.Pool(2) as pool:
    pool.map(work, range(8))
"""
STENCIL = """
import numpy as np
u = np.random.default_rng(0).random((500, 500))
for _ in range(350):
    u = 0.2 * (u + np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1))
"""
INDEX = """create table t(k); .import numbers.txt t; create index i on t(k);
select count(*) from t a join t b using (k);"""


class Program(NamedTuple):
    command: str
    runtime: str = ""  # whose variables it can read: openmp or blas
    site: dict[str, str] = {}  # what its user has exported already  # noqa: RUF012


PROGRAMS = {
    "xz": Program("xz -6 -T1 -c text.txt"),
    "zstd": Program("zstd -q -15 --single-thread -c text.txt text.txt"),
    "gawk": Program("gawk '{n[$1]++} END {print length(n)}' numbers.txt numbers.txt"),
    "sqlite3": Program(
        "sqlite3 :memory: " + " ".join(f"'{part.strip()}'" for part in INDEX.split(";")[:-1])
    ),
    "gcc": Program("gcc -O2 -S -o /dev/null functions.c"),
    "numpy stencil": Program(f"{sys.executable} stencil.py", "blas"),
    "numpy in a pool": Program(f"{sys.executable} pool.py", "blas"),
    "GraphicsMagick": Program(
        "gm convert image.ppm -resize 150% -blur 0x2 -rotate 90 null:", "openmp"
    ),
    "FastTree, two at once": Program(
        "sh -c 'echo genes.fa genes.fa | xargs -n1 -P2 fasttreeMP -quiet -nt -noml'", "openmp"
    ),
    "par2, one thread exported": Program(
        "sh -c 'rm -f *.par2; par2 create -qq -r12 -b1000 -n1 image.ppm'",
        "openmp",
        {"OMP_NUM_THREADS": "1"},
    ),
}
# One thread each, which computes in a little memory that it gets once; or sleeps.
WITHOUT_GAIN = {
    "gzip": "gzip -9 -c text.txt text.txt",
    "b2sum": "b2sum" + " image.ppm" * 60,
    "md5sum": "md5sum" + " image.ppm" * 16,
    "grep": "grep -cE '(a.*b).*\\1'" + " text.txt" * 10,
    "od": "od -An -N4000000 image.ppm",
    "gawk": "gawk 'BEGIN {for (i = 0; i < 1e7; i++) s += sin(i)}'",
    "perl": "perl -e '$s += sqrt for 1 .. 1e7'",
    "python": f"{sys.executable} -S -c 'sum(i * i for i in range(4_000_000))'",
    "bash": "bash -c 'for ((i = 0; i < 100000; i++)); do :; done'",
    "sleep": "sleep 0.2",
}


def write_inputs(folder: Path) -> None:
    random = np.random.default_rng(0)
    sources = sorted(Path(np.__file__).parent.rglob("*.py"))
    (folder / "text.txt").write_bytes(b"".join(map(Path.read_bytes, sources))[:2_500_000])
    np.savetxt(folder / "numbers.txt", random.integers(10**9, size=500_000), "%dx")
    (folder / "image.ppm").write_bytes(b"P6 2000 1500 255\n" + random.bytes(9_000_000))
    genes = [random.choice(list("ACGT"), 400)]
    for _ in range(110):
        parent = genes[random.integers(len(genes))]
        genes.append(np.where(random.random(400) < 0.03, random.permutation(parent), parent))
    (folder / "genes.fa").write_text("".join(f">{n}\n{''.join(g)}\n" for n, g in enumerate(genes)))
    loop = "for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) a[i] += a[j] * {0} / (j + {0});"
    functions = (f"void f{n}(double *a, int n) {{ {loop.format(n)} }}\n" for n in range(1, 130))
    (folder / "functions.c").write_text("".join(functions))
    (folder / "stencil.py").write_text(STENCIL)
    (folder / "pool.py").write_text(POOL)
