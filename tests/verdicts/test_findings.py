"""Findings that need several free CPUs or a scheduler, on profiles made to order; and all words."""

import math
from string import Formatter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.classifiers.core.limits import Time
from counterd.classifiers.findings.detect import detectors, findings_of
from counterd.classifiers.findings.found import Found, gain
from counterd.classifiers.findings.profile import Calls, Instruction, Profile, Spot, Where
from counterd.classifiers.findings.sharing import fewer_threads
from counterd.report.wording.advice import advice_sentences
from counterd.report.wording.findings import finding_in_words, sentences
from counterd.verdict.statements import FewerThreads

GIB = 1 << 30


def spot(line, seconds, cpu_s=None, *below, state="user", parallel=False, python=False, **more):
    library = "libpython3.12.so" if python else None
    where = Where("a.py" if python else "a.c", line, f"f{line}")
    calls = Calls(where, below, (), library, not (below or python), python, parallel)
    return Spot(calls, seconds, cpu_s or seconds, round(50 * seconds), state, **more)


def job(*spots, threads=None, **more):
    running = [each for each in spots if each.state != "waiting"]
    wall_s, cpu_s = (sum(each[n] for each in running) for n in (1, 2))
    asleep = sum(each.seconds for each in spots) - wall_s
    time = Time(user=wall_s, asleep=asleep, user_cpu_s=cpu_s, storage_bytes=1e6)
    return Profile("compute", time, spots, cpus=4, thread_seconds=[threads or [cpu_s]], **more)


EVEN = job(spot(10, 10, 40, parallel=True), threads=[10] * 4)
SHARING = Instruction(sharing="false")
CASES = {
    "imbalance": job(spot(10, 10, 16, parallel=True), threads=[10, 3, 2, 1]),
    "serial": job(spot(10, 7), spot(50, 3, 12, parallel=True), threads=[10, 3, 3, 3]),
    "lock": job(spot(10, 10, 40, "pthread_mutex_lock", parallel=True), threads=[10] * 4),
    "false-sharing": job(spot(10, 10, 40, parallel=True, instruction=SHARING), threads=[10] * 4),
    "gil": job(spot(10, 10, parallel=True, python=True), threads=[2.5] * 4, switches=4000),
    "oversubscribed": EVEN._replace(ready_threads=32),
    "reference-blas": job(
        spot(10, 9)._replace(calls=Calls(Where("a.c", 10, "f"), ("dgemm_",), (), "libblas.so.3"))
    ),
    "fsync": job(spot(10, 9, state="waiting", wait_kind="file", wait_call="fsync"), switches=5000),
    "round-trips": job(spot(10, 9, state="waiting", wait_kind="socket"), switches=5000),
    "process-starts": job(spot(10, 9, state="waiting", wait_kind="child"), starts=6000),
    "growth": job(spot(10, 10), memory=[(at, at * GIB) for at in range(1, 11)]),
    "unused-cpus": job(spot(10, 10), cpus_reserved=4, cpus_wanted=1),
    "unused-memory": job(spot(10, 10), peak_memory=GIB, memory_reserved=32 * GIB),
    "unused-gpu": job(spot(10, 10), gpus_unused=1),
}


@pytest.mark.parametrize("kind", CASES)
def test_each_fault_gets_its_finding_alone(kind):
    (found,) = findings_of(CASES[kind])
    assert finding_in_words(found).id == kind


@pytest.mark.parametrize(
    "healthy",
    [
        EVEN._replace(cpus_reserved=4, cpus_wanted=4, peak_memory=GIB, memory_reserved=2 * GIB),
        EVEN._replace(ready_threads=5),
        job(spot(10, 10), memory=[(at, min(at, 3) * GIB) for at in range(1, 11)]),
        job(spot(10, 9, state="waiting", wait_kind="socket"), switches=9),
        job(spot(10, 9), starts=300),
        job(spot(1, 2, None, "importlib"), memory=[(at / 5, at * 20e6) for at in range(1, 11)]),
        job(spot(10, 2.5, 10), spot(50, 7.5, 30, parallel=True), threads=[10] * 4, spinning=0.01),
        job(spot(10, 10, None, "pthread_mutex_lock"), threads=[8, 2]),
    ],
    ids=[
        "even",
        "one too many",
        "fills its arrays",
        "a few requests",
        "children that work",
        "imports",
        "works beside its team",
        "a library's lock",
    ],
)
def test_a_healthy_profile_gets_none(healthy):
    assert findings_of(healthy) == []


def in_library(library, *below, seconds=9, **more):
    calls = Calls(None, below, (library,), library, is_script=library in ("libR.so", "bash"))
    return spot(10, seconds, **more)._replace(calls=calls)


CONTENDED = Instruction("sync", sharing="true")


def contending(*below):
    return job(spot(10, 10, 40, *below, parallel=True, instruction=CONTENDED), threads=[10] * 4)


NAPPING = job(spot(10, 9, state="waiting", wait_kind="sleep"), switches=50, wakes=9)
SIBLINGS = {
    "polling.naps": NAPPING,
    "lock.atomic": contending(),
    "lock.contended": contending("GOMP_critical_end"),
    "lock.random": contending("rand", "__random"),
    "reference-blas.gsl": job(in_library("libgslcblas.so.0", "cblas_dgemm")),
    "round-trips.": job(in_library("bash", state="waiting", wait_kind="socket"), switches=5000),
    "polling.busy": job(spot(10, 9, None, "__libc_read"), io_calls=1e6, moved_bytes=1e4),
    "small-io.seeking": job(spot(10, 9, None, "lseek64"), io_calls=1e6, moved_bytes=8e9),
    "stride.rows": job(spot(10, 9, instruction=Instruction(stride=0, reach=GIB))),
    "interpreter.R": job(in_library("libR.so", "Rf_eval", "[libR.so]")),
}


@pytest.mark.parametrize("name", SIBLINGS)
def test_a_fault_is_found_in_its_other_forms(name):
    assert [f"{each.id}.{each.form}" for each in findings_of(SIBLINGS[name])] == [name]


@pytest.mark.parametrize(
    ("below", "instruction"),
    [
        (["R_qsort"], Instruction(reach=GIB)),
        (["Rf_qgamma", "[libR.so]"], Instruction(scalars=5)),
        (["Rf_allocVector3", "[libR.so]"], Instruction(reach=GIB)),
    ],
    ids=["sorts", "computes", "collects garbage"],
)
def test_r_on_whole_vectors_is_healthy(below, instruction):
    assert findings_of(job(in_library("libR.so", *below, instruction=instruction))) == []


@pytest.mark.parametrize(
    ("depth", "reach", "ids"),
    [(4, GIB // 2, ["copying"]), (4, GIB // 100, []), (1, GIB // 2, ["interpreter"])],
    ids=["x <- c(x, y)", "x[i]", "a loop that looks its data up"],
)
def test_a_tight_loop_in_r_is_told_by_its_data_and_its_caller(depth, reach, ids):
    below = "Rf_eval", *["[libR.so]"] * depth
    moving = in_library("libR.so", *below, seconds=3.3, instruction=Instruction(reach=reach))
    profile = job(moving, in_library("libR.so", *below, seconds=6.7), peak_memory=GIB)
    assert [each.id for each in findings_of(profile)] == ids


def test_r_that_compares_fresh_vectors_does_not_copy_them():
    moving = in_library("libR.so", "[libR.so]", seconds=4, instruction=Instruction(reach=GIB))
    comparing = in_library("libR.so", "[libR.so]", seconds=6, instruction=Instruction("float"))
    assert findings_of(job(moving, comparing, peak_memory=GIB)) == []


@pytest.mark.parametrize(
    ("library", "variable"),
    [("libgomp.so.1", "OMP_"), ("libopenblas.so.0", "OPENBLAS_"), ("libzcompress.so", None)],
)
def test_a_variable_is_named_only_if_the_job_reads_it(library, variable):
    (found,) = findings_of(job(in_library(library), cpus_reserved=4, cpus_wanted=1))
    fix = finding_in_words(found).fix
    assert f"`{variable}NUM_THREADS=4`" in fix if variable else "THREADS" not in fix


@pytest.mark.parametrize("kind", ["imbalance", "serial"])
def test_threads_gain_no_more_than_their_number(kind):
    assert 1 < findings_of(CASES[kind])[0].gain_at_most <= 4


def test_work_without_lines_may_all_belong_to_the_fault():
    commits = in_library("libsqlite3.so", state="waiting", wait_kind="file", wait_call="fsync")
    (found,) = findings_of(job(commits, in_library("libsqlite3.so", seconds=3), switches=5000))
    assert found.gain_at_most is None


def test_threads_that_take_turns_gain_what_their_cpus_allow():
    assert 4 <= findings_of(CASES["gil"])[0].gain_at_most < 5


@pytest.mark.parametrize(
    ("caller", "form"),
    [
        ("apply.py:FrameApply.apply_series_generator", "rows"),
        ("groupby/generic.py:SeriesGroupBy._transform_general", "groups"),
    ],
)
def test_a_function_that_pandas_applies_is_told_to_use_columns(caller, form):
    scoring = spot(10, 9, None, "_PyEval_EvalFrameDefault", python=True)
    calls = scoring.calls._replace(caller=f"pandas/core/{caller}")
    assert findings_of(job(scoring._replace(calls=calls)))[0].form == form


@pytest.mark.parametrize(
    ("called", "is_found"),
    [
        (["numpy/lib/shape.py:tile"], True),
        (["scipy/stats/_distn_infrastructure.py:pdf"], True),
        (["statsmodels/mixed.py:fit", "numpy/lib/shape.py:tile"], False),
        (["scipy/_lib/_util.py:wrapper", "scipy/optimize/_de.py:solve"], False),
        (["pandas/core/generic.py:to_excel", "pandas/io/formats/excel.py:write"], False),
        (["simpy/base.py:put"], False),
    ],
)
def test_a_packages_loop_is_not_the_users(called, is_found):
    loop, below = "_PyEval_EvalFrameDefault", (f"/env/site-packages/{each}" for each in called)
    spots = spot(10, 2, None, loop, python=True), spot(10, 8, None, *below, loop, python=True)
    assert [each.id for each in findings_of(job(*spots))] == ["interpreter"] * is_found


def test_a_few_workers_that_import_much_are_not_many_short_processes():
    importing = job(spot(10, 4, 8, "importlib"), starts=21)
    assert [each.id for each in findings_of(importing)] == ["process-starts"]
    pooled = importing._replace(thread_seconds=[[3.5], [3.5], [1]])
    assert findings_of(pooled) == [] != findings_of(pooled._replace(starts=2000))


def test_growth_is_seen_through_stale_readings():
    sizes = [1, 2, 3, 4, 4, 4.6, 4.6, 8, 8, 10]
    stale = job(spot(10, 10), memory=[(at, size * GIB) for at, size in enumerate(sizes, 1)])
    assert [each.id for each in findings_of(stale)] == ["growth"]


def test_growth_is_seen_where_its_peak_falls_between_the_last_readings():
    freed = job(spot(10, 10), memory=[*((at, at * GIB) for at in range(1, 11)), (14, GIB)])
    assert [each.id for each in findings_of(freed._replace(peak_memory=13 * GIB))] == ["growth"]
    assert findings_of(freed._replace(peak_memory=10 * GIB)) == []


def test_growth_is_not_put_down_to_the_hottest_line():
    filling = spot(4, 0.8), spot(4, 1, state="kernel")
    computing = spot(5, 7), spot(5, 1.2, state="kernel")
    (found,) = findings_of(job(*filling, *computing, memory=CASES["growth"].memory))
    assert (found.id, found.where.line) == ("growth", 4)


def timed(profile, **parts):
    return profile._replace(time=profile.time._replace(**parts))


def test_filling_an_array_once_is_neither_growth_nor_copying():
    reading = job(
        spot(10, 9, state="kernel"),
        spot(10, 1, None, "memcpy"),
        memory=CASES["growth"].memory,
        peak_memory=10 * GIB,
    )
    assert findings_of(reading) == []
    assert [each.id for each in findings_of(reading._replace(ran_out_of_memory=True))] == ["growth"]
    assert [each.id for each in findings_of(timed(reading, faults=1e8))] == ["copying"]


@pytest.mark.parametrize(("peak", "ids"), [(4 << 20, []), (64 << 20, ["allocation"])])
def test_system_calls_of_a_tiny_job_are_not_huge_pages(peak, ids):
    asking = job(spot(10, 1), spot(10, 0.6, state="kernel"), peak_memory=peak)
    assert [each.id for each in findings_of(timed(asking, system_cpu_s=0.6, faults=2000))] == ids


@pytest.mark.parametrize(("processes", "ids"), [(1, ["allocation"]), (5, [])])
def test_processes_that_each_touch_shared_pages_do_not_allocate_again(processes, ids):
    touching = job(spot(10, 1), spot(10, 0.6, state="kernel"), peak_memory=512 << 20)
    touching = timed(touching, system_cpu_s=0.6, faults=5 * (512 << 8))
    found = findings_of(touching._replace(thread_seconds=[[0.3]] * processes))
    assert [each.id for each in found] == ids


@pytest.mark.parametrize(("first", "ids"), [(2000, []), (500, ["allocation"])])
def test_the_faults_of_the_start_explain_no_later_system_calls(first, ids):
    asking = job(spot(10, 1), spot(10, 0.6, state="kernel"), peak_memory=64 << 20)
    asking = timed(asking, system_cpu_s=0.6, faults=2000)
    stretches = [
        Time(system_cpu_s=0.05, faults=first),
        Time(system_cpu_s=0.55, faults=2000 - first),
    ]
    assert [each.id for each in findings_of(asking._replace(stretches=stretches))] == ids


@pytest.mark.parametrize(("cpu_s", "threads"), [(10, 1), (65, 3)])
def test_threads_that_spin_beside_a_neighbour_are_cut_to_the_cpus_that_they_got(cpu_s, threads):
    pools = in_library("libgomp.so.1", seconds=5), in_library("libopenblas.so.0", seconds=5)
    shared = timed(
        job(*pools, threads=[cpu_s / 4] * 4, spinning=0.3), cpu_wait=10, user_cpu_s=cpu_s
    )
    (said,) = advice_sentences(FewerThreads(0.3, *fewer_threads(shared, [])))
    assert f"`OMP_NUM_THREADS={threads} OPENBLAS_NUM_THREADS={threads}`" in said
    assert "`counterd tune`" in said
    assert fewer_threads(shared._replace(spinning=0.1), []) is None
    assert fewer_threads(shared._replace(thread_seconds=[[cpu_s]]), []) is None
    assert fewer_threads(shared, [Found("", 0.5, id="lock")]) is None


def test_one_long_sleep_is_no_polling():
    assert findings_of(NAPPING._replace(wakes=1)) == []


@pytest.mark.parametrize(
    ("file", "ids"), [("lib/difflib.py", []), ("lib/numpy/linalg.py", ["interpreter"])]
)
def test_a_loop_inside_a_python_library_is_not_the_users(file, ids):
    calling = spot(10, 9, None, f"{file}:f", "_PyEval_EvalFrameDefault", python=True)
    assert [each.id for each in findings_of(job(calling))] == ids


@pytest.mark.parametrize(("scalars", "ids"), [(0, []), (1, ["interpreter"])])
def test_perl_is_told_to_move_only_arithmetic(scalars, ids):
    in_perl = in_library("perl", instruction=Instruction(scalars=scalars))
    assert [each.id for each in findings_of(job(in_perl))] == ids


def test_growth_comes_first_where_it_ended_the_job():
    scalar = spot(10, 10, instruction=Instruction(is_plain=True, scalars=3))
    growing = CASES["growth"]._replace(spots=[scalar], vector_bits=256)
    assert [each.id for each in findings_of(growing)] == ["scalar", "growth"]
    assert findings_of(growing._replace(ran_out_of_memory=True))[0].id == "growth"


def test_threads_that_wait_for_each_others_cpu_leave_enough_to_judge():
    crowded = job(spot(10, 0.2, 3, parallel=True), threads=[0.1] * 30, ready_threads=30)
    assert findings_of(crowded)[0].id == "oversubscribed"


def test_a_thread_that_joins_does_not_hide_a_lock():
    waits = [
        (spot(line, 1, None, call).calls, 10) for line, call in enumerate(("join", "lll_lock"))
    ]
    turns = job(spot(10, 10, parallel=True), threads=[5, 5], switches=1e5, locked_out=waits)
    assert [each.id for each in findings_of(turns)] == ["lock"]


def test_the_finding_that_concerns_most_time_comes_first():
    jumping = spot(10, 6, instruction=Instruction(stride=4096, reach=GIB))
    allocating = spot(50, 4, None, "malloc")
    assert [each.id for each in findings_of(job(jumping, allocating))] == ["stride", "allocation"]
    both = job(jumping._replace(seconds=4), allocating._replace(seconds=6))
    assert [each.id for each in findings_of(both)] == ["allocation", "stride"]


@given(st.floats(0, 0.999))
def test_the_bound_is_never_below_amdahls(share):
    assert (gain(EVEN, share) or math.inf) > 1 / (1 - share)


def test_every_id_has_words_in_every_language():
    assert sentences().keys() == detectors().keys()
    for name, forms in sentences().items():
        for form, words in forms.items():
            assert words.keys() <= {"text", "fix", "python", "fortran", "cpp", "rust"}
            fields = {field for each in words.values() for _, field, *_ in Formatter().parse(each)}
            figures = dict.fromkeys(fields - {None, "share"}, "x")
            for file in ("a.c", "a.py", "a.F90", "a.cc", "a.rs"):
                said = finding_in_words(Found(form, 0.5, Where(file, 3, "f"), 2, figures, name))
                assert said.text.startswith(f"{file}:3 ") and said.fix.endswith(".")


def test_the_fix_is_in_the_jobs_own_language():
    def fix(file):
        found = Found("", 0.5, Where(file, 3, "f"), None, {"stride": 4096}, "stride")
        return finding_in_words(found).fix

    assert "first index" in fix("heat.f90") and "last index" in fix("heat.c")
