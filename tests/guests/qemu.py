"""What both guests share: a cached image, and one boot that runs one script."""

import fcntl
import hashlib
import inspect
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.guests import debian

CHECKOUT = Path(__file__).resolve().parents[2]
MOUNT_9P = "mount -t 9p -o trans=virtio,version=9p2000.L,msize=262144"


class Outcome(NamedTuple):
    status: int  # the script's exit status
    output: str  # its stdout and stderr


def cached_image(cache, name, build, *arguments):
    """The folder that `build(image, scratch)` fills; it is built again when its recipe changes."""
    recipe = inspect.getsource(inspect.getmodule(build)) + inspect.getsource(debian)
    image = cache / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            for stale in cache.glob(f"{name}-*"):
                shutil.rmtree(stale)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                fresh = Path(scratch, "image")
                fresh.mkdir()
                build(fresh, Path(scratch), *arguments)
                fresh.rename(image)
    return image


def export(tag, folder, bus, writable=False):
    """Options that offer a host folder to the guest over 9p."""
    access = "" if writable else ",readonly=on"
    return [
        *("-fsdev", f"local,id={tag},path={folder},security_model=none,multidevs=remap{access}"),
        *("-device", f"virtio-9p-{bus},fsdev={tag},mount_tag={tag}"),
    ]


def boot(command, image, kernel_options, share, script, timeout, pass_fds=()):
    """The guest reaches no network. It runs share/run.sh, and leaves `log` and `status` there."""
    (share / "run.sh").write_text(script)
    log, status, console = share / "log", share / "status", share / "console"
    for leftover in (log, status):
        leftover.unlink(missing_ok=True)
    command = [
        *command,
        *("-accel", "tcg,thread=single", "-nic", "none", "-no-reboot"),
        *("-display", "none", "-monitor", "none", "-serial", f"file:{console}"),
        *("-kernel", image / "vmlinuz", "-initrd", image / "initrd"),
        *("-append", f"quiet panic=-1 mitigations=off cryptomgr.notests {kernel_options}"),
    ]
    try:
        debian.run(*command, stdin=subprocess.DEVNULL, timeout=timeout, pass_fds=pass_fds)
    except subprocess.TimeoutExpired:
        ending = f"was still running after {timeout} s"
    else:
        ending = "stopped before its script ended"
    output = log.read_text(errors="replace") if log.exists() else ""
    if not status.exists():
        screen = console.read_text(errors="replace")
        raise RuntimeError(f"the guest {ending}\n{output[-6000:]}\n{screen[-2000:]}")
    return Outcome(int(status.read_text()), output)
