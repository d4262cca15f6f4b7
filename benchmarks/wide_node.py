"""The recorder on a node with many CPUs, and many recorders under a low `ulimit -l`. Needs root.

`guest` boots the arm64 guest of the tests, whose images are kept in COUNTERD_GUESTS.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from counterd.inputs.jobs import open_jobs
from counterd.store.queries.samples import sample_count
from tests.guests import arm, qemu

SCRIPT = """
mount -t tracefs tracefs /sys/kernel/tracing
echo 2 > /proc/sys/kernel/perf_event_paranoid
chmod 1777 /tmp /dev/null
mkdir /tmp/own && cp -rL /src/counterd /site/click /tmp/own && chmod -R a+rX /tmp/own
cd /tmp && PYTHONPATH=/tmp/own python3 /share/wide_guest.py
"""
WITHOUT_RIGHTS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--securebits=+noroot"]
# Each waits until all have started, so that all their rings exist at once.
RANK = "echo; read go; i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done"  # 3 periods or more


def in_guest(cpus, folder):
    image = qemu.cached_image(Path(os.environ["COUNTERD_GUESTS"]), "arm64", arm.build)
    shutil.copy(Path(__file__).with_name("programs") / "wide_guest.py", folder)
    print(arm.run(image, folder, SCRIPT, cpus=cpus, timeout=1800).output)


def ranks_with_samples(count, folder):
    ranks = [
        subprocess.Popen(
            [
                *WITHOUT_RIGHTS,
                sys.executable,
                "-m",
                "counterd",
                "run",
                "-qo",
                f"{n}.db",
                "sh",
                "-c",
                RANK,
            ],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (64 << 10,) * 2),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
        )
        for n in range(count)
    ]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        rank.communicate(b"\n")
    return sum(sample_count(job) > 0 for job in open_jobs([Path(folder)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["guest", "ranks"])
    parser.add_argument("count", type=int, help="of CPUs, or of ranks")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.kind == "guest":
            in_guest(arguments.count, Path(folder))
        else:
            sampled = ranks_with_samples(arguments.count, Path(folder))
            print(f"{sampled} of {arguments.count} ranks have samples under ulimit -l 64")


if __name__ == "__main__":
    main()
