"""Loops that an interpreter runs one element at a time."""

import re
from collections import defaultdict

from counterd.classifiers.core.runtimes import interpreter_of
from counterd.classifiers.findings.found import Found, found_in, gain
from counterd.classifiers.findings.profile import Calls, Profile, Spot, most_of

UNLESS = ("copying", "polling", "small-io", "many-files", "round-trips", "process-starts")

_LOOP = re.compile(r"^_PyEval_EvalFrameDefault")
_SEARCH = re.compile(r"^list_(contains|index|count|remove)")
_IMPORT = re.compile(r"importlib|numba/")
_PYTHON, _ARRAYS = re.compile(r"\.py:"), re.compile(r"/(numpy|scipy|pandas)/")
_PACKAGE = re.compile(r".*/(site|dist)-packages/[^/]+/")
_NEARLY_ALL, _LEAST_NUMERIC = 0.9, 0.05
_BY_ROWS = re.compile(
    r"pandas/core/(apply\.py|algorithms\.py:map_array|indexing\.py|frame\.py:.*iter(rows|tuples))"
)
# Of a function's samples. Tiny NumPy calls leave the interpreter a third, and its loop 5%.
_LEAST_INTERPRETED, _LEAST_IN_LOOP, _FEWEST_IN_LOOP = 0.27, 0.03, 2
_LEAST_SHARE, _LEAST_ELSEWHERE, _MOST_BULK = 0.3, 0.6, 0.35
# What R's and Perl's few public names show of sorting, matching, text and collecting garbage.
_BUILTIN = re.compile(
    r"sort|orderVector|match5|printf|Rf_(format|coerceVector|mkChar)|unif_rand|tre_|Perl_reg"
    r"|Rf_allocVector3 \[|R_gc_internal"
)
_BUILTIN_DEPTH, _SPOTS_OF_A_LOOP = 3, 8


def find(job: Profile) -> Found | None:
    searching = job.own_spots(lambda s: s.calls.is_python and s.calls.any_function(_SEARCH))
    if found := found_in(job, searching, "search", least=_LEAST_SHARE):
        return found
    by_function = defaultdict[object, list[Spot]](list)
    for spot in job.own_spots(lambda s: s.calls.is_python and s.state == "user"):
        if spot.calls.where and not (spot.calls.any_function(_IMPORT) or _calls_back(spot.calls)):
            by_function[spot.calls.where.file, spot.calls.where.function].append(spot)
    looping = [spot for spots in by_function.values() for spot in _looping(spots)]
    by_rows = most_of(filter(_goes_by_rows, looping), looping)
    found = found_in(job, looping, "rows" if by_rows else "python", least=_LEAST_SHARE)
    return found or _other_language(job)


def _goes_by_rows(spot: Spot) -> bool:
    return spot.calls.any_function(_BY_ROWS) or bool(_BY_ROWS.search(spot.calls.caller))


def _looping(spots: list[Spot]) -> list[Spot]:
    """Less the lines that are one long call into a library."""
    by_line = defaultdict[object, list[Spot]](list)
    for spot in spots:
        by_line[spot.calls.where].append(spot)
    kept = [
        spot
        for each in by_line.values()
        if _count(each, in_loop=False) >= _LEAST_INTERPRETED * sum(s.samples for s in each)
        for spot in each
    ]
    least = max(_FEWEST_IN_LOOP, _LEAST_IN_LOOP * sum(spot.samples for spot in kept))
    return kept if _count(kept, in_loop=True) >= least and _is_the_users_loop(kept) else []


def _is_the_users_loop(spots: list[Spot]) -> bool:
    """And not one inside a library that is written in Python. Those of arrays have no long ones."""
    inside = (spot for spot in spots if _library_called(spot.calls))
    return sum(spot.samples for spot in inside) < _NEARLY_ALL * sum(s.samples for s in spots)


def _library_called(calls: Calls) -> str:
    """The Python function that the user's line calls, unless it is one for arrays."""
    called = next(filter(_PYTHON.search, calls.functions), "")
    return "" if _ARRAYS.search(called) else called


def _calls_back(calls: Calls) -> bool:
    """Into the package that called the user's function, as a simulation's processes do."""
    driver = _PACKAGE.match(calls.caller)
    return bool(driver and _library_called(calls).startswith(driver[0]))


def _count(spots: list[Spot], *, in_loop: bool) -> int:
    return sum(
        spot.samples
        for spot in spots
        if (spot.calls.ends_in(_LOOP) if in_loop else interpreter_of(spot.calls.library or ""))
    )


def _other_language(job: Profile) -> Found | None:
    by_language = defaultdict[str | None, list[Spot]](list)
    for spot in job.spots:
        by_language[interpreter_of(spot.calls.library or "")].append(spot)
    for language in ("R", "Octave", "Perl"):
        running = [spot for spot in by_language[language] if spot.state == "user"]
        if job.share(filter(_is_bulk_work, running)) > _MOST_BULK * job.share(running):
            continue
        if language == "R" and _is_one_tight_loop(running):
            continue
        numeric = job.share(spot for spot in running if spot.instruction.scalars)
        if language == "Perl" and numeric < _LEAST_NUMERIC:
            continue  # it works on text, as fast as its patterns allow
        if found := found_in(job, running, language, least=_LEAST_ELSEWHERE):
            return found._replace(gain_at_most=gain(job, job.share(by_language[language])))
    return None


def _is_bulk_work(spot: Spot) -> bool:
    """These interpreters share their library with their operations on whole vectors and texts."""
    each = spot.instruction
    return bool(each.stride or each.scalars + each.vectors > 1 or in_a_builtin(spot.calls))


def in_a_builtin(calls: Calls) -> bool:
    return bool(_BUILTIN.search(" ".join(calls.functions[-_BUILTIN_DEPTH:])))


def in_rs_evaluator(calls: Calls) -> bool:
    return "Rf_eval" in calls.functions[-2:]  # below it runs the unnamed loop over bytecode


def _is_one_tight_loop(spots: list[Spot]) -> bool:
    """An interpreter's time is spread over many instructions, unlike that of one operation."""
    hottest = sorted(spots, key=lambda spot: spot.seconds)[-_SPOTS_OF_A_LOOP:]
    return most_of((spot for spot in hottest if not in_rs_evaluator(spot.calls)), spots)
