"""The real daemon, on cgroups that the tests make."""

import json
import os
import signal
import socket
import subprocess
from urllib.request import ProxyHandler, build_opener

import pytest

from benchmarks.node_rig import until
from counterd.base.daemon.client import ask
from counterd.store.reader import read_jobs
from counterd.store.service import Overlap

FAST = "interval = 0.2"
WORK = "read go; i=0; while [ $i -lt 150000 ]; do i=$((i+1)); done; read stop"
FIRST, SECOND = 61001, 61002


def running(rig):
    return [job["id"] for job in rig.ask("status")["jobs"] if job["state"] != "ending"]


def record(rig, job):
    (path,) = until(lambda: rig.files(job))
    (found,) = read_jobs(path)
    return found


def test_each_job_gets_a_file_that_agrees_with_its_cgroup(rig):
    rig.start(FAST)
    neighbour = rig.launch("secret-name", "cat", uid=SECOND)
    job = rig.launch("job_7/step_0", "sh", "-c", WORK, uid=FIRST)
    until(lambda: {job["user"] for job in rig.ask("status")["jobs"]} == {str(FIRST), str(SECOND)})
    job.communicate(b"go\n")
    used_s = int((rig.bases[0] / "job_7/cpu.stat").read_text().split()[1]) / 1e6
    rig.remove("job_7")
    found = record(rig, "7")
    verdict = found.facts["verdict"]
    assert found.info.finished and found.path.parts[-3] == str(FIRST)
    assert verdict["cpu_seconds"] == pytest.approx(used_s, rel=0.1, abs=0.02)
    assert verdict["counts"]["task-clock"] > 0
    assert found.path.stat().st_mode & 0o077 == 0

    neighbour.communicate()
    rig.remove("secret-name")
    (overlap,) = found.rows("overlaps", Overlap)
    assert overlap.neighbour == record(rig, "secret-name").info.uuid and not overlap.same_user
    content = found.path.read_bytes()
    assert b"secret-name" not in content and b'"uid": %d' % SECOND not in content


def test_the_last_tick_survives_a_cgroup_that_is_removed_unseen(rig):
    rig.start("interval = 100")
    job = rig.launch("brief", "sh", "-c", WORK)
    until(lambda: running(rig))
    rig.daemon.send_signal(signal.SIGSTOP)
    job.communicate(b"go\n")
    used_s = int((rig.bases[0] / "brief/cpu.stat").read_text().split()[1]) / 1e6
    rig.remove("brief")
    rig.daemon.send_signal(signal.SIGCONT)
    # The task clock, which stands in for the cgroup's count, includes what a hypervisor steals.
    assert 0.9 * used_s < record(rig, "brief").facts["verdict"]["cpu_seconds"] < 5 * used_s


def test_version_1_counts_threads_and_later_steps_once(make_rig):
    rig = make_rig("freezer", "cpuacct").start(FAST)
    steps = [rig.launch("job_3/step_0", "sh", "-c", f"read go; sh -c '{WORK}'")]
    until(lambda: running(rig))
    steps.append(rig.launch("job_3/step_1", "sh", "-c", WORK))
    seen_s = rig.ask("status")["jobs"][0]["elapsed_s"]
    until(lambda: rig.ask("status")["jobs"][0]["elapsed_s"] > seen_s + 3.5)
    for step in steps:
        step.communicate(b"go\ngo\n")
    used_s = int((rig.bases[1] / "job_3/cpuacct.usage").read_text()) / 1e9
    rig.remove("job_3")
    verdict = record(rig, "3").facts["verdict"]
    assert verdict["cpu_seconds"] == pytest.approx(used_s, rel=0.2)
    stolen_s = sum(read_jobs(rig.files()[0])[0].columns("node", ["steal_us"])["steal_us"]) / 1e6
    assert 0.8 * used_s < verdict["counts"]["task-clock"] / 1e3 < 1.2 * used_s + stolen_s


def test_version_1_keeps_what_hooks_tell_of_a_job_that_ran_between_two_looks(make_rig):
    rig, told = make_rig("freezer", "cpuacct"), {"scheduler": "pbs", "job": "7.a", "user": "1501"}
    rig.make("7.a")
    rig.start("interval = 60")
    rig.ask("begin", **told, details={"name": "sim"})
    rig.launch("7.a", "true").communicate()
    rig.ask("end", **told, details={}, exit_code=3)
    job = record(rig, "7.a")
    assert (job.facts["service"]["uid"], job.info.exit_code) == (1501, 3)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only x86-64 code is decoded")
def test_bursts_of_samples_label_a_running_job(rig, kernels):
    rig.start('interval = 0.5\n[sampling]\nmode = "on"\nper_second = 200')
    rig.launch("chase", kernels, "chase", 256, 60)
    until(lambda: any("memory" in (job["label"] or "") for job in rig.ask("status")["jobs"]))


def test_users_see_fetch_and_pause_only_their_own_jobs(rig, as_user):
    rig.folder.chmod(0o755)
    rig.start(FAST)
    rig.launch("job_1", "cat", uid=FIRST)
    rig.launch("job_2", "cat", uid=SECOND)
    until(lambda: {job["user"] for job in rig.ask("status")["jobs"]} == {str(FIRST), str(SECOND)})

    def request(uid, do, **more):
        return as_user(uid, rig.folder, lambda: ask("./socket", {"do": do, **more}, 60, []))

    status = request(FIRST, "status")
    assert [job["id"] for job in status["jobs"]] == ["1"] and status["other_jobs"] == 1
    assert len(request(FIRST, "fetch", job="1")["names"]) == 1
    assert request(FIRST, "pause", job="1")["jobs"] == ["1"]
    assert [j["state"] for j in sorted(rig.ask("status")["jobs"], key=lambda j: j["id"])] == [
        *("paused", "running")
    ]
    for do in ("fetch", "pause", "resume"):
        assert request(SECOND, do, job="1") == request(SECOND, do, job="9").replace(
            "job 9", "job 1"
        )
    assert "only root" in request(FIRST, "pause", node=True)
    assert "at most" in request(FIRST, "pause", seconds=1e9)
    assert "root" in request(SECOND, "end", scheduler="slurm", job="1", user=str(SECOND))

    rig.remove("job_1")
    path = record(rig, "1").path
    assert request(FIRST, "fetch", job="1")["names"] == [path.name]
    for name in ("1", f"../{FIRST}/1", "*"):
        assert "you have no job" in request(SECOND, "fetch", job=name)


def test_commands_pause_until_it_expires_and_classify_by_id(rig, cli):
    rig.start(FAST)
    rig.launch("job_5", "cat")
    until(lambda: running(rig))
    options = "--config", rig.config
    assert "the node" in cli("pause", *options).stdout
    assert "paused" in cli("status", *options).stdout
    assert "still holds job 5" in cli("resume", "--job", 5, *options).stdout
    cli("resume", "--state-dir", rig.state)
    assert rig.ask("pause", job="5", seconds=0.3)["seconds"] == 0.3
    until(lambda: rig.ask("status")["jobs"][0]["state"] == "running")
    (live,) = json.loads(cli("classify", "--job", 5, "--json", *options).stdout)["jobs"]
    assert (live["name"], live["finished"]) == ("job_5", False)


def test_hooks_add_metadata_and_hold_a_job_open_between_steps(rig):
    rig.start(FAST)
    sluid = "sEKNKTV3WPV500"
    hook = {"scheduler": "slurm", "job": "42", "user": str(FIRST), "details": {"sluid": sluid}}
    rig.ask("begin", **hook)
    for _ in range(2):
        rig.launch(sluid, "cat")
        until(lambda: running(rig) == ["42"])
        rig.remove(sluid)
        until(lambda: not running(rig))
    assert not rig.files()
    line = rig.ask("end", **hook, exit_code=3, deadline=1e12)["line"]
    assert line.startswith("job=42 label=") and line.endswith("exit=3")
    found = record(rig, "42")
    assert (found.info.exit_code, found.facts["service"]["uid"]) == (3, FIRST)


def test_a_sluid_is_mapped_by_the_title_of_roots_process_alone(rig):
    rig.start(FAST)
    for sluid, title, uid in (("sEKNKTV3WPV500", 77, None), ("sEKNKTV3WPV501", 78, FIRST)):
        rig.launch(sluid, "bash", "-c", f"exec -a 'slurmstepd: [{title}.batch]' cat", uid=uid)
    until(lambda: sorted(running(rig)) == ["77", "sEKNKTV3WPV501"])


def test_published_copies_are_for_their_owner_and_odd_names_stay_names(rig, as_user):
    shared = rig.folder / "shared"
    shared.mkdir(0o755)
    rig.start(f'{FAST}\npublish_dir = "{shared}"')
    name = os.fsdecode(b".. $(x) [1]*\xff" + b"y" * 200)
    rig.launch(name, "cat", uid=FIRST)
    until(lambda: [job for job in rig.ask("status")["jobs"] if job["user"] == str(FIRST)])
    rig.remove(name)
    (copy,) = until(lambda: list(shared.glob(f"{FIRST}/*/*.db")))
    assert copy.read_bytes() == record(rig, "*").path.read_bytes()
    if "system.posix_acl_access" not in os.listxattr(copy):
        pytest.skip("this file system has no access lists")
    inside = copy.relative_to(shared)
    assert as_user(FIRST, shared, lambda: len(inside.read_bytes())) == copy.stat().st_size
    assert "denied" in as_user(SECOND, shared, inside.read_bytes)


def test_reload_takes_good_settings_and_prometheus_names_no_job_unless_told(rig):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = f"{FAST}\n[prometheus]\nenabled = true\nport = {port}"

    def metrics():
        return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read()

    rig.start(settings)
    rig.launch("job_4242x", "cat")
    until(lambda: b"counterd_jobs 1.0" in metrics())
    assert b"4242x" not in metrics()
    rig.configure(f"{settings}\nper_jobs = true")
    rig.daemon.send_signal(signal.SIGHUP)
    until(lambda: "did you mean `prometheus.per_job`" in rig.log.read_text())
    rig.configure(f"{settings}\nper_job = true")
    rig.daemon.send_signal(signal.SIGHUP)
    until(lambda: b'job_id="job_4242x"' in metrics())


def test_malformed_and_silent_clients_hold_nobody_up(rig, cli):
    rig.start()
    clients = [socket.socket(socket.AF_UNIX) for _ in range(5)]
    texts = (b"", b"{\n", b"[]\n", b'{"do": "pause", "seconds": NaN}\n', b'{"do": ["x"]}\n')
    for client, text in zip(clients, texts, strict=True):
        client.connect(rig.socket)
        client.sendall(text)
    assert all(b"error" in client.recv(999) for client in clients[1:])
    assert rig.ask("status")["paused_s"] == 0
    for client in clients:
        client.close()
    assert "another daemon" in cli("daemon", "--config", rig.config, status=1).stderr
    assert rig.stop() == 0 and "Traceback" not in rig.log.read_text()
    assert "no daemon" in cli("status", "--config", rig.config, status=1).stderr


def test_the_daemon_loads_no_analysis_library_and_no_tls(rig):
    rig.start()
    maps = subprocess.check_output(["cat", f"/proc/{rig.daemon.pid}/maps"], text=True)
    assert "sqlite" in maps and "numpy" not in maps and "/_ssl." not in maps
