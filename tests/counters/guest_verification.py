"""Runs in the arm64 guest, whose emulated PMU counts instructions exactly. Prints JSON."""

import json
import math
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from counterd.collectors import machine
from counterd.collectors.counters.groups import OpenGroup
from counterd.collectors.counters.kernels.catalogue import kernels
from counterd.collectors.counters.kernels.runner import Runner
from counterd.collectors.counters.names import Event, encode
from counterd.collectors.counters.sysfs import Devices
from counterd.collectors.perf_event import Target
from counterd.verification import counting
from counterd.verification.verify import verify
from tests.counters.stand_in import make_tree


def counted_over_known(pmu, every_kernel):
    counter, ratios = encode(Event("instructions", "instructions", "user"), pmu), {}
    with closing(Runner(0)) as runner, OpenGroup([counter], Target(runner.pid)) as group:
        group.switch(True)
        for kernel in every_kernel:
            turns = runner.load(kernel._replace(buffer=1 << 16, warm_turns=1))
            group.read()
            runner.run()
            ratios[kernel.name] = group.read()[2] / (turns * kernel.loop.instructions)
    return ratios


def main():
    (pmu,), found = Devices().cores, kernels("aarch64", machine.cpuinfo(), [], 64)
    every_kernel = [kernel._replace(seconds=0.004) for kernel in found]  # emulation is slow
    ratios = counted_over_known(pmu, every_kernel)
    # Under a Neoverse's table the codes are wrong for this PMU: they open, and read 0.
    few = [kernel for kernel in every_kernel if kernel.kind in ("additions", "loads")]
    with patch.multiple(counting, kernels=lambda *_: few, _LONGEST_S=math.inf):
        result = verify(make_tree(Path(tempfile.mkdtemp()), "neoverse_n1", pmu.type))
    standing, loads = result.standing._asdict(), [o for o in result.outcomes if o.signal == "loads"]
    print(json.dumps({"ratios": ratios, "under_wrong_table": standing, "loads": loads}))


if __name__ == "__main__":
    main()
