import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.python.running import Running

VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]


@pytest.fixture(scope="session")
def pythons():
    folder = os.environ.get("COUNTERD_PYTHONS")
    return Path(folder or pytest.skip("COUNTERD_PYTHONS does not name a folder of Pythons"))


@pytest.fixture(scope="session", params=["ours", "system", *VERSIONS])
def python(request):
    if request.param == "ours":
        return sys.executable
    if request.param == "system":
        path = Path("/usr/bin/python3")
    else:
        path = request.getfixturevalue("pythons") / request.param / "bin/python3"
    is_known = "import sys; sys.exit(not (3, 9) <= sys.version_info[:2] <= (3, 14))"
    if not path.exists() or subprocess.run([path, "-c", is_known]).returncode:
        pytest.skip(f"{path} is not CPython 3.9 to 3.14")
    return str(path)


@pytest.fixture
def start(tmp_path):
    started = []

    def start(python, source, prefix=()):
        started.append(Running([*prefix, python], source, tmp_path))
        return started[-1]

    yield start
    for running in started:
        running.stop()
