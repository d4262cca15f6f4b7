"""One benchmark as a program of its own: `python -m counterd.npb cg A --threads 2`."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from counterd.npb.output import format_output
from counterd.npb.problems import CLASSES, KERNELS


@contextmanager
def gate() -> Iterator[None]:
    """Let a recorder that passed us a socket start and stop at the edges of the timed region."""
    descriptor = os.environ.get("COUNTERD_GATE_FD")

    def meet() -> None:
        if descriptor:
            os.write(int(descriptor), b".")
            os.read(int(descriptor), 1)

    meet()
    yield
    meet()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m counterd.npb", description=__doc__)
    parser.add_argument("kernel", type=str.lower, choices=KERNELS)
    parser.add_argument("size_class", type=str.upper, choices=CLASSES)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--at-least", type=float, default=0, metavar="SECONDS", help="repeat the timed region"
    )
    given = parser.parse_args()
    if given.threads < 1:
        parser.error("--threads must be 1 or more")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # compiled code never looks for Ctrl-C
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would spin beside ours
    from counterd.npb.harness import run

    result = run(
        given.kernel, given.size_class, given.threads, at_least_s=given.at_least, region=gate()
    )
    sys.stdout.write(format_output(result))
    return 0 if result.verified else 1


if __name__ == "__main__":
    sys.exit(main())
