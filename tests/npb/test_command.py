import json
import resource
import sqlite3

import pytest

from counterd.base.errors import CounterdError
from counterd.studies.calibration.suite import run_npb
from counterd.studies.runner.journal import read_results

PROGRAM = """#!/bin/sh
echo " {kernel} Benchmark Completed."
echo " Class = D"
echo " Time in seconds = 2.50"
echo " Total threads = $OMP_NUM_THREADS"
echo " Total processes = ${{RANKS:-}}"
echo " Mop/s total = 400.00"
echo " Verification = {verdict}"
"""


@pytest.fixture
def programs(tmp_path):
    """Scripts that print what official programs do."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name, text in {
        "cg.D.x": PROGRAM.format(kernel="CG", verdict="SUCCESSFUL"),
        "bt.D.4": PROGRAM.format(kernel="BT", verdict="SUCCESSFUL"),
        "mg.D.x": PROGRAM.format(kernel="MG", verdict="UNSUCCESSFUL"),
        "ft.D.x": "#!/bin/sh\necho cannot allocate >&2; exit 3",
    }.items():
        (folder / name).touch(0o755)
        (folder / name).write_text(text)
    return folder


def test_list_names_all_eight(cli):
    listed = json.loads(cli("npb", "list", "--json").stdout)["kernels"]
    assert [each["kernel"] for each in listed] == ["ep", "cg", "mg", "ft", "is", "bt", "sp", "lu"]
    assert "conjugate gradient" in cli("npb", "list").stdout


def test_a_run_is_verified_and_its_job_leaves_out_the_set_up(cli, tmp_path):
    done = cli("npb", "run", "EP", "--class", "s", "--threads", "2", "--json")
    (run,) = json.loads(done.stdout)["runs"]
    assert (run["kernel"], run["class"], run["verified"], run["threads"]) == ("ep", "S", True, 2)
    assert run["mops"] * run["seconds"] == pytest.approx(2**25 / 1e6, rel=1e-3)
    (result,) = read_results(tmp_path / "npb.db")
    assert result.values["operations"] == 2**25
    # Importing numba alone takes tens of thousands of page faults.
    file = sqlite3.connect(tmp_path / "npb.db")
    assert file.execute("SELECT sum(minor_faults) FROM usage").fetchone()[0] < 2000


def test_official_programs_are_run_and_each_failure_is_told(cli, programs):
    arguments = ("npb", "run", "--class", "D", "--bin-dir", programs, "--threads", "3", "--json")
    done = cli(*arguments, status=1)
    runs = {run["kernel"]: run for run in json.loads(done.stdout)["runs"]}
    assert {name: run["verified"] for name, run in runs.items()} == {
        "cg": True,
        "mg": False,
        "ft": False,
    }
    assert (runs["cg"]["seconds"], runs["cg"]["mops"], runs["cg"]["threads"]) == (2.5, 400, 3)
    assert runs["ft"]["seconds"] is None
    assert "ft.D gave no result: exit status 3: cannot allocate" in done.stderr


def test_a_launcher_starts_the_program_built_for_its_number_of_ranks(programs, tmp_path):
    launcher = tmp_path / "launch"
    launcher.touch(0o755)
    launcher.write_text('#!/bin/sh\nRANKS=$2 exec "$3"')
    (run,) = run_npb(["bt"], "D", bin_dir=programs, launcher=f"{launcher} -np 4")
    assert (run.verified, run.processes, run.threads) == (True, 4, 1)


def test_a_class_that_does_not_fit_is_refused_before_anything_runs(cli, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))

    done = cli("npb", "run", "ep", "ft", "--class", "C", status=1, preexec_fn=limit)
    assert "ft class C needs 5.4 GiB of memory" in done.stderr
    assert not (tmp_path / "npb.db").exists()


def test_mistakes_name_the_way_out(programs):
    for arguments, options, message in [
        ((["xy"], "S"), {}, "choose from ep"),
        ((["cg"], "Q"), {}, "choose from S"),
        ((["cg"], "S"), {"threads": 0}, "choose from 1"),
        ((["cg"], "S"), {"launcher": "mpirun"}, "give --bin-dir"),
        ((["ep"], "D"), {"bin_dir": programs}, "make ep CLASS=D"),
        (([], "A"), {"bin_dir": programs}, "choose --class D"),
        (([], "A"), {"bin_dir": programs / "none"}, "is not a folder"),
    ]:
        with pytest.raises(CounterdError, match=message):
            run_npb(*arguments, **options)


def test_a_program_that_solves_another_problem_or_fails_afterwards_is_in_doubt(cli, programs):
    (programs / "cg.D.x").rename(programs / "lu.E.x")
    (programs / "mg.D.x").rename(programs / "mg.E.x").write_text(
        PROGRAM.format(kernel="MG", verdict="SUCCESSFUL").replace("= D", "= E") + "exit 3"
    )
    done = cli("npb", "run", "--class", "E", "--bin-dir", programs, "--json", status=1)
    mg, lu = json.loads(done.stdout)["runs"]
    assert (lu["kernel"], lu["class"]) == ("cg", "D")
    assert lu["problem"] == "the program ran cg class D instead"
    assert (mg["seconds"], mg["problem"]) == (2.5, "after its results, exit status 3")


def test_one_kernel_needs_no_list(programs):
    assert [run.kernel for run in run_npb("cg", "D", bin_dir=programs)] == ["cg"]
