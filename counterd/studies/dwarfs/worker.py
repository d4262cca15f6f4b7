"""The subprocess that touches a driver, so that a crash or a hang costs one run.

python -m counterd.studies.dwarfs.worker probe BACKEND
python -m counterd.studies.dwarfs.worker run REQUEST_AS_JSON RESULT_FILE
"""

import importlib
import json
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from counterd.base.plain import plain
from counterd.studies.dwarfs.catalogue import DWARFS, SIZES
from counterd.studies.dwarfs.messages import Answer, Request

if TYPE_CHECKING:
    from counterd.studies.dwarfs.devices.base import Device

_PROBE = "__kernel void probe(__global int *x) { x[get_global_id(0)] += 41; }"
_PROBE_ANSWER = 1 + 41


def open_device(address: str, group: int, carveout: int | None = None) -> "Device":
    backend, _, place = address.partition(":")
    module = importlib.import_module(f"counterd.studies.dwarfs.devices.{backend}")
    device: Device = module.DEVICE(place, group, carveout)
    return device


def probe(backend: str) -> None:
    """Print each device, after building and running a kernel on it."""
    import numpy as np

    for place, name, kind in importlib.import_module(
        f"counterd.studies.dwarfs.devices.{backend}"
    ).describe():
        address = f"{backend}:{place}"
        try:
            device = open_device(address, 1)
            device.build(_PROBE)
            buffer = device.upload(np.ones(1, np.int32))
            device.launch("probe", 1, buffer)
            problem = (
                None
                if device.download(buffer)[0] == _PROBE_ANSWER
                else "a kernel gave a wrong answer"
            )
        except Exception as error:
            problem = f"it cannot build or run a kernel ({_reason(error)})"
        sys.stdout.write(json.dumps([address, name, kind, problem]) + "\n")
        sys.stdout.flush()


def run(request: Request, result: Path) -> None:
    from counterd.npb.__main__ import gate
    from counterd.studies.dwarfs.measure import measure
    from counterd.studies.dwarfs.problems import base

    dwarf = DWARFS[request.dwarf]
    device = open_device(request.device, request.work_group, request.carveout)
    problem = base.create(dwarf.name, dwarf.sizes[SIZES.index(request.size)])
    found = measure(
        problem, base.source(dwarf.name), device, request.repeats, request.at_least_s, gate
    )
    kernels = {
        kernel: n for n, kernel in enumerate(dict.fromkeys(x.kernel for x in found.launches))
    }
    answer = Answer(
        found.verified,
        found.kernel_s,
        found.transfer_s,
        found.build_s,
        float(problem.work),
        list(kernels),
        [(kernels[x.kernel], x.stream, x.start_ns, x.duration_ns) for x in found.launches],
    )
    result.write_text(json.dumps(plain(answer)), encoding="utf-8")


def _reason(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if "error:" in line), lines[0])[:300]


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a running kernel never looks for Ctrl-C
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would spin beside the kernels
    try:
        if sys.argv[1] == "probe":
            probe(sys.argv[2])
        else:
            run(Request(**json.loads(sys.argv[2])), Path(sys.argv[3]))
    except Exception as failure:
        sys.exit(_reason(failure))
