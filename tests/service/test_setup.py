"""`setup`, always into a folder. The guest's test runs it for real."""

import os
import shutil
import subprocess

import pytest

from counterd.base.errors import CounterdError
from counterd.service import install, trust

UNITS = "etc/systemd/system"


@pytest.fixture
def root(tmp_path, monkeypatch):
    if os.geteuid() or not shutil.which("systemd-analyze"):
        pytest.skip("needs root and systemd's tools")
    monkeypatch.setattr(trust, "installation", list)  # a checkout may be anybody's
    umask = os.umask(0o022)
    (tmp_path / "etc").mkdir()
    yield tmp_path
    os.umask(umask)


def set_up(root, code_reader=True, cap_sys_admin=None):
    plan = install.plan(root, install.Choices(code_reader, cap_sys_admin))
    install.carry_out(plan, root)
    return plan


def test_units_are_valid_and_little_exposed(root):
    assert "counterd-code" in " ".join(set_up(root).notes)
    units = sorted(path for path in (root / UNITS).iterdir() if path.is_file())
    subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *units], check=True)
    for unit in (unit for unit in units if unit.suffix == ".service"):
        command = ["systemd-analyze", "security", "--offline=true", "--threshold=25", unit]
        subprocess.run(command, check=True)
    assert "SYS_PTRACE" not in (root / UNITS / "counterd.service").read_text()
    assert "counterd:" in (root / "etc/passwd").read_text()


def test_setup_follows_the_settings_keeps_them_and_can_be_undone(root):
    set_up(root, cap_sys_admin=True)
    settings = root / "etc/counterd/counterd.toml"
    settings.write_text('publish_dir = "/shared/jobs"')
    set_up(root, code_reader=False)
    site = (root / UNITS / "counterd.service.d/site.conf").read_text()
    assert "ProtectSystem=full" in site and "/shared" not in site  # or systemd would wait for it
    assert (root / UNITS / "counterd.service.d/sys-admin.conf").exists()
    assert not list(root.rglob("counterd-code*"))

    (root / "etc/slurm").mkdir()
    install.carry_out(install.plan_undo(root), root)
    left = {path.name for path in (root / "etc/counterd").rglob("*")}
    assert left == {
        "counterd.toml",
        "hooks",
        *(f"slurm-{n}" for n in ("prolog", "epilog", "mail", "comment")),
    }
    assert subprocess.run([root / "etc/counterd/hooks/slurm-prolog"]).returncode == 0
    assert not list((root / UNITS).rglob("counterd*"))


def test_a_dry_run_writes_nothing(tmp_path, cli):
    done = cli("setup", "--dry-run", "--root", tmp_path, status=None)
    assert f"would write {tmp_path}/{UNITS}/counterd.service" in done.stdout
    assert not list(tmp_path.iterdir())


def test_debians_level_is_explained_and_left_alone(root, monkeypatch):
    monkeypatch.setattr(install, "_kernel_number", {"perf_event_paranoid": 3}.get)
    plan = install.plan(root, install.Choices())
    assert "--cap-sys-admin" in " ".join(plan.notes) and "sysctl" not in " ".join(plan.steps())


@pytest.mark.parametrize("flaw", ["owner", "mode", "above", "link"])
def test_an_installation_that_a_user_can_change_is_refused(root, monkeypatch, flaw):
    package, outside = root / "opt/site/package", root / "elsewhere"
    for folder in (package, outside):
        folder.mkdir(parents=True)
        (folder / "a.py").touch()
    (package / "b.py").symlink_to(outside / "a.py")
    monkeypatch.setattr(trust, "installation", lambda: [package.parent])
    assert install.plan(root, install.Choices()).refusal is None
    culprit = {"above": root / "opt", "link": outside}.get(flaw, package / "a.py")
    if flaw == "owner":
        os.chown(culprit, 61001, 0)
    else:
        culprit.chmod(0o775)
    with pytest.raises(CounterdError, match=f"can change {culprit},"):
        set_up(root)
    assert not (root / UNITS).exists()
