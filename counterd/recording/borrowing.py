"""Asking the node's daemon to leave us the hardware counters of the job that we are in."""

from contextlib import suppress

from counterd.base.daemon.client import ask
from counterd.base.daemon.config import load_for_user, socket_of
from counterd.base.errors import CounterdError

_PATIENCE_S = 1.0


def borrow_counters(pid: int) -> None:
    """For as long as we run. With no daemon, or none that watches `pid`, there is nothing to do."""
    with suppress(CounterdError, OSError):
        ask(
            socket_of(load_for_user(None, None, warn=lambda _: None)),
            {"do": "lend", "pid": pid},
            _PATIENCE_S,
        )
