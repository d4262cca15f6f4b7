"""Choosing and claiming the file that a run is recorded in."""

import errno
import os
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.collectors.scripts import script_text
from counterd.recording.ranks import Rank
from counterd.recording.recorder import OptionNames, Recorder
from counterd.store.files import temporary_folder, touch_free_name
from counterd.store.run_file import RunFile
from counterd.store.writer import Store

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_MOST_SCRIPTS = 8


def open_output(
    output: str | None,
    rank: Rank | None,
    recorder: Recorder,
    *,
    force: bool,
    command: Sequence[str],
) -> Store:
    """On a full disk the store is in memory, so that the job still runs and gets its verdict."""
    path = Path(output) if output else None
    if rank:  # each rank has a file of its own, in a folder of whatever name was given
        path = path or Path(f"job-{rank.launch}")
    if path and (rank or (output or "").endswith("/")):
        _make_folder(path, recorder.options)
    if path and force and path.is_file():
        from counterd.base.file_kinds import JOB_FILE
        from counterd.base.outputs import check_output, files_named_in

        check_output(path, JOB_FILE, files_named_in(command))
    stem = rank.file_stem if rank else "job"
    # The job may make the files that its command or its scripts name.
    mentions = () if rank else chain(command, map(script_text, command[:_MOST_SCRIPTS]))
    if store := _claim(path, stem, mentions, recorder.options, overwrite=force):
        return store
    recorder.warn("the disk is full, so there will be no job file. The job is not affected.")
    return Store(Path())


def _make_folder(path: Path, names: type[OptionNames]) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise CounterdError(
            f"{path} is a file, where a folder is needed; give {names.output} a folder"
        ) from error
    except OSError as error:
        problem = (
            f"cannot make the folder {path}: {error.strerror}; name another with {names.output}"
        )
        raise CounterdError(problem) from error


def _claim(
    output: Path | None,
    stem: str,
    mentions: Iterable[str],
    names: type[OptionNames],
    *,
    overwrite: bool,
) -> RunFile | None:
    """A file named `output`, or a free name in that folder. None: the disk is full."""
    try:
        if output is None or output.is_dir():
            folder = output or (Path() if os.access(".", os.W_OK) else temporary_folder())
            return RunFile(touch_free_name(folder, stem, unless_in=[*mentions]))
        return RunFile.create(output, overwrite=overwrite)
    except FileExistsError as error:
        raise CounterdError(
            f"{output} exists; choose another name, or add {names.force}"
        ) from error
    except OSError as error:
        if error.errno in _NO_ROOM:
            return None
        problem = f"cannot create {output or 'a job file here'}: {error.strerror}"
        raise CounterdError(f"{problem}; name another with {names.output}") from error
