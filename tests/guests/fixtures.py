"""The guests as fixtures. They run only when COUNTERD_GUESTS names a folder for their images."""

import functools
import os
import shutil
from pathlib import Path

import pytest

from tests.guests import arm, cluster, debian, qemu, x86


def pytest_configure(config):
    config.addinivalue_line("markers", "guest: boots an emulated machine")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"arm_guest", "x86_guest", "slurm_cluster"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.guest)
            item.add_marker(pytest.mark.timeout(1800))
    # They take minutes, and would else run alone at the end.
    items.sort(key=lambda item: not item.get_closest_marker("guest"))


def _image(guest, name, *arguments):
    cache = os.environ.get("COUNTERD_GUESTS")
    if not cache:
        pytest.skip("COUNTERD_GUESTS does not name a folder for the guests' images")
    if missing := [program for program in guest.PROGRAMS if not shutil.which(program)]:
        pytest.skip(f"the {name} guest needs {', '.join(missing)}")
    if os.geteuid() != 0:
        pytest.skip("building a guest needs root")
    if not debian.sources():
        pytest.skip(f"the host's apt lists no Debian {debian.SUITE} (run apt-get update)")
    return qemu.cached_image(Path(cache).resolve(), name, guest.build, *arguments)


@pytest.fixture(scope="session")
def arm_guest():
    """`arm_guest(share, script)`: see `arm.run`."""
    return functools.partial(arm.run, _image(arm, "arm64"))


@pytest.fixture(scope="session")
def x86_guest():
    """`x86_guest(share, script)`: see `x86.run`."""
    return functools.partial(x86.run, _image(x86, "x86"))


@pytest.fixture(params=["22.05", "24.11"])
def slurm_cluster(request):
    """`slurm_cluster(folder, script)`: see `cluster.run`. Debian 13 only if a variable asks."""
    if request.param == "24.11" and not os.environ.get("COUNTERD_DEBIAN_13"):
        pytest.skip("COUNTERD_DEBIAN_13 is not set")
    usual = _image(x86, "x86")
    image = _image(x86, "debian-13", "trixie") if request.param == "24.11" else usual
    run = functools.partial(cluster.run, image, database_image=usual)
    run.slurm, run.python = request.param, "3.13" if request.param == "24.11" else "3.11"
    return run
