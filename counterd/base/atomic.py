"""Replacing a file in one step: a reader sees the old one or the whole new one."""

import errno
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PRIVATE = 0o600
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# NFS and Lustre lack O_TMPFILE; kernels before 3.11 take it for O_DIRECTORY.
_NO_UNNAMED_FILES = (errno.EOPNOTSUPP, errno.EISDIR, errno.EINVAL)


def write_whole(path: Path, text: str) -> None:
    """Keep a private file of counterd's own, making its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(text.encode())


@contextmanager
def replacing(path: Path, mode: int = PRIVATE) -> Iterator[BinaryIO]:
    """A new file that becomes `path`, or the target of that link, if the block ends well."""
    target = Path(os.path.realpath(path))
    folder = os.open(target.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        with replacing_in(folder, target.name, mode) as file:
            yield file
    finally:
        os.close(folder)


@contextmanager
def replacing_in(folder: int, name: str, mode: int | None = PRIVATE) -> Iterator[BinaryIO]:
    """As `replacing`, in an open folder. A link of that name is replaced, not followed.

    With no `mode`, the rights stay as the block sets them.
    """
    draft = f".counterd-{os.urandom(6).hex()}"

    def remove_draft() -> None:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)

    with cleaning_up(remove_draft):
        # A file with no name leaves nothing behind, even after SIGKILL.
        try:
            fd, is_named = os.open(".", os.O_TMPFILE | os.O_RDWR, PRIVATE, dir_fd=folder), False
        except OSError as error:
            if error.errno not in _NO_UNNAMED_FILES:
                raise
            flags = os.O_CREAT | os.O_EXCL | os.O_RDWR
            fd, is_named = os.open(draft, flags, PRIVATE, dir_fd=folder), True
        with os.fdopen(fd, "wb") as file:
            yield file
            file.flush()
            with suppress(PermissionError):  # FAT and some SMB shares have no modes
                if mode is not None:
                    os.fchmod(fd, mode)
            os.fsync(fd)
            if not is_named:
                os.link(f"/proc/self/fd/{fd}", draft, dst_dir_fd=folder)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


@contextmanager
def cleaning_up(clean_up: Callable[[], None]) -> Iterator[None]:
    """Clean up after the block, and before a signal that would end the process at once."""

    def clean_up_and_die(number: int, _frame: object) -> None:
        clean_up()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ExitStack() as stack:
        with suppress(ValueError):  # only the main thread may set handlers
            for number in _ENDING_SIGNALS:
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, clean_up_and_die)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        stack.callback(clean_up)
        yield
