"""The processor, its CPUs and its caches, as /proc and /sys describe them."""

import os
import time
from pathlib import Path
from typing import NamedTuple

CPUS = Path("/sys/devices/system/cpu")
_IDENTITY = ("vendor_id", "cpu family", "model", "stepping", "CPU implementer", "CPU part", "cpu")
_VECTORS = {"avx512f": 512, "avx": 256, "sse2": 128}


class Cache(NamedTuple):
    level: int
    size: int
    shared_by: int


def parse_cpu_list(text: str) -> list[int]:
    """The kernel's list format: `0-3,8`."""
    cpus: list[int] = []
    for part in filter(None, text.strip().split(",")):
        first, _, last = part.partition("-")
        cpus += range(int(first), int(last or first) + 1)
    return cpus


def online_cpus() -> list[int]:
    return parse_cpu_list((CPUS / "online").read_text())


def cpuinfo(path: Path = Path("/proc/cpuinfo")) -> dict[str, str]:
    """The first CPU's entry. The rest is not read: the kernel may interrupt each CPU for it."""
    entry: dict[str, str] = {}
    with path.open() as lines:
        for line in lines:
            if not line.strip():
                break
            key, _, value = line.partition(":")
            entry[key.strip()] = value.strip()
    return entry


def data_caches(cpu: int | None = None) -> list[Cache]:
    """The advertised data caches of this CPU, or of one that we may use, smallest first."""
    cpu = min(os.sched_getaffinity(0)) if cpu is None else cpu
    caches = []
    for folder in (CPUS / f"cpu{cpu}/cache").glob("index*"):
        # Firmware of some Arm machines gives no sizes.
        if (folder / "size").exists() and (folder / "type").read_text() != "Instruction\n":
            caches.append(
                Cache(
                    level=int((folder / "level").read_text()),
                    size=int((folder / "size").read_text().rstrip("K\n")) * 1024,
                    shared_by=len(parse_cpu_list((folder / "shared_cpu_list").read_text())),
                )
            )
    return sorted(caches)


def is_quiet() -> bool:
    """Whether, at several moments, nothing but the caller was ready to run."""
    busy = 0
    for _ in range(10):
        time.sleep(0.005)
        busy += int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) > 1
    return busy <= 2


def describe() -> dict[str, object]:
    """What a job file says of its machine. `model` is equal on processors of one model."""
    info, system, caches = cpuinfo(), os.uname(), data_caches()
    flags = info.get("flags", "").split()
    identity = [info[key] for key in _IDENTITY if key in info]
    identity += [f"{cache.size >> 10}K" for cache in caches[-1:]]
    return {
        "processor": info.get("model name") or info.get("cpu") or system.machine,
        "model": "-".join("".join(filter(str.isalnum, part)) for part in identity),
        "architecture": system.machine,
        "kernel": system.release,
        "cpus": os.cpu_count(),
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "virtual": "hypervisor" in flags,
        "vector_bits": next((bits for flag, bits in _VECTORS.items() if flag in flags), None),
        "caches": [cache._asdict() for cache in caches],
    }
