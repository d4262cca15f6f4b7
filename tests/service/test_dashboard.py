"""The Grafana dashboard's queries, put to a real Prometheus that scrapes the real daemon."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from benchmarks.node_rig import until
from counterd.service.install import template

ASKED = {"account": "physics", "partition": "main", "nodes": "1", "cpus": "1", "mib": "100"}
ASKED |= {"gpus": "1", "time_limit_s": "600"}
NEED_A_GPU = ("counterd_job_gpus_used", "counterd_job_gpu_memory_bytes")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def prometheus(rig, tmp_path):
    """Asks its API; None while it starts."""
    if not shutil.which("prometheus"):
        pytest.skip("Prometheus is not installed")
    port = free_port()
    rig.start(
        f"interval = 0.2\nask_slurm = false\n[prometheus]\nenabled = true\nport = {port}\nper_job = true"
    )
    target = {"job_name": "nodes", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [target]}
    (tmp_path / "settings.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=settings.yml", "--storage.tsdb.path=data"]

    def ask(path, **query):
        url = f"http://{address}/api/v1/{path}?{urlencode(query)}"
        with suppress(OSError), build_opener(ProxyHandler({})).open(url) as answer:
            return json.load(answer)["data"]
        return None

    command = ["prometheus", *options, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        yield ask
        server.kill()


def test_every_query_of_the_dashboard_is_answered(rig, prometheus):
    for job, command in (("41", "true"), ("42", "while :; do sleep 0.05; done")):
        rig.ask("begin", scheduler="slurm", job=job, user="0", details=ASKED)
        rig.launch(job, "sh", "-c", command)
    rig.ask("end", scheduler="slurm", job="41", user="0", details={}, exit_code=0, deadline=1e12)

    def series(query):
        data = prometheus("query", query=re.sub(r"\$\w+", ".*", query))
        return data and data["result"]

    (info,) = until(lambda: series('counterd_job_info{job_id="42",label!="unknown"}'))
    assert (info["metric"]["account"], info["metric"]["partition"]) == ("physics", "main")
    (allotted,) = series('counterd_job_memory_allotted_bytes{job_id="42"}')
    assert float(allotted["value"][1]) == 100 * 2**20
    dashboard = json.loads(template("grafana.json"))
    for query in (target["expr"] for panel in dashboard["panels"] for target in panel["targets"]):
        if any(name in query for name in NEED_A_GPU):
            assert series(query) is not None, query
        elif "pressure" not in query or series("counterd_pressure_seconds_total"):
            until(lambda query=query: series(query))
    for variable in dashboard["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert prometheus(f"label/{label}/values", **{"match[]": metric})
