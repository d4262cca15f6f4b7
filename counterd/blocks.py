"""Recording a block of the caller's own code."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from counterd import jobs
from counterd.base.errors import CounterdError
from counterd.base.paths import AnyPath
from counterd.collectors.yama import readable_by
from counterd.recording.apart import Apart
from counterd.recording.options import OptionError
from counterd.report.verdict import Verdict


class Recorded:
    """What `with counterd.recording()` gives."""

    def __init__(self) -> None:
        self._verdict: Verdict | None = None

    @property
    def verdict(self) -> Verdict:
        if self._verdict is None:
            raise CounterdError("there is a verdict only once the block has ended and is recorded")
        return self._verdict

    def _repr_html_(self) -> str | None:
        return None if self._verdict is None else self._verdict._repr_html_()


@contextmanager
def recording(
    output: AnyPath | None = None,
    *,
    name: str | None = None,
    force: bool = False,
    interval: float | None = None,
    sample_rate: float | None = None,
    events: str | None = None,
    gpu: str = "auto",
) -> Iterator[Recorded]:
    """Record this process, its threads and its children while a block runs."""
    if gpu not in ("auto", "off"):
        raise OptionError('in a block, gpu is "auto" or "off"; to trace one, use counterd.record')
    own_pid, recorded = os.getpid(), Recorded()
    with ExitStack() as held:
        ready, tell_ready = os.pipe()
        held.callback(os.close, ready)
        follow = partial(
            jobs.follow,
            own_pid,
            None if output is None else os.fspath(output),
            started=partial(os.write, tell_ready, b"!"),
            name=name,
            force=force,
            interval=interval,
            sample_rate=sample_rate,
            events=events,
            gpu="off" if gpu == "off" else "auto",
        )
        try:
            # In a session of its own, so that Ctrl-C reaches only the block.
            recorder = Apart[Verdict](follow, keeps=[tell_ready], own_session=True)
        finally:
            os.close(tell_ready)
        held.callback(recorder.close)
        held.enter_context(readable_by(recorder.process.pid))

        def finish() -> None:
            if os.getpid() == own_pid:  # and not a child that the block forked
                recorder.process.terminate()
                recorded._verdict = recorder.result()

        if not os.read(ready, 1):
            recorder.result()  # raises what kept it from starting
        try:
            yield recorded
        except BaseException:
            try:
                finish()
            except CounterdError as error:  # the block's own error matters more
                warnings.warn(str(error), RuntimeWarning, stacklevel=3)
            raise
        finish()
