"""steady.py queue|make SECONDS: as steady.c, for work that needs Python or make."""

import multiprocessing
import subprocess
import sys
import time
from pathlib import Path

MAKEFILE = "all: a b c d\na b c d:\n\t@cc -O2 -c -o /dev/null unit.c\n"


def echo(questions, answers):
    while True:
        answers.put(questions.get())


def queue():
    questions, answers = multiprocessing.Queue(), multiprocessing.Queue()
    multiprocessing.Process(target=echo, args=(questions, answers), daemon=True).start()
    return lambda: (questions.put(1), answers.get())


def make():
    Path("Makefile").write_text(MAKEFILE)
    Path("unit.c").write_text('#include <stdio.h>\nint f(int n) { return printf("%d", n); }\n')
    return lambda: subprocess.run(["make", "-j4"], check=True)


if __name__ == "__main__":
    piece = {"queue": queue, "make": make}[sys.argv[1]]()
    for _ in range(int(sys.argv[2])):
        started, pieces = time.monotonic(), 0
        while time.monotonic() < started + 1:
            piece()
            pieces += 1
        print((time.monotonic() - started) / pieces, flush=True)
