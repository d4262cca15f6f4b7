"""The one progress bar. It draws on stderr, and only when that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from counterd.base.escapes import terminal_safe


class Progress(Protocol):
    """Told how far the work is. Code outside `cli` takes it as a `Callable[[int, int], None]`."""

    def __call__(self, done: float, total: float | None = None, note: str = "", /) -> None: ...


@contextmanager
def progress(description: str, *, quiet: bool = False) -> Iterator[Progress]:
    """Yield `update(done, total, note)`. The bar vanishes when the block ends."""
    if quiet or not sys.stderr.isatty():
        yield lambda done, total=None, note="": None
        return

    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,  # Redrawing takes CPU time from what is being measured.
    ) as bar:
        task = bar.add_task(description, total=None, note="")
        yield lambda done, total=None, note="": bar.update(
            task, completed=done, total=total, note=terminal_safe(note)
        )
