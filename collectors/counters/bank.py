"""A plan's groups, open on all of a job's threads or CPUs."""

import errno
import os
import resource
from collections.abc import Sequence

from counterd.collectors.counters.groups import Delta, OpenGroup, SummedGroup
from counterd.collectors.counters.plan import Group
from counterd.collectors.perf_event import Target

_SPARE_DESCRIPTORS = 64
_GONE = (errno.ESRCH, errno.ENODEV)  # a thread that ended, a CPU that is offline


class Bank:
    """Groups go by their place in the plan. `failed` holds those that could not be opened."""

    def __init__(self, groups: Sequence[Group], on: set[int]) -> None:
        self.failed: dict[int, OSError] = {}
        self._groups, self._on = groups, on
        self._sums = {number: SummedGroup() for number in range(len(groups))}

    def watch(self, targets: Sequence[Target], *, on_exec: bool = False) -> None:
        """Count these from now on: open those that are new or were lost, and close the rest."""
        spare = None
        for number, summed in list(self._sums.items()):
            group = self._groups[number]
            wanted = _places(group, targets)
            for key in summed.parts.keys() - wanted.keys():
                summed.drop(key)
            new = [key for key in wanted if key not in summed.parts]
            if not new:
                continue
            spare = _free_descriptors() if spare is None else spare
            spare -= len(new) * len(group.counters)
            try:
                if spare < 0:
                    raise OSError(errno.EMFILE, "too many open files; raise `ulimit -n`")
                for key in new:
                    self._open(number, key, wanted[key], on_exec)
            except OSError as error:
                # Only some of the threads or CPUs would give a total that looks whole.
                self._sums.pop(number).close()
                self.failed[number] = error

    def _open(self, number: int, key: tuple[int, int], target: Target, on_exec: bool) -> None:
        group, on = self._groups[number], number in self._on
        counters, inherit = group.counters, target.pid >= 0
        if group.boxes:
            counters = tuple(c._replace(attr=c.attr._replace(type=key[0])) for c in counters)
        waits = on_exec and inherit
        try:
            part = OpenGroup(counters, target, inherit=inherit, on_exec=on and waits)
        except OSError as error:
            if error.errno not in _GONE:
                raise
            return
        self._sums[number].parts[key] = part
        if on and not waits:
            part.switch(True)

    def switch_to(self, wanted: set[int]) -> None:
        """Off first, so that the counters are free for what comes on."""
        for numbers, on in ((self._on - wanted, False), (wanted - self._on, True)):
            for number in sorted(numbers & self._sums.keys()):
                self._sums[number].switch(on)
        self._on = wanted

    def read(self) -> dict[int, Delta]:
        """What each group that is open somewhere counted since the last read."""
        return {number: delta for number, summed in self._sums.items() if (delta := summed.read())}

    def close(self) -> None:
        for summed in self._sums.values():
            summed.close()


def _places(group: Group, targets: Sequence[Target]) -> dict[tuple[int, int], Target]:
    if group.boxes:
        return {box: Target(cpu=box[1]) for box in group.boxes}
    return {
        (target.pid, target.cpu): target
        for target in targets
        if target.cpu < 0 or not group.cpus or target.cpu in group.cpus
    }


def _free_descriptors() -> int:
    """The other sources and the job file need some too."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    used = len(os.listdir("/proc/self/fd"))  # noqa: PTH208 (a daemon has tens of thousands)
    return limit - used - min(_SPARE_DESCRIPTORS, limit // 4)
