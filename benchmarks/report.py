"""The size and cost of a job's page. `benchmarks.classify FOLDER` makes a day's file.

python -m benchmarks.report JOB...
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import time_command


def main():
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        for job in sys.argv[1:]:
            command = [sys.executable, "-m", "counterd", "report", job, "-o", page]
            seconds, megabytes, _ = time_command(command, runs=3)
            size = page.stat().st_size / 1e6
            print(
                f"{job}: a page of {size:.2f} MB (target: 2), {seconds:.1f} s, {megabytes:.0f} MB"
            )


if __name__ == "__main__":
    main()
