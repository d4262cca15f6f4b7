"""The command that runs a benchmark: ours, or a site's official program."""

import os
from pathlib import Path

from counterd.bootstrap import python_command
from counterd.npb.problems import CLASSES, KERNELS, NpbError

OFFICIAL_KERNELS = (*KERNELS, "ua")
OFFICIAL_CLASSES = (*CLASSES, "D", "E", "F")


def own_command(kernel: str, size_class: str, threads: int, at_least_s: float = 0) -> list[str]:
    command = python_command("counterd.npb", kernel, size_class, "--threads", str(threads))
    return [*command, "--at-least", str(at_least_s)] if at_least_s else command


def official_program(
    folder: Path, kernel: str, size_class: str, processes: int | None = None
) -> Path | None:
    """The program under a name that NPB's makefiles give: cg.A.x, cg.A or, up to 3.3, cg.A.4."""
    if not folder.is_dir():
        raise NpbError(f"{folder} is not a folder; name the one that holds programs like cg.A.x")
    stem = f"{kernel}.{size_class}"
    for name in (f"{stem}.{processes}", f"{stem}.x", stem):
        if (program := folder / name).is_file():
            if not os.access(program, os.X_OK):
                raise NpbError(f"{program} is not executable; run chmod +x on it")
            return program.absolute()
    return None


def title_of(kernel: str) -> str:
    return KERNELS[kernel].title if kernel in KERNELS else "unstructured adaptive mesh"
