"""The tests that matter for SQLite, again under the oldest that we take and those of RHEL 8 and 9.

COUNTERD_SQLITES names a folder with one installation for each, as `.ci/run` makes it.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from counterd.store.format import OLDEST_SQLITE

HERE = Path(__file__).parent
VERSIONS = [".".join(map(str, OLDEST_SQLITE)), "3.26", "3.34"]
TESTS = [
    "test_old_sqlite.py::test_the_wanted_version_is_loaded",
    "test_every_use.py",
    "test_files.py::test_a_closed_file_stands_alone_and_reading_leaves_no_trace",
    "test_files.py::test_a_closed_file_is_as_small_as_sqlite_can_make_it",
    "test_files.py::test_a_network_folder_only_ever_holds_a_closed_file",
    "test_migrations.py::test_a_migrated_file_has_the_schema_of_a_new_one",
    "test_migrations.py::test_merging_drops_nothing_whichever_side_is_older",
    "test_damage.py::test_damage_is_named_by_classify_and_by_import",
    "test_upgrade.py::test_a_new_daemon_goes_on_with_the_old_ones_job",
]
# A Python that was built with a later SQLite refers to these, and would not load without them.
LATER_FUNCTIONS = ["serialize", "deserialize", "create_window_function", "expanded_sql"]
NO_TRACING = "int sqlite3_trace_v2(void) { return 0; }\n"  # Python calls it to close a connection


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """A library whose functions of those names end the process."""
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    library = tmp_path_factory.mktemp("sqlite") / "later.so"
    source = "".join(
        f"void sqlite3_{name}(void) {{ __builtin_trap(); }}" for name in LATER_FUNCTIONS
    )
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(command, input=NO_TRACING + source, text=True, check=True)
    return library


@pytest.mark.parametrize("version", VERSIONS)
def test_all_of_it_works(version, stand_ins, tmp_path):
    library = Path(os.environ.get("COUNTERD_SQLITES", ""), version, "lib/libsqlite3.so.0")
    if not library.exists():
        pytest.skip(f"COUNTERD_SQLITES does not name a folder with SQLite {version}")
    environment = {"LD_PRELOAD": f"{library.resolve()} {stand_ins}", "WANTED_SQLITE": version}
    options = "-q", "-x", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *(f"{HERE}/{test}" for test in TESTS)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


if "WANTED_SQLITE" in os.environ:

    def test_the_wanted_version_is_loaded():
        assert sqlite3.sqlite_version.startswith(f"{os.environ['WANTED_SQLITE']}.")
