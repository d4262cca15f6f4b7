"""A job's timer samples, summed by site."""

from collections.abc import Iterator
from typing import NamedTuple

from counterd.classifiers.core.families import LoopMix
from counterd.classifiers.core.fingerprint import Spot
from counterd.store.reader import Job


class SiteStep(NamedTuple):
    step: int
    site: int
    samples: int
    reach_kb: float | None
    reach_is_bound: bool


def sites_by_step(job: Job, ticks_per_step: int) -> Iterator[SiteStep]:
    query = """
        SELECT tick / ?2, site, sum(samples), avg(abs(reach_kb)), avg(reach_kb < 0) > 0.5
        FROM samples WHERE job = ?1 GROUP BY 1, 2"""
    return map(SiteStep._make, job.query(query, ticks_per_step))


class SiteSpan(NamedTuple):
    first_tick: int
    site: int
    samples: int


def sites_by_span(job: Job, width_us: int) -> Iterator[SiteSpan]:
    query = """
        SELECT min(tick), site, sum(samples) FROM samples JOIN ticks USING (job, tick)
        WHERE job = ?1 GROUP BY end_us / ?2, site"""
    return map(SiteSpan._make, job.query(query, width_us))


def footprints_kb_by_step(job: Job, ticks_per_step: int) -> dict[int, float]:
    query = "SELECT tick / ?2, avg(footprint_kb) FROM footprints WHERE job = ?1 GROUP BY 1"
    return dict(job.query(query, ticks_per_step))


class NamedSpot(NamedTuple):
    function: str | None
    caller: str | None
    spot: Spot
    loop: LoopMix | None  # None in records of format 1


def decoded_spots(job: Job) -> Iterator[NamedSpot]:
    """Each sample stands for its share of its tick's CPU time. Atomic operations are left out."""
    query = f"""
        WITH weights AS (
            SELECT tick, max(coalesce(user_us, 1), 1) * 1.0 / sum(samples) AS weight
            FROM samples LEFT JOIN usage USING (job, tick) WHERE job = ?1 GROUP BY tick
        ), times AS (
            SELECT job, site, sum(samples * weight) AS time,
                   sum(samples * weight * weight) AS squares
            FROM samples JOIN weights USING (tick) WHERE job = ?1 GROUP BY site
        )
        SELECT name, caller, time, squares, library, place, kind, pattern, near_total, near_move,
               near_integer, near_float, near_divide, near_branch, near_load, near_store,
               {", ".join(LoopMix._fields)}
        FROM times JOIN sites USING (job, site) JOIN functions USING (job, function)
        WHERE near_total > 0 AND kind != 'sync'"""
    for name, caller, *rest in job.query(query):
        spot, loop = rest[: len(Spot._fields)], LoopMix._make(rest[len(Spot._fields) :])
        is_whole = loop.loop_total and None not in loop[:-1]
        yield NamedSpot(name, caller, Spot._make(spot), loop if is_whole else None)


def is_decoded(job: Job) -> bool:
    return any(job.query("SELECT 1 FROM sites WHERE job = ?1 AND kind IS NOT NULL LIMIT 1"))


def sites_reaching_beyond(job: Job, kilobytes: int) -> set[int]:
    query = "SELECT site FROM samples WHERE job = ?1 GROUP BY site HAVING max(abs(reach_kb)) > ?2"
    return {site for (site,) in job.query(query, kilobytes)}


def code_pieces(job: Job, piece_bits: int) -> dict[int, int]:
    """By site, a number that all sites share in 2 ** `piece_bits` bytes of one function."""
    query = "SELECT site, (function << 32) + (place >> ?2 & 0xffffffff) FROM sites WHERE job = ?1"
    return dict(job.query(query, piece_bits))


def sample_count(job: Job) -> int:
    return int(next(job.query("SELECT total(samples) FROM samples WHERE job = ?1"))[0])
