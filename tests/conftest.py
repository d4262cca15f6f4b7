import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from benchmarks.programs import build
from counterd.collectors.perf_event import Target
from counterd.collectors.samples.timer import Timer

pytest_plugins = ["tests.guests.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the developer's own calibration and history."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session", autouse=True)
def usual_signals():
    """Under `nohup` or `&` these are ignored, and so they would be in every process of a test."""
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def corpus():
    """The folder of published measurements and of other tools' output."""
    folder = os.environ.get("COUNTERD_CORPUS")
    if not folder or not Path(folder, "data").is_dir():
        pytest.skip("COUNTERD_CORPUS does not name the folder of outside data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def kernels(tmp_path_factory):
    """A C program with kernels of one clear character each."""
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    return build("kernels", tmp_path_factory.mktemp("programs") / "kernels", "-O2")


@pytest.fixture(scope="session")
def perf_events():
    try:
        Timer([Target(os.getpid(), min(os.sched_getaffinity(0)))], [1]).close()
    except OSError as error:
        pytest.skip(f"perf_event_open is not available: {error.strerror}")


@pytest.fixture
def cli(tmp_path):
    """Run the real command in the test's folder, and check its exit status."""

    def run(*arguments, status=0, **options):
        options = {"cwd": tmp_path, "capture_output": True, "text": True, **options}
        done = subprocess.run([sys.executable, "-m", "counterd", *map(str, arguments)], **options)
        assert "Traceback" not in (done.stderr or ""), done.stderr
        assert status is None or done.returncode == status, done.stderr
        return done

    return run
