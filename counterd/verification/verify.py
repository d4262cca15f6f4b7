"""Verifying this machine, and keeping the result for later recordings."""

import json
import os
import time
from pathlib import Path

from counterd.base.atomic import replacing
from counterd.base.errors import CounterdError
from counterd.base.paths import data_folder
from counterd.base.plain import plain
from counterd.collectors import gpu
from counterd.collectors.counters.kernels.catalogue import ARCHITECTURES
from counterd.collectors.counters.names import SOFTWARE
from counterd.collectors.counters.plan import Plan
from counterd.recording.environment import signal_standing, this_machine, verification_stamp
from counterd.store import verifications
from counterd.store.verifications import Standing, Trial, Verification
from counterd.verification.comparing import Comparer, table_code
from counterd.verification.counting import count_kernels

_READABLE_BY_ALL = 0o644


def verify(root: Path = Path("/")) -> Verification:
    """Count the known kernels, and compare. `root` holds /sys and /proc."""
    plan, machine = Plan(root=root), this_machine()
    units = {counter.name: counter.unit for group in plan.groups for counter in group.counters}
    result = Verification(
        version=verifications.VERSION,
        measured_at=time.time(),
        stamp=verification_stamp(),
        table=plan.table,
        standing=Standing(),
        processor=machine.processor,
        virtual=machine.virtual,
        remarks=_remarks(plan),
        codes={name: code for name in units if (code := table_code(plan.table, name))},
        units=units,
        trials=(),
        outcomes=(),
    )
    comparer, trials = Comparer(result), list[Trial]()
    if units and machine.architecture in ARCHITECTURES:
        trials += count_kernels(plan, comparer, root)
    if gpu.present():
        from counterd.verification.gpu import count_copies

        trials += count_copies()
    outcomes = comparer.outcomes(trials)
    found = Standing(
        *([each.signal for each in outcomes if each.state == state] for state in Standing._fields)
    )
    standing = (signal_standing()[0] or Standing()).then(found)
    return result._replace(trials=trials, outcomes=outcomes, standing=standing)


def _remarks(plan: Plan) -> list[str]:
    remarks = []
    if plan.status.state != "working":
        remarks.append(f"no hardware event was checked: {plan.status.reason}")
    elif not any(group.boxes for group in plan.groups):
        why = "no such PMU opened"
        if any(state == "denied" for name, state in plan.missing.items() if name not in SOFTWARE):
            why = "they need root, CAP_PERFMON or kernel.perf_event_paranoid=0"
        remarks.append(f"the sockets' events, such as bytes from memory, were not checked: {why}")
    if (architecture := this_machine().architecture) not in ARCHITECTURES:
        remarks.append(f"there are no kernels for {architecture}")
    return remarks


def save(result: Verification, *, for_site: bool = False) -> Path:
    """For the whole node if we may write there and XDG_DATA_HOME is not set, else for this user."""
    if not os.environ.get("XDG_DATA_HOME") and os.access(verifications.SITE_FOLDER, os.W_OK):
        for_site = True
    try:
        folder = verifications.SITE_FOLDER if for_site else data_folder()
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / verifications.file_name(result.stamp.model)
        with replacing(path, _READABLE_BY_ALL) as file:
            file.write(json.dumps(plain(result), indent=1).encode())
    except OSError as error:
        raise CounterdError(
            f"the verification cannot be saved ({error}); set XDG_DATA_HOME to a writable folder"
        ) from error
    return path
