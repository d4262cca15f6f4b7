"""`counterd setup`: first a plan, which a dry run only shows, then the doing."""

import ipaddress
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from counterd.base.atomic import replacing
from counterd.base.daemon.config import DEFAULT_CONFIG, Config, load_config, service_uid
from counterd.base.errors import CounterdError
from counterd.service import trust
from counterd.service.checks import missing_names
from counterd.service.hooks import HOOKS
from counterd.store.verifications import SITE_FOLDER, file_name

_UNITS, _HOOKS = Path("/etc/systemd/system"), Path("/etc/counterd/hooks")
_SERVICE, _CODE_SOCKET = _UNITS / "counterd.service", _UNITS / "counterd-code.socket"
_CODE_UNITS = (_CODE_SOCKET, _CODE_SOCKET.with_suffix(".service"))
_SITE, _SYS_ADMIN = (_UNITS / f"counterd.service.d/{name}.conf" for name in ("site", "sys-admin"))
_USERS = Path("/etc/sysusers.d/counterd.conf")
_COMMAND = Path("/usr/local/bin/counterd")
_MAIL, _COMMENT = _HOOKS / "slurm-mail", _HOOKS / "slurm-comment"
_PBS_HOOK = _HOOKS / "pbs-execjob.py"
_OURS = (
    *(_SERVICE, *_CODE_UNITS, _SITE, _SYS_ADMIN, _USERS, _MAIL, _COMMENT, _PBS_HOOK),
    *(_HOOKS / hook for hook in HOOKS),
)
_CAP_PERFMON, _SYSTEMD_WITH_PERFMON = 38, 246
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
_NO_PERFMON_NOTE = """\
{part} does not know CAP_PERFMON, so for now the service records CPU time, waits and memory, and \
nothing else. To count, it needs CAP_SYS_ADMIN, which comes close to root:
  counterd setup --cap-sys-admin"""
_CONTROLLER_NOTE = f"""\
To put the verdict in users' mail and in the accounting, set `summary_user`, and in slurm.conf:
  MailProg={_MAIL}
  EpilogSlurmctld={_COMMENT}"""
_HOOKS_NOTE = f"""\
Jobs are found without hooks. To add their owner, account and exit code, have the scheduler run:
  Slurm    Prolog={_HOOKS}/slurm-prolog and Epilog={_HOOKS}/slurm-epilog in slurm.conf,
           with PrologFlags=Contain
  OpenPBS  {_PBS_HOOK} for execjob_begin, execjob_epilogue and execjob_end
  LSF      {_HOOKS}/lsf-pre-exec and lsf-post-exec as HOST_PRE_EXEC and HOST_POST_EXEC"""
_IDLE_HOOK = (
    "#!/bin/sh\n# counterd was removed. Delete this once the scheduler no longer runs it.\n"
)


class Choices(NamedTuple):
    """None: as before, or as suits this machine."""

    code_reader: bool | None = None
    cap_sys_admin: bool | None = None
    uid: int | None = None
    is_login_node: bool = False  # or the controller: it runs no jobs


class Plan(NamedTuple):
    """In the order of the fields."""

    first_run: list[list[str]]
    remove: list[Path]
    write: dict[Path, str]
    then_run: list[list[str]]
    notes: list[str]
    refusal: str | None = None
    verifies: bool = False  # the counters, before the service starts
    link: tuple[Path, Path] | None = None  # and its target

    def steps(self) -> list[str]:
        return [
            *(f"run {shlex.join(command)}" for command in self.first_run),
            *(f"remove {path}" for path in self.remove),
            *(f"write {path}" for path in self.write),
            *([f"link {self.link[0]} to {self.link[1]}"] if self.link else []),
            *(
                [f"verify the counters, and write the result in {SITE_FOLDER}"]
                if self.verifies
                else []
            ),
            *(f"run {shlex.join(command)}" for command in self.then_run),
        ]


def template(name: str) -> str:
    return (Path(__file__).parents[1] / "systemd" / name).read_text(encoding="utf-8")


def plan(root: Path, choices: Choices) -> Plan:
    settings = _under(root, DEFAULT_CONFIG)
    config = load_config(settings) if settings.exists() else Config()
    files = {
        _USERS: template("sysusers.conf"),
        _MAIL: template("mail.sh"),
        _COMMENT: template("comment.sh"),
    }
    if not settings.exists():
        files[DEFAULT_CONFIG] = template("counterd.toml")
    lacking = missing_names(config) if root == Path("/") else ()  # an image has its own
    notes = [f"Warning: {each.detail}; {each.fix}." for each in lacking]
    if not choices.is_login_node:
        files |= _service_files(root, config, choices, notes)
    stale = [path for path in _OURS if path not in files and _under(root, path).exists()]
    units = [unit.name for unit in (*_CODE_UNITS, _SERVICE) if unit in files]
    commands = [["systemd-sysusers", *_rooted(root), str(_under(root, _USERS))]]
    if units:
        commands.append(["systemctl", *_rooted(root), "enable", *units])
    if units and _is_running_system(root):
        commands.append(["systemctl", "daemon-reload"])
        commands.append(["systemctl", "restart", *units])
    link, launcher = _under(root, _COMMAND), Path(sysconfig.get_path("scripts"), "counterd")
    is_foreign = link.exists() and not link.is_symlink()
    if is_foreign and link != launcher:
        notes.append(f"{link} exists, and stays. Users should run {launcher}.")
    uid = choices.uid or _present_uid(root)
    return Plan(
        _disabling(root, stale),
        [_under(root, path) for path in stale],
        {_under(root, path): _filled(text, config, uid) for path, text in files.items()},
        commands,
        [*notes, _CONTROLLER_NOTE],
        _refusal(root, config, choices.uid),
        verifies=root == Path("/") and bool(units),  # an image is for other machines
        link=None if is_foreign else (link, launcher),
    )


def _service_files(
    root: Path, config: Config, choices: Choices, notes: list[str]
) -> dict[Path, str]:
    files = {_SERVICE: template("counterd.service"), _PBS_HOOK: template("pbs-execjob.py.in")}
    files |= {_HOOKS / hook: template("hook.sh").replace("@HOOK@", hook) for hook in HOOKS}
    if site := _site_lines(config, has_slurm=_may_be_in_use(root, _MAIL)):
        files[_SITE] = "\n".join([f"# From {DEFAULT_CONFIG}, by `counterd setup`.", *site, ""])
    suits = config.sampling_mode != "off" and os.uname().machine == "x86_64"
    if choices.code_reader or (choices.code_reader is None and suits):
        files |= {unit: template(unit.name) for unit in _CODE_UNITS}
        notes.append(_CODE_NOTE)
    had_it = _under(root, _SYS_ADMIN).exists()
    if choices.cap_sys_admin or (choices.cap_sys_admin is None and had_it):
        files[_SYS_ADMIN] = template("sys-admin.conf")
    elif (level := _kernel_number("perf_event_paranoid") or 0) > 2:
        notes.append(_PARANOID_NOTE.format(level=level))
    if _SYS_ADMIN not in files and (part := _part_without_perfmon()):
        notes.append(_NO_PERFMON_NOTE.format(part=part))
    if config.publish_dir:
        notes.append(
            f"The user counterd must be able to write {config.publish_dir}, and needs the same uid"
            " on every node, which --uid gives it."
        )
    notes.append(_HOOKS_NOTE)
    return files


def _filled(text: str, config: Config, uid: int | None) -> str:
    values = {
        "@PYTHON@": sys.executable,
        "@SOCKET@": shlex.quote(str(config.socket)),
        "@PUBLISH_DIR@": shlex.quote(str(config.publish_dir or "")),
        "@MAIL_PROGRAM@": shlex.quote(str(config.mail_program)),
        "@SLURM_PATH@": shlex.quote(_slurm_path()),
        "@UID@": str(uid or "-"),
    }
    for mark, value in values.items():
        text = text.replace(mark, value)
    return text


def _present_uid(root: Path) -> int | None:
    if root == Path("/"):
        return service_uid()
    return next((uid for name, uid in _local_users(root) if name == "counterd"), None)


def _local_users(root: Path) -> list[tuple[str, int]]:
    with suppress(OSError):
        text = (root / "etc/passwd").read_text(errors="replace")
        return [(name, int(uid)) for name, uid in re.findall(r"(?m)^([^:]+):[^:]*:(\d+):", text)]
    return []


def _part_without_perfmon() -> str | None:
    if (_kernel_number("cap_last_cap") or _CAP_PERFMON) < _CAP_PERFMON:
        return "This kernel"
    with suppress(OSError):
        said = subprocess.run(
            ["systemctl", "--version"], capture_output=True, text=True, check=False
        )
        version = re.match(r"systemd (\d+)", said.stdout)
        if version and int(version[1]) < _SYSTEMD_WITH_PERFMON:
            return f"systemd {version[1]} probably"
    return None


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
    idle = {_under(root, path): _IDLE_HOOK for path in named}
    if _MAIL in named:  # the site's mail must go on
        program = re.search(r"(?m)^program=.*\n", _under(root, _MAIL).read_text())
        idle[_under(root, _MAIL)] += f'{program[0]}exec "$program" "$@"\n' if program else ""
    if _under(root, _COMMAND).is_symlink():
        present.append(_COMMAND)
    return Plan(
        _disabling(root, present),
        [_under(root, path) for path in present if path not in named],
        idle,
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
    if plan.link:
        link, target = plan.link
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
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


def _refusal(root: Path, config: Config, uid: int | None) -> str | None:
    if uid and (present := _present_uid(root)) not in (None, uid):
        folders = " and ".join(map(str, filter(None, (config.state_dir, config.publish_dir))))
        return (
            f"the user counterd has uid {present}; keep it with `--uid {present}` on every node, or"
            f" stop the service, run `usermod -u {uid} counterd`, and give it {folders} again"
        )
    if others := [name for name, own in _local_users(root) if own == uid and name != "counterd"]:
        return f"uid {uid} is that of {others[0]}; choose one that is free on every node"
    if config.mail_program == _MAIL:
        return "`mail.program` names counterd's own MailProg; name the one that it wraps"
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


def _site_lines(config: Config, *, has_slurm: bool) -> list[str]:
    """Openings in the unit's walls for what the settings ask."""
    usual = Config()
    folders = {config.state_dir, config.socket.parent} - {usual.state_dir, usual.socket.parent}
    lines = [f"ReadWritePaths=-{folder}" for folder in sorted(folders)]
    if any(folder.is_relative_to("/home") for folder in folders):
        lines.append("ProtectHome=read-only")
    # To open one path, systemd must look at it, and so would wait for a server that is down.
    if config.publish_dir:
        lines.append("ProtectSystem=full")
    if config.publish_dir and config.publish_dir.is_relative_to("/home"):
        lines.append("ProtectHome=no")
    is_public = config.prometheus_enabled and not _is_loopback(config.prometheus_address)
    if is_public or (has_slurm and config.ask_slurm):
        lines.append("IPAddressAllow=any")
    if has_slurm and config.ask_slurm:
        lines += _slurm_lines()
    return ["[Service]", *lines] if lines else []


def _slurm_lines() -> list[str]:
    values = {"PATH": _slurm_path(), "SLURM_CONF": os.environ.get("SLURM_CONF", "")}
    return [
        f"Environment={key}={text}" for key, text in values.items() if _PLAIN_PATH.fullmatch(text)
    ]


def _slurm_path() -> str:
    """Slurm is often installed in a place of its own."""
    folders = [str(Path(shutil.which("squeue") or "/usr/bin/squeue").parent), "/usr/bin", "/bin"]
    return ":".join(dict.fromkeys(folders))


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
    scheduler = hook.name.partition("-")[0]
    return any(any(root.glob(trace)) for trace in traces[scheduler]) or (
        scheduler == "slurm" and root == Path("/") and shutil.which("squeue") is not None
    )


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


def _kernel_number(name: str) -> int | None:
    with suppress(OSError):
        return int(Path("/proc/sys/kernel", name).read_text())
    return None


def _under(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def _rooted(root: Path) -> list[str]:
    return [] if root == Path("/") else [f"--root={root}"]


def _is_running_system(root: Path) -> bool:
    return root == Path("/") and Path("/run/systemd/system").is_dir()  # sd_booted(3)
