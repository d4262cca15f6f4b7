import json
import os
from contextlib import ExitStack

import pytest

from benchmarks.node_rig import Rig
from counterd.collectors.cgroup import hierarchies


@pytest.fixture
def make_rig(tmp_path_factory, perf_events):
    """Makes a daemon's surroundings, in a folder that other users can pass through."""
    with ExitStack() as stack:

        def make(*controllers):
            points = [hierarchies().get(name) for name in controllers]
            if os.geteuid() or not all(point and os.access(point, os.W_OK) for point in points):
                pytest.skip(f"needs root and writable cgroups ({', '.join(controllers) or 'v2'})")
            return stack.enter_context(Rig(tmp_path_factory.mktemp("node"), controllers))

        yield make


@pytest.fixture
def rig(make_rig):
    return make_rig("")


@pytest.fixture
def as_user():
    """Call a function in a child with another uid. Gives its result, or its error's text."""

    def call(uid, folder, function):
        reader, writer = os.pipe()
        if not (pid := os.fork()):
            try:
                os.chdir(folder)  # the folders above it are root's alone
                os.setgroups([])
                os.setgid(uid)
                os.setuid(uid)
                try:
                    result = function()
                except Exception as error:
                    result = str(error)
                os.write(writer, json.dumps(result).encode())
            finally:
                os._exit(0)
        os.close(writer)
        with os.fdopen(reader) as pipe:
            result = json.load(pipe)
        os.waitpid(pid, 0)
        return result

    return call
