"""counterd starts whatever the job's environment holds, however it was installed."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
SCRIPTS = Path(sysconfig.get_path("scripts"))
SHOW = ["grep", "-ahE", "^Sig(Blk|Ign)|PATH", "/proc/self/status", "/proc/self/environ"]
RUN = ["run", "--force", "-o", "job.db", "--"]


@pytest.fixture
def hostile(tmp_path):
    """A folder whose modules are named like ours, our libraries' and Python's own."""

    def make(*names):
        folder = tmp_path / "modules"
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("raise SystemExit('the wrong module')")
        return str(folder)

    return make


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source archive, as `uv build` does by default."""
    if not shutil.which("uv"):
        pytest.skip("needs uv")
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["uv", "build", "-q", "-o", folder, CHECKOUT], check=True)
    return next(folder.glob("*.whl"))


def install(wheel, *where):
    command = ["uv", "pip", "install", "-q", "--no-deps", "--link-mode=copy", *where, wheel]
    subprocess.run(command, check=True)


def assert_runs_as_bare(counterd, folder, env, **options):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **env}
    bare, recorded = (
        subprocess.run([*prefix, *SHOW], cwd=folder, env=env, capture_output=True, **options)
        for prefix in ([], [*counterd, *RUN])
    )
    assert (recorded.returncode, recorded.stdout) == (0, bare.stdout), recorded.stderr
    assert b"Verdict" in recorded.stderr and b"failed" not in recorded.stderr


def test_the_jobs_python_settings_are_the_jobs_alone(tmp_path, hostile):
    names = ("classifiers.py", "collectors/__init__.py", "counterd/__init__.py", "click.py")
    env = {
        "PYTHONPATH": hostile(*names, "json.py", "re.py", "sitecustomize.py", "numpy.py"),
        "PYTHONHOME": "/no/such/python",
        "PYTHONINSPECT": "1",
        "BASH_FUNC_module%%": "() { :; }",
        "BASH_ENV": "/no/such/file",
        "SHELLOPTS": "errexit:nounset",
        "PS1": "caf\udce9",
    }
    assert_runs_as_bare([SCRIPTS / "counterd"], tmp_path, env)


def test_python_dash_m_passes_over_the_jobs_modules(tmp_path, hostile):
    env = {"PYTHONPATH": hostile("classifiers.py", "collectors/__init__.py", "click.py", "json.py")}
    (tmp_path / "random.py").write_text("raise SystemExit('the wrong module')")
    assert_runs_as_bare([sys.executable, "-m", "counterd"], tmp_path, env)


def test_ignored_signals_stay_ignored(tmp_path):
    def ignore():
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGCHLD, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)

    assert_runs_as_bare([SCRIPTS / "counterd"], tmp_path, {}, preexec_fn=ignore)


@pytest.mark.parametrize("limit", [9, 12])
def test_the_launcher_needs_few_descriptors(tmp_path, limit):
    script = f'ulimit -n {limit}; exec "$0" run -q sh -c "exit 3"'
    assert subprocess.run(["sh", "-c", script, SCRIPTS / "counterd"], cwd=tmp_path).returncode == 3


@pytest.mark.parametrize(("limit", "least"), [("s", 128), ("v", 64000), ("d", 32000)])
def test_limits_that_python_cannot_work_in_are_refused(tmp_path, limit, least):
    def run(kib):
        script = f'ulimit -{limit} {kib}; exec "$0" run -q sh -c "exit 3"'
        words = ["sh", "-c", script, SCRIPTS / "counterd"]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    assert f"needs `ulimit -{limit} {least}` or more" in run(least - 1).stderr
    assert run(least).returncode == 3


def test_no_source_fails_in_condas_python_which_lacks_newer_calls(tmp_path):
    python = Path(
        os.environ.get("COUNTERD_PYTHONS", ""), sysconfig.get_python_version(), "bin/python"
    )
    if not python.exists():
        pytest.skip("needs this version of Python in COUNTERD_PYTHONS")
    env = os.environ | {"PYTHONPATH": f"{CHECKOUT}:{sysconfig.get_path('purelib')}"}
    words = [python, "-m", "counterd", *RUN, "sh", "-c", "sleep 0.3 & sleep 0.3"]
    said = subprocess.run(words, env=env, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "peak memory" in said and "failed" not in said


def test_the_command_works_through_a_link(tmp_path):
    (tmp_path / "link").symlink_to(SCRIPTS / "counterd")
    assert_runs_as_bare([tmp_path / "link"], tmp_path, {})


def test_installing_adds_one_name(tmp_path, wheel):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "a b"], check=True)
    python = tmp_path / "a b/bin/python"
    install(wheel, "--python", python)
    (site,) = tmp_path.glob("a b/lib/*/site-packages")
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"counterd"}
    for name in (
        "collectors/tree.py",
        "classifiers/ratios.py",
        "npb/harness.py",
        "systemd/hook.sh",
    ):
        assert (site / "counterd" / name).is_file()

    (tmp_path / "classifiers").mkdir()
    (tmp_path / "classifiers/mine.py").touch()
    subprocess.run([python, "-c", "import classifiers.mine"], cwd=tmp_path, check=True)


def test_it_can_be_installed_through_pythonpath(tmp_path, wheel, hostile):
    """As Spack does it: a bare interpreter, and a prefix for each package."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    install(wheel, "--python", tmp_path / "bare/bin/python", "--prefix", tmp_path / "prefix")
    (own,) = tmp_path.glob("prefix/lib/*/site-packages")
    folders = [hostile("click.py", "json.py"), sysconfig.get_path("purelib"), str(own)]
    env = {"PYTHONPATH": ":".join(folders)}
    assert_runs_as_bare([tmp_path / "prefix/bin/counterd"], tmp_path, env)
    npb = [tmp_path / "prefix/bin/counterd", "npb", "run", "is", "--class", "S"]
    subprocess.run(npb, cwd=tmp_path, env={**os.environ, **env}, check=True, capture_output=True)

    older = hostile("click.py", "click-7.0.dist-info/METADATA")  # from a later `module load`
    loaded = {"PYTHONPATH": ":".join([older, str(own), sysconfig.get_path("purelib")])}
    assert_runs_as_bare([tmp_path / "prefix/bin/counterd"], tmp_path, loaded)
