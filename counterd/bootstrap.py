"""Starting counterd's own Python, whatever the job's PYTHONPATH and PYTHONHOME hold.

This runs before any other import can be trusted, so it uses only `os` and `sys`.
"""

import os
import sys

LAUNCHER_VARIABLE = "COUNTERD_LAUNCHER"


class Inherited:
    """What the process had before bash and Python changed it."""

    def __init__(self, pid: int | None = None) -> None:
        """`pid` is the launcher's idle copy. Without one, the ignored signals are not known."""
        with open(f"/proc/{pid or 'self'}/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
        self.environment = {name: value for name, equals, value in entries if name and equals}
        self._ignored = 0
        if pid:
            with open(f"/proc/{pid}/status", "rb") as file:
                self._ignored = int(file.read().partition(b"\nSigIgn:")[2].split()[0], 16)

    def ignores(self, signal: int) -> bool:
        return bool(self._ignored >> signal - 1 & 1)


_from_launcher: Inherited | None = None


def inherited() -> Inherited:
    return _from_launcher or Inherited()


def has_own_proc() -> bool:
    """After `unshare --pid` without a new /proc, the pids there are not the ones that we use."""
    return os.readlink("/proc/self") == str(os.getpid())


def _youngest_child() -> int:
    with open("/proc/thread-self/children") as file:
        return int(file.read().split()[-1])


def take_over_from_launcher() -> None:
    """Restore the environment that bin/counterd was given."""
    global _from_launcher
    if LAUNCHER_VARIABLE not in os.environ:
        return
    copy, pipe = map(int, os.environ[LAUNCHER_VARIABLE].split(":"))
    _from_launcher = Inherited(copy if has_own_proc() else _youngest_child())
    os.kill(copy, 9)  # with standard streams closed, it may hold both ends of its own pipe
    os.close(pipe)
    try:
        os.waitpid(copy, 0)
    except ChildProcessError:  # SIGCHLD is ignored
        pass
    os.environb.clear()
    os.environb.update(_from_launcher.environment)
    with open("/proc/self/comm", "w") as name:  # for `ps` and `killall`
        name.write("counterd")


def order_import_path() -> None:
    """Put the user's folders last, but for the installed packages if counterd is among them."""
    named = "" if sys.flags.isolated else os.environ.get("PYTHONPATH")
    users = [os.path.abspath(folder) for folder in named.split(":")] if named else []
    if not sys.flags.safe_path:  # `python -m` starts with the working folder
        users.append(sys.path[0])
    standard = os.path.dirname(os.__file__)
    home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    is_lent = home in users or home not in sys.path

    def rank(folder: str) -> int:
        if folder == standard or (folder.endswith("/lib-dynload") and folder not in users):
            return 0
        if is_lent and folder == home:
            return 1
        if folder not in users:
            return 4
        if not (is_lent and _holds_installed_packages(folder)):
            return 5
        # `module load` puts a package before what it needs, and the job's later loads before both.
        return 3 if home in users and users.index(folder) < users.index(home) else 2

    sys.path[:] = sorted(dict.fromkeys([*sys.path, home, *users]), key=rank)


def _holds_installed_packages(folder: str) -> bool:
    try:
        return any(name.endswith((".dist-info", ".egg-info")) for name in os.listdir(folder))
    except OSError:
        return False


def python_command(module: str, *arguments: str) -> list[str]:
    """`python -m MODULE` for one of our modules, safe in the job's environment and folder."""
    flags = "-I" if sys.flags.isolated else "-EP"
    return [sys.executable, flags, os.path.abspath(__file__), module, *arguments]


if __name__ == "__main__":
    order_import_path()
    import runpy

    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
