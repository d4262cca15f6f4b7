"""What requests and metrics may ask of the daemon."""

from collections import Counter
from typing import Protocol

from counterd.base.daemon.config import Config
from counterd.service.archive import State
from counterd.service.batches import Batches
from counterd.service.job import Instruments
from counterd.service.live import LiveStore
from counterd.service.node_record import NodeRecord
from counterd.service.process import OwnCost
from counterd.service.timers import Timers
from counterd.service.tracker import Tracker
from counterd.store.identity import JobIdentity


class DaemonParts(Protocol):
    config: Config
    state: State
    store: LiveStore
    timers: Timers
    instruments: Instruments
    tracker: Tracker
    batches: Batches
    node: NodeRecord
    cost: OwnCost
    closing: dict[str, JobIdentity]  # finished jobs that have no file yet, by uuid
    labels: Counter[str]  # of the jobs that have finished

    def pause(self, until: float, *, whole_node: bool) -> None: ...

    def problems(self, *, for_admin: bool) -> list[str]: ...
