"""The one way to write a file that a user named: check it before the work, then write it whole."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from counterd.base.atomic import PRIVATE, replacing
from counterd.base.errors import CounterdError
from counterd.base.file_kinds import HEAD_BYTES, JOB_FILE, FileKind
from counterd.base.folders import paths_below
from counterd.base.paths import AnyPath

_BETWEEN_SHELL_WORDS = re.compile(r"""[\s=,:;<>|&()'"]+""")
_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}
_GROUP_BITS = 0o070


class Output(NamedTuple):
    """A path that `check_output` has passed."""

    path: Path
    kind: FileKind
    is_private: bool  # some source of it is not for everybody to read

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The file appears when the block ends well. A pipe or a terminal is written into."""
        try:
            if (fd := _own_descriptor(self.path)) is not None:  # opening it anew would truncate it
                with os.fdopen(os.dup(fd), "wb") as file:
                    yield file
            elif is_stream(self.path):
                with self.path.open("wb") as file:
                    yield file
            else:
                with replacing(self.path, self._mode()) as file:
                    yield file
        except BrokenPipeError:
            raise
        except OSError as error:
            raise CounterdError(
                f"cannot write {self.path}: {error.strerror or error}; choose another place"
            ) from error

    def write(self, content: bytes) -> None:
        with self.open() as file:
            file.write(content)

    def _mode(self) -> int:
        if self.is_private:
            return PRIVATE
        if not self.path.exists():
            return 0o666 & ~_umask()
        earlier = self.path.stat()
        mode = earlier.st_mode & 0o666
        keeps_group = earlier.st_gid == _group_of_new_files(self.path.resolve().parent)
        return mode if keeps_group or mode & stat.S_IROTH else mode & ~_GROUP_BITS


def check_output(
    path: AnyPath,
    kind: FileKind | Mapping[str, FileKind],
    inputs: Iterable[AnyPath | None] = (),
    *,
    private: bool = False,
    is_earlier_output: Callable[[Path], bool] = lambda _: False,
) -> Output:
    """Refuse a path where writing would fail, or would cost an input or a file of another kind.

    `kind` may be a table of kinds by suffix. `inputs` are files and folders. The output is
    private if asked, or if one of them is. A file in an input folder counts as an input, unless
    `is_earlier_output` says that this command wrote it and will not read it.
    """
    path, sources = Path(path), [Path(source) for source in inputs if source is not None]
    if not isinstance(kind, FileKind):
        kind = _kind_by_suffix(path, kind)
    try:
        is_written_into = kind.may_be_piped and is_stream(path)
        if not is_written_into:
            _check_place(path)
        if path.is_file():
            reads_folders = kind.may_be_input and not is_earlier_output(path)
            _check_not_among(path, _with_contents(sources) if reads_folders else sources)
            if not is_written_into:
                _check_kind(path, kind)
    except OSError as error:
        raise CounterdError(f"cannot write {path}: {error.strerror}; choose another") from error
    private = private or any(_is_shielded(source, path) for source in sources)
    return Output(path, kind, private or any(map(_is_private, _with_contents(sources))))


def check_distinct(paths: Iterable[AnyPath | None]) -> None:
    """The outputs of one command must not replace each other."""
    places = set()
    for path in filter(None, paths):
        if (place := os.path.realpath(path)) in places:
            raise CounterdError(f"{path} is named twice and would be overwritten; choose another")
        places.add(place)


def words_in(command: Sequence[str]) -> set[str]:
    """Its arguments, and their parts as a shell would split them."""
    return {part for word in command for part in (word, *_BETWEEN_SHELL_WORDS.split(word))}


def files_named_in(command: Sequence[str]) -> list[Path]:
    """The files that a command may read: its words, also after `=` or in a script, and stdin."""
    words = words_in(command)
    # Unlike Path.is_file, this takes a word that is too long for a name.
    return [Path(word) for word in (*words, "/dev/stdin") if os.path.isfile(word)]  # noqa: PTH113


def _kind_by_suffix(path: Path, kinds: Mapping[str, FileKind]) -> FileKind:
    if path.suffix.lower() not in kinds:
        raise CounterdError(f"cannot tell what to write to {path}: end it in {', '.join(kinds)}")
    return kinds[path.suffix.lower()]


def _check_place(path: Path) -> None:
    if path.is_dir():
        raise CounterdError(f"{path} is a folder; name a file")
    if path.exists() and not path.is_file():
        raise CounterdError(f"{path} is not a plain file; choose another name")
    folder = Path(os.path.realpath(path)).parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise CounterdError(f"cannot write {path}: there is no folder {folder}; make it first")
    for place in (folder, path):
        if place.exists() and not os.access(place, os.W_OK):
            raise CounterdError(f"cannot write {path}: {place} is read-only; choose another place")


def _check_not_among(path: Path, inputs: Iterable[AnyPath]) -> None:
    own = path.stat()
    for source in inputs:
        if (status := _status(source)) and os.path.samestat(own, status):
            raise CounterdError(
                f"{path} is an input too (named twice, or inside a named folder) and would be lost;"
                " choose another name"
            )


def _check_kind(path: Path, kind: FileKind) -> None:
    with path.open("rb") as file:
        head, suffix = file.read(HEAD_BYTES), path.suffix.lower()
    if not head or kind.recognises(head, suffix):
        return
    if JOB_FILE.recognises(head, suffix):
        raise CounterdError(f"{path} holds jobs, which would be lost; choose another name")
    raise CounterdError(f"{path} exists and is not {kind.name}; choose another name, or remove it")


def _with_contents(sources: Iterable[Path]) -> Iterator[AnyPath]:
    for source in sources:
        yield source
        if (status := _status(source)) and stat.S_ISDIR(status.st_mode):
            yield from paths_below(str(source))  # as text: an archive has too many for Path


def _is_private(source: AnyPath) -> bool:
    status = _status(source)
    return status is not None and not status.st_mode & stat.S_IROTH


def _is_shielded(source: Path, output: Path) -> bool:
    """Whether a folder keeps others from the source, but not from the output."""
    own, shared = (set(Path(os.path.realpath(path)).parents) for path in (source, output))
    return any(
        status and not status.st_mode & stat.S_IXOTH for status in map(_status, own - shared)
    )


def _status(path: AnyPath) -> os.stat_result | None:
    """An input that cannot be reached is reported by whoever reads it."""
    try:
        return os.stat(path)  # noqa: PTH116
    except OSError:
        return None


def is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device() or _own_descriptor(path) is not None


def _own_descriptor(path: Path) -> int | None:
    """For `/dev/stdout` and its like, wherever the shell has redirected them."""
    found = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path))
    return int(found[1]) if found else _STANDARD_STREAMS.get(str(path))


def _group_of_new_files(folder: Path) -> int:
    status = folder.stat()
    return status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()


def _umask() -> int:
    mask = os.umask(0o077)  # it can only be read by setting it
    os.umask(mask)
    return mask
