"""`counterd setup`: first a plan, which a dry run only shows, then the doing."""

import ipaddress
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from counterd.base.atomic import replacing
from counterd.base.daemon.config import DEFAULT_CONFIG, Config, load_config
from counterd.base.errors import CounterdError
from counterd.service import trust
from counterd.service.hooks import HOOKS
from counterd.store.verifications import SITE_FOLDER, file_name

_UNITS, _HOOKS = Path("/etc/systemd/system"), Path("/etc/counterd/hooks")
_SERVICE, _CODE_SOCKET = _UNITS / "counterd.service", _UNITS / "counterd-code.socket"
_CODE_UNITS = (_CODE_SOCKET, _CODE_SOCKET.with_suffix(".service"))
_SITE, _SYS_ADMIN = (_UNITS / f"counterd.service.d/{name}.conf" for name in ("site", "sys-admin"))
_USERS = Path("/etc/sysusers.d/counterd.conf")
_OURS = (_SERVICE, *_CODE_UNITS, _SITE, _SYS_ADMIN, _USERS, *(_HOOKS / hook for hook in HOOKS))
_PLAIN_PATH = re.compile(r"[\w/.+@:,=-]+")  # means the same to a shell and to systemd

_CODE_NOTE = """\
For timer samples, setup enables counterd-code, a second unit that may read other users' memory. \
It hands out only the executable mappings of job processes, decodes nothing and has no network. \
With --no-code-reader, verdicts cannot tell a job's own spinning from work, nor, without hardware \
counters, memory-bound code from compute-bound."""
_PARANOID_NOTE = """\
kernel.perf_event_paranoid is {level}. At that level only CAP_SYS_ADMIN may count, so for now the \
service records CPU time, waits and memory, and nothing else. Choose one:
  - The upstream default, at which users may also profile their own processes:
      echo kernel.perf_event_paranoid=2 > /etc/sysctl.d/60-counterd.conf
      sysctl --system; systemctl restart counterd
  - Keep the level, and give the service CAP_SYS_ADMIN, which comes close to root:
      counterd setup --cap-sys-admin"""
_HOOKS_NOTE = f"""\
Jobs are found without hooks. To add their owner, account and exit code, have the scheduler run:
  Slurm    Prolog={_HOOKS}/slurm-prolog and Epilog={_HOOKS}/slurm-epilog in slurm.conf
  OpenPBS  {_HOOKS}/pbs-prologue and pbs-epilogue from mom_priv/prologue and epilogue
  LSF      {_HOOKS}/lsf-pre-exec and lsf-post-exec as HOST_PRE_EXEC and HOST_POST_EXEC"""
_IDLE_HOOK = (
    "#!/bin/sh\n# counterd was removed. Delete this once the scheduler no longer runs it.\n"
)


class Plan(NamedTuple):
    """In the order of the fields."""

    first_run: list[list[str]]
    remove: list[Path]
    write: dict[Path, str]
    then_run: list[list[str]]
    notes: list[str]
    refusal: str | None = None
    verifies: bool = False  # the counters, before the service starts

    def steps(self) -> list[str]:
        return [
            *(f"run {shlex.join(command)}" for command in self.first_run),
            *(f"remove {path}" for path in self.remove),
            *(f"write {path}" for path in self.write),
            *(
                [f"verify the counters, and write the result in {SITE_FOLDER}"]
                if self.verifies
                else []
            ),
            *(f"run {shlex.join(command)}" for command in self.then_run),
        ]


def template(name: str) -> str:
    return (Path(__file__).parents[1] / "systemd" / name).read_text(encoding="utf-8")


def plan(root: Path, code_reader: bool | None, cap_sys_admin: bool | None) -> Plan:
    settings = _under(root, DEFAULT_CONFIG)
    config = load_config(settings) if settings.exists() else Config()
    files = {_SERVICE: template("counterd.service"), _USERS: template("sysusers.conf")}
    files |= {_HOOKS / hook: template("hook.sh").replace("@HOOK@", hook) for hook in HOOKS}
    if not settings.exists():
        files[DEFAULT_CONFIG] = template("counterd.toml")
    if site := _site_lines(config):
        files[_SITE] = "\n".join([f"# From {DEFAULT_CONFIG}, by `counterd setup`.", *site, ""])
    notes = []
    samples = config.sampling_mode != "off"
    if code_reader or (code_reader is None and samples and os.uname().machine == "x86_64"):
        files |= {unit: template(unit.name) for unit in _CODE_UNITS}
        notes.append(_CODE_NOTE)
    if cap_sys_admin or (cap_sys_admin is None and _under(root, _SYS_ADMIN).exists()):
        files[_SYS_ADMIN] = template("sys-admin.conf")
    elif (level := _paranoia()) > 2:
        notes.append(_PARANOID_NOTE.format(level=level))
    if config.publish_dir:
        notes.append(f"The user counterd must be able to write {config.publish_dir}.")
    stale = [path for path in _OURS if path not in files and _under(root, path).exists()]
    units = [unit.name for unit in (*_CODE_UNITS, _SERVICE) if unit in files]
    commands = [["systemd-sysusers", *_rooted(root), str(_under(root, _USERS))]]
    commands.append(["systemctl", *_rooted(root), "enable", *units])
    if _is_running_system(root):
        commands.append(["systemctl", "daemon-reload"])
        commands.append(["systemctl", "restart", *units])
    filled = {
        _under(root, path): text.replace("@PYTHON@", sys.executable).replace(
            "@SOCKET@", shlex.quote(str(config.socket))
        )
        for path, text in files.items()
    }
    return Plan(
        _disabling(root, stale),
        [_under(root, path) for path in stale],
        filled,
        commands,
        [*notes, _HOOKS_NOTE],
        _refusal(root, config),
        verifies=root == Path("/"),  # an image is for other machines
    )


def plan_undo(root: Path) -> Plan:
    present = [path for path in _OURS if _under(root, path).exists()]
    settings = _under(root, DEFAULT_CONFIG)
    if settings.exists() and settings.read_text(errors="replace") == template("counterd.toml"):
        present.append(DEFAULT_CONFIG)
    present += [SITE_FOLDER / path.name for path in _under(root, SITE_FOLDER).glob(file_name("*"))]
    # A scheduler that cannot run its prolog drains the node.
    named = [path for path in present if path.parent == _HOOKS and _may_be_in_use(root, path)]
    notes = ["Job files, changed settings and the user counterd stay."]
    if named:
        notes.append(f"A scheduler may still run {_HOOKS}/*, so those stay as empty scripts.")
    return Plan(
        _disabling(root, present),
        [_under(root, path) for path in present if path not in named],
        {_under(root, path): _IDLE_HOOK for path in named},
        [["systemctl", "daemon-reload"]] if _is_running_system(root) else [],
        notes,
    )


def carry_out(plan: Plan, root: Path) -> list[str]:
    """Returns what there is to say of the result."""
    if plan.refusal:
        raise CounterdError(plan.refusal)
    if os.geteuid() and root == Path("/"):
        raise CounterdError("setup needs root; use sudo, or look first with --dry-run")
    os.umask(0o022)
    for command in plan.first_run:
        _run(command)
    for path in plan.remove:
        path.unlink()
        with suppress(OSError):
            for folder in (
                folder for folder in path.parents[:2] if "counterd" in str(folder.relative_to(root))
            ):
                folder.rmdir()
    for path, text in plan.write.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        # In one step, since the scheduler may run a hook at any moment.
        with replacing(path, 0o755 if text.startswith("#!") else 0o644) as file:
            file.write(text.encode())
    found = [_verify()] if plan.verifies else []
    for command in plan.then_run:
        _run(command)
    return found


def _verify() -> str:
    from counterd.verification.verify import save, verify
    from counterd.verification.view import summary_lines

    result = verify()
    path = save(result, for_site=True)
    return "\n  ".join([f"The verification is in {path}:", *summary_lines(result)])


def _refusal(root: Path, config: Config) -> str | None:
    way_out = "install counterd as root with the system's Python, for example in /opt/counterd"
    parts = trust.installation()
    for named in (sys.executable, config.state_dir, config.socket, config.publish_dir or "/"):
        if not _PLAIN_PATH.fullmatch(str(named)):
            return f"a unit cannot hold the path {named}; use one without spaces or signs"
    settings = [DEFAULT_CONFIG.parent] if root == Path("/") else []
    if path := trust.first_writable([*parts, *settings]):
        return f"a user other than root can change {path}, and so what root would run; {way_out}"
    if _is_running_system(root) and (path := trust.first_unreachable(parts)):
        return f"the service could not run what lies in {path}; {way_out}"
    return None


def _site_lines(config: Config) -> list[str]:
    """Openings in the unit's walls for what the settings ask."""
    usual = Config()
    folders = {config.state_dir, config.socket.parent} - {usual.state_dir, usual.socket.parent}
    folders |= {config.publish_dir} if config.publish_dir else set()
    lines = [f"ReadWritePaths=-{folder}" for folder in sorted(folders)]
    if any(folder.is_relative_to("/home") for folder in folders):
        lines.append("ProtectHome=read-only")
    if config.prometheus_enabled and not _is_loopback(config.prometheus_address):
        lines.append("IPAddressAllow=any")
    return ["[Service]", *lines] if lines else []


def _is_loopback(address: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return address == "localhost"


def _may_be_in_use(root: Path, hook: Path) -> bool:
    """Schedulers keep their settings in too many places to look, so: whether it is here at all."""
    traces = {
        "slurm": ("etc/slurm*", "run/slurm*", "var/spool/slurm*"),
        "pbs": ("etc/pbs.conf",),
        "lsf": ("etc/lsf.*",),
    }
    return any(any(root.glob(trace)) for trace in traces[hook.name.partition("-")[0]])


def _disabling(root: Path, paths: list[Path]) -> list[list[str]]:
    units = [path.name for path in paths if path.parent == _UNITS]
    now = ["--now"] if _is_running_system(root) else []
    return [["systemctl", *_rooted(root), "disable", *now, *units]] if units else []


def _run(command: list[str]) -> None:
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except FileNotFoundError as error:
        raise CounterdError(
            f"there is no {command[0]}; without systemd, start `counterd daemon` yourself"
        ) from error
    except subprocess.CalledProcessError as error:
        said = " ".join(error.stderr.split())
        raise CounterdError(f"`{shlex.join(command)}` failed: {said}") from error


def _paranoia() -> int:
    with suppress(OSError):
        return int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    return 0


def _under(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def _rooted(root: Path) -> list[str]:
    return [] if root == Path("/") else [f"--root={root}"]


def _is_running_system(root: Path) -> bool:
    return root == Path("/") and Path("/run/systemd/system").is_dir()  # sd_booted(3)
