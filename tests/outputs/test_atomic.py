"""A file is replaced whole or not at all, and no draft stays."""

import errno
import os
import signal
import subprocess
import sys

import pytest

from counterd.base.atomic import replacing, replacing_in
from counterd.base.paths import NoHomeError, cache_folder, data_folder

WRITER = """
import errno, os, sys, time
from pathlib import Path
from counterd.base.atomic import replacing
if sys.argv[2] == "named":  # as on NFS
    real = os.open
    def refuse(path, flags, *rest, **more):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "not supported")
        return real(path, flags, *rest, **more)
    os.open = refuse
with replacing(Path(sys.argv[1])) as file:
    file.write(b"new"), file.flush()
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def earlier(tmp_path):
    (path := tmp_path / "out").write_text("earlier")
    return path


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def start_writer(path, draft):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    writer = subprocess.Popen([sys.executable, "-c", WRITER, path, draft], **pipes)
    assert writer.stdout.readline()
    return writer


@pytest.mark.parametrize(
    ("draft", "number"),
    [
        ("unnamed", signal.SIGKILL),
        ("unnamed", signal.SIGTERM),
        ("named", signal.SIGTERM),
        ("named", signal.SIGHUP),
    ],
)
def test_a_signal_leaves_the_earlier_file_and_nothing_else(earlier, draft, number):
    with start_writer(earlier, draft) as writer:
        if draft == "unnamed" and len(contents(earlier.parent)) > 1:
            pytest.skip("this file system lacks O_TMPFILE")
        writer.send_signal(number)
        assert writer.wait() == -number
    assert contents(earlier.parent) == {"out": "earlier"}


@pytest.mark.parametrize("draft", ["unnamed", "named"])
def test_a_reader_sees_the_earlier_file_until_the_new_one_is_whole(earlier, draft):
    with start_writer(earlier, draft):
        assert earlier.read_text() == "earlier"
    assert contents(earlier.parent) == {"out": "new"}


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_an_exception_leaves_the_earlier_file(earlier, error):
    with pytest.raises(type(error)), replacing(earlier) as file:
        file.write(b"half")
        raise error
    assert contents(earlier.parent) == {"out": "earlier"}
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_the_target_of_a_link_is_written_with_the_mode_given(earlier):
    (link := earlier.with_name("link")).symlink_to("out")
    with replacing(link, 0o640) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (earlier.read_text(), earlier.stat().st_mode & 0o777) == ("new", 0o640)


def test_in_an_open_folder_no_link_is_followed(earlier):
    earlier.with_name("link").symlink_to("out")
    folder = os.open(earlier.parent, os.O_RDONLY)
    with replacing_in(folder, "link") as file:
        file.write(b"new")
    os.close(folder)
    assert contents(earlier.parent) == {"out": "earlier", "link": "new"}


@pytest.mark.parametrize("folder", [cache_folder, data_folder])
def test_a_user_without_a_home_has_no_folders(monkeypatch, folder):
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 2_000_000_123)
    with pytest.raises(NoHomeError, match="set HOME or XDG_"):
        folder()
