"""What a trace and an ncu file cost on the host. It needs no GPU.

python -m benchmarks.gpu_storage [--launches 1000000]
"""

import argparse
import struct
import tempfile
from pathlib import Path

from benchmarks.timing import time_call
from counterd.collectors.gpu.trace import TraceReader
from counterd.inputs.importing.files import import_file
from counterd.report.judging import judge
from counterd.store.gpu import GpuTables
from counterd.store.rows import JobInfo
from counterd.store.writer import Store

BATCH, SHAPES, METRICS = 4000, 200, 50


def timed(what, count, function):
    seconds = time_call(function)
    print(f"{what}: {seconds:.2f} s for {count:,}, {seconds / count * 1e6:.2f} us each")


def trace(folder, count):
    text = "".join(f"shape {n} 0 0 64 1 1 128 1 1 32 0 -1 0 kernel_{n}\n" for n in range(SHAPES))
    for number, first in enumerate(range(0, count, BATCH)):
        launches = (
            struct.pack("=qqII", n * 20_000, 15_000, n % SHAPES, 7)
            for n in range(first, first + BATCH)
        )
        head = b"" if number else text.encode()
        (folder / f"1-1.{number:010}.trace").write_bytes(head + b"\0" + b"".join(launches))
    store = Store(folder)
    tables = GpuTables(store.add_job(JobInfo("job", "run")))
    batches = TraceReader(folder, tables.kernel, 0).batches()
    timed("storing launches", count, lambda: list(map(tables.add_numbered_launches, batches)))
    timed("judging launches", count, lambda: judge(tables.writer.job()))
    print(f"{len(store.connection.serialize()) / count:.0f} bytes a launch")


def ncu_file(folder, count):
    path, store = folder / "ncu.csv", Store(folder)
    with path.open("w") as file:
        file.write('"ID","Process ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n')
        for n in range(count):
            launch = n // METRICS
            file.write(
                f'"{launch}","1","k{launch % SHAPES}","m__{n % METRICS}.sum","byte","{n:,}"\n'
            )
    timed("reading and judging ncu's rows", count, lambda: judge(import_file(path, store)[0].job()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--launches", type=int, default=1_000_000)
    count = parser.parse_args().launches
    with tempfile.TemporaryDirectory() as folder:
        trace(Path(folder), count)
        ncu_file(Path(folder), count // 5)


if __name__ == "__main__":
    main()
