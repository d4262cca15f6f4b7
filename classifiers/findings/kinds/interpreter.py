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
_PYTHON, _INSTALLED = re.compile(r"\.py:"), re.compile(r"/(site|dist)-packages/")
# Calls that are brief on little data, so that much time in their Python code means many of them.
_ARRAYS = re.compile(
    r"/(numpy|pandas|scipy/(_lib|special|linalg|interpolate|spatial|sparse|stats))/"
)
_LOOPS_ITSELF = re.compile(
    r"/numpy/lib/_?npyio|/pandas/(io|plotting|core/(strings|tools|methods/to_dict))"
    r"|/scipy/(optimize|integrate|sparse/linalg|stats/_(fit|resampling))"
)
_NEARLY_ALL, _LEAST_NUMERIC = 0.9, 0.05
_BY_ROWS = re.compile(
    r"pandas/core/(apply\.py|algorithms\.py:map_array|indexing\.py|frame\.py:.*iter(rows|tuples))"
)
_BY_GROUPS = re.compile(r"pandas/core/groupby/.*(apply|_transform_general|agg_series|filter)")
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
        calls = spot.calls
        if calls.where and not (calls.any_function(_IMPORT) or _is_a_packages_work(calls)):
            by_function[calls.where.file, calls.where.function].append(spot)
    looping = [spot for spots in by_function.values() for spot in _looping(spots)]
    return found_in(job, looping, _form(looping), least=_LEAST_SHARE) or _other_language(job)


def _form(looping: list[Spot]) -> str:
    for form, way in (("groups", _BY_GROUPS), ("rows", _BY_ROWS)):
        going = (s for s in looping if s.calls.any_function(way) or way.search(s.calls.caller))
        if most_of(going, looping):
            return form
    return "python"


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
    """And not one inside Python's standard library."""
    inside = (
        s for s in spots if s.calls.any_function(_PYTHON) and not s.calls.any_function(_ARRAYS)
    )
    return sum(spot.samples for spot in inside) < _NEARLY_ALL * sum(s.samples for s in spots)


def _is_a_packages_work(calls: Calls) -> bool:
    """Whether that is one long call or many cannot be told, and Numba compiles neither."""
    called = next(filter(_PYTHON.search, calls.functions), "")
    if _ARRAYS.search(called):
        return calls.any_function(_LOOPS_ITSELF)
    return bool(_INSTALLED.search(called))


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
