"""A stored job as the findings see it."""

import re
from collections import defaultdict
from functools import cache
from itertools import accumulate

from counterd.classifiers.core.runtimes import interpreter_of, is_thread_library
from counterd.classifiers.core.tally import Hit
from counterd.classifiers.findings.profile import Calls, Instruction, Profile, Spot, Where, is_most
from counterd.store.facts import MACHINE, SWITCHES
from counterd.store.queries.stacks import has_stacks, looks_beside
from counterd.store.queries.usage import moved_bytes
from counterd.store.samples import SiteRow
from counterd.store.stacks import WORKERS, Workers
from counterd.verdict.call_tree import CallTree, Frame
from counterd.verdict.judgement import Judgement
from counterd.verdict.machine import caches_of
from counterd.verdict.measurements import Measurements
from counterd.verdict.places import Places
from counterd.verdict.statements import Oversubscribed

_MOST_SPOTS = 5000
_SCRIPTS = re.compile(r"libR\.so|liboctinterp\.so.*|(lib)?perl[\d.]*(\.so.*)?|(ba|da|z)sh")
_OF_A_PYTHON_POOL = re.compile(r"\b_bootstrap(_inner)?$")


def profile_of(measured: Measurements, judgement: Judgement) -> Profile:
    job, time = measured.job, measured.whole.time
    machine, caches, switches = job.fact(MACHINE), caches_of(job), job.fact(SWITCHES)
    workers = job.fact(WORKERS) or Workers({}, (), 0.0)
    by_process = defaultdict(list)
    for thread in workers.threads:
        by_process[thread.pid].append(thread.cpu_s)
    crowded = (each for each in judgement.own_delays if isinstance(each, Oversubscribed))
    own_s = accumulate(each.time.own for each in measured.windows)
    by_own_time = zip(own_s, measured.windows, strict=True)
    profile = Profile(
        judgement.label,
        time,
        spinning=measured.whole.samples.share("sync"),
        cpus=job.info.cpus,
        ready_threads=next((each[0] for each in crowded), None),
        thread_seconds=list(by_process.values()),
        switches=switches.voluntary if switches else 0,
        wakes=sum(
            is_most(each.time.asleep, each.time.own) and each.time.user + each.time.system > 0
            for each in measured.windows
        ),
        io_calls=workers.io_calls or 0,
        moved_bytes=moved_bytes(job) if workers.io_calls else 0,
        starts=workers.starts or 0,
        memory=[(at_s, each.resident) for at_s, each in by_own_time if each.resident],
        peak_memory=judgement.peak_memory,
        ran_out_of_memory=judgement.ended == "out-of-memory",
        private_cache=caches.private if caches else 0,
        vector_bits=machine.vector_bits if machine else None,
        gpu_idle=judgement.gpu.idle if judgement.gpu else None,
        stretches=[each.time for each in measured.windows],
    )
    if not (judgement.phases and has_stacks(job)):
        return profile
    places = measured.places(judgement.phases)
    looks = looks_beside(job).items()
    return profile._replace(
        spots=_spots(measured, places),
        locked_out=[(_calls(places.tree, s, places.tree.chains[s].own), n) for s, n in looks],
    )


def _spots(measured: Measurements, places: Places) -> list[Spot]:
    sites = {row.site: row for row in measured.job.rows("sites", SiteRow)}
    hits: dict[int, Hit] = {}
    for site, hit in (each for window in measured.windows for each in window.hits.items()):
        hits[site] = max(hits.get(site, hit), hit, key=lambda each: each.reach or 0)

    @cache
    def calls(stack: int, frame: Frame) -> Calls:
        return _calls(places.tree, stack, frame if frame.is_own else None)

    spots = []
    largest = sorted(places.portions.items(), key=lambda item: -item[1].seconds)[:_MOST_SPOTS]
    for (stack, frame, state, site, wait), portion in largest:
        spot = Spot(calls(stack, frame), portion.seconds, portion.cpu_s, portion.samples, state)
        if site in hits:
            instruction = _instruction(sites[site], hits[site])
            spot = spot._replace(instruction=instruction, waits_for=hits[site].code.waits_for)
        if row := places.waits.get(wait):
            spot = spot._replace(wait_kind=row.kind, wait_call=row.call, wait_target=row.target)
        spots.append(spot)
    return spots


def _instruction(site: SiteRow, hit: Hit) -> Instruction:
    return Instruction(
        site.kind,
        site.pattern,
        site.stride,
        hit.reach or 0.0,
        site.sharing,
        bool(site.spins),
        (site.locals or 0) / (site.near_total or 1),
        (site.spills or 0) / (site.near_total or 1),
        bool(site.is_plain),
        site.scalars or 0,
        site.vectors or 0,
        site.vector_bits or 0,
        site.lookups or 0,
    )


def _calls(tree: CallTree, stack: int, owner: Frame | None) -> Calls:
    """`owner` is the line that its time goes to, which need not be on the stack."""
    chain, frames = tree.chains[stack], tree.frames(stack)[1:]
    first_below = max((at + 1 for at, frame in enumerate(frames) if frame.is_own), default=0)
    above, below = frames[:first_below], frames[first_below:]
    runtime_at = [at for at, f in enumerate(above) if f.library and is_thread_library(f.library)]
    in_openmp = bool(runtime_at)
    starter = next((f for f in above[runtime_at[-1] :] if f.is_own), None) if in_openmp else None
    # The first thread's stack begins in the program, and any other's in the C library.
    in_thread = bool(above) and (above[0].library or "").startswith(
        ("libc.", "libc-", "libpthread")
    )
    in_pool = any(not each.library and _OF_A_PYTHON_POOL.search(each.function) for each in above)
    is_python = owner is not None and owner.library is None
    return Calls(
        owner and Where(owner.file, owner.line, owner.function),
        tuple(map(_name, below)),
        tuple(dict.fromkeys(frame.library for frame in below if frame.library)),
        chain.library,
        is_own_native=bool(
            chain.own and chain.own.library and chain.own.library == frames[-1].library
        ),
        is_python=is_python or bool(interpreter_of(chain.library or "") == "Python"),
        is_parallel=in_openmp or in_thread or in_pool,
        in_openmp=in_openmp,
        is_cut=chain.is_cut,
        is_script=any(_SCRIPTS.fullmatch(frame.library or "") for frame in below),
        caller=next((_name(f) for f in reversed(above) if f.file and not f.is_own), ""),
        directive=starter and Where(starter.file, starter.line, starter.function),
    )


def _name(frame: Frame) -> str:
    if frame.file and not frame.library:
        return f"{frame.file}:{frame.function}"
    return frame.function.removeprefix("__GI_")  # glibc's alias, seen with its debug information
