"""That a job was killed for want of memory, and what to ask for, in sentences."""

import math
import signal

from counterd.base.words import size
from counterd.verdict.statements import OutOfMemory

_FILLED_SHARE = 0.8  # of the limit; below it, something else took the rest
_NEXT_TRY = 2  # times the limit
_MIB, _GIB = 2**20, 2**30


def killed_sentence(killed: OutOfMemory, exit_code: int | None) -> str:
    who = "Killed"
    if killed.part:
        who = f"Killed ({killed.part.name})"
    elif exit_code is not None and exit_code >= 0 and exit_code != 128 + signal.SIGKILL:
        who = "One of its processes was killed"
    where = ""
    if killed.limit and killed.is_the_nodes:
        where = f" when the node's {size(killed.limit)} ran out"
    elif killed.limit:
        where = f" at the limit of {_as_requested(killed.limit)}"
    if killed.peak and not _filled_limit(killed):
        where += f", of which it was seen to hold {size(killed.peak)}" if killed.limit else ""
    return f"{who} for want of memory{where}: {_request(killed)}."


def more_memory_advice(killed: OutOfMemory) -> str:
    return f"{_request(killed)}; how much it needs is known only once a run completes"


def _as_requested(limit: int) -> str:
    """Exactly, where it is a whole number of mebibytes."""
    if limit % _GIB == 0:
        return f"{limit // _GIB} GiB"
    return size(limit) if limit % _MIB else f"{limit // _MIB} MiB"


def _filled_limit(killed: OutOfMemory) -> bool:
    return bool(killed.peak and killed.limit and killed.peak >= _FILLED_SHARE * killed.limit)


def _request(killed: OutOfMemory) -> str:
    if killed.is_the_nodes and _filled_limit(killed):
        return "ask for a larger node, or spread the job over more"
    known = killed.peak if killed.is_the_nodes else killed.limit
    what = "memory of its own" if killed.is_the_nodes else "more"
    if not known:
        return f"ask for {what}"
    wanted = _NEXT_TRY * known
    amount = f"{math.ceil(wanted / _GIB)}G" if wanted >= _GIB else f"{math.ceil(wanted / _MIB)}M"
    return f"ask for {what}, such as `--mem={amount}`"
