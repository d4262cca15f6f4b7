"""What a job's file says of the machine that it ran on."""

from contextlib import suppress

from counterd.base.decoding import decode
from counterd.classifiers.core import costs
from counterd.classifiers.core.costs import CostModel
from counterd.classifiers.core.evidence import Caches
from counterd.classifiers.core.resemblance import Reference, unpack
from counterd.store.calibrations import CALIBRATION, Calibration
from counterd.store.facts import MACHINE, PROCESSOR, USABLE_CACHE
from counterd.store.reader import Job
from counterd.store.verifications import VERIFIED


def processor_name(job: Job) -> str | None:
    machine, imported = job.fact(MACHINE), job.fact(PROCESSOR) or {}
    return machine.processor if machine and machine.processor else imported.get("name")


def caches_of(job: Job) -> Caches | None:
    """None unless the machine has a last level and one below it."""
    machine, probed = job.fact(MACHINE), job.fact(USABLE_CACHE)
    match machine.caches if machine else ():
        case [*_, private, last]:
            return Caches(private.size, probed or last.size, probed=bool(probed))
    return None


def cost_model_of(job: Job) -> CostModel:
    """On its own kind of processor the one that ships is better than a refit on fewer programs."""
    machine = job.fact(MACHINE)
    shipped = costs.shipped().applied_to(machine.model if machine else "")
    if not shipped.strangeness:
        return shipped
    calibration = job.fact(CALIBRATION)
    own = calibrated_cost_model(calibration) if calibration else None
    return own or shipped


def calibrated_cost_model(calibration: Calibration) -> CostModel | None:
    with suppress(ValueError):
        model = decode(CostModel, calibration.get("cost_model"))
        return model if model.is_usable else None
    return None


def calibrated_references(job: Job) -> list[Reference]:
    """The NPB profiles of the job's machine, if the job carries sound ones."""
    if calibration := job.fact(CALIBRATION):
        with suppress(ValueError):
            return unpack(calibration)
    return []


def failed_signals(job: Job) -> set[str]:
    """Those that counted wrong on the job's machine, and so must feed no label."""
    standing = job.fact(VERIFIED)
    return set(standing.failed if standing else ())
