"""Choosing and claiming the file that a run is recorded in."""

import errno
import os
import tempfile
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.store.files import JobFile, touch_free_name

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def claim(output: Path | None, *, overwrite: bool, stem: str = "job") -> JobFile | None:
    """A file named `output`, or a free name in that folder. None: the disk is full."""
    try:
        if output is None:
            folder = Path() if os.access(".", os.W_OK) else Path(tempfile.gettempdir())
            return JobFile(touch_free_name(folder, stem))
        if output.is_dir():
            return JobFile(touch_free_name(output, stem))
        return JobFile.create(output, overwrite=overwrite)
    except FileExistsError as error:
        raise CounterdError(f"{output} exists; choose another name, or add --force") from error
    except OSError as error:
        if error.errno in _NO_ROOM:
            return None
        raise CounterdError(
            f"cannot create {output or 'a job file here'}: {error.strerror}; name another with -o"
        ) from error
