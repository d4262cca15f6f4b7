"""The Prometheus endpoint. It shows node totals, and single jobs only if the admin says so."""

import socket
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from counterd.base.errors import CounterdError
from counterd.service.job import LiveJob
from counterd.service.parts import DaemonParts
from counterd.store.allocation import Allocation
from counterd.store.writer import storable

if TYPE_CHECKING:
    from counterd.recording.gpu import ActivitySource

# Each is of this node alone, so that a sum over the nodes is the whole job's.
_JOB_GAUGES = {
    "cpus_used": "CPUs kept busy.",
    "peak_bytes": "Peak memory.",
    "elapsed_seconds": "How long it has run.",
    "cpus_allotted": "CPUs that it was given.",
    "memory_allotted_bytes": "Memory that it was given.",
    "gpus_allotted": "GPUs that it was given.",
    "time_limit_seconds": "Its time limit.",
    "gpus_used": "GPUs kept busy.",
    "gpu_memory_bytes": "Memory that it holds on GPUs.",
}


class _Handler(WSGIRequestHandler):
    timeout = 2

    def log_message(self, *_: Any) -> None:
        pass


class _Server(WSGIServer):
    """One request at a time, so that no client can use up threads or descriptors."""

    def __init__(self, address: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, port), _Handler)

    def handle_error(self, *_: Any) -> None:
        pass  # a client that went away


class Endpoint:
    """Its thread serves only what `update` last gathered, and touches nothing of the daemon."""

    def __init__(self, address: str, port: int) -> None:
        self.place = address, port
        self._metrics: list[Metric] = []
        try:
            self._server = _Server(address, port)
        except OSError as error:
            raise CounterdError(
                f"cannot listen on {address} port {port}: {error.strerror}; change [prometheus]"
            ) from error
        registry = CollectorRegistry()
        registry.register(self)
        self._server.set_app(make_wsgi_app(registry))
        threading.Thread(target=self._server.serve_forever, args=(2.0,), daemon=True).start()

    def collect(self) -> list[Metric]:
        return self._metrics

    def update(self, daemon: DaemonParts) -> None:
        self._metrics = [*_node(daemon), *_jobs(daemon)]

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def _node(daemon: DaemonParts) -> Iterator[Metric]:
    jobs, cost = daemon.tracker.jobs.values(), daemon.cost()
    used = sum(job.usage.cpus_used for job in jobs if job.usage)
    for name, text, value in (
        ("jobs", "Jobs being recorded.", len(jobs)),
        ("jobs_paused", "Jobs whose counters are paused.", sum(job.is_paused for job in jobs)),
        ("jobs_cpus_used", "CPUs that all jobs kept busy in the last tick.", used),
        ("jobs_unpublished", "Finished jobs without a file yet.", len(daemon.closing)),
        ("problems", "Problems in `counterd status`.", len(daemon.problems(for_admin=True))),
        ("resident_bytes", "The daemon's memory.", cost["resident_bytes"]),
        ("descriptors", "The daemon's open files.", cost["descriptors"]),
    ):
        yield GaugeMetricFamily(f"counterd_{name}", text, value)
    lost = daemon.batches.lost_records
    yield CounterMetricFamily("counterd_records_lost", "Records dropped unpublished.", lost)
    stalls = zip(("cpu", "memory", "io"), daemon.instruments.node.totals().pressure_us, strict=True)
    pressure = {resource: us / 1e6 for resource, us in stalls if us is not None}
    own = {"daemon": cost["cpu_seconds"], "worker": cost["worker_cpu_seconds"]}
    for name, text, key, values in (
        ("cpu_seconds", "The service's own CPU time.", "process", own),
        ("jobs_finished", "Finished jobs, by what limited them.", "label", daemon.labels),
        ("pressure_seconds", "Time in which some task stalled.", "resource", pressure),
        ("node_events", "Counts of the sockets' events.", "event", daemon.node.counters.totals),
    ):
        family = CounterMetricFamily(f"counterd_{name}", text, labels=[key])
        for label, total in values.items():
            family.add_metric([label], total)
        yield family


def _jobs(daemon: DaemonParts) -> Iterator[Metric]:
    """Numbers and kinds alone: no job's name, and nothing of its code, files or peers."""
    if not daemon.config.prometheus_per_job:
        return
    keys = ["job_id", "user"]  # `job` is Prometheus's own label
    gauges = {
        name: GaugeMetricFamily(f"counterd_job_{name}", text, labels=keys)
        for name, text in _JOB_GAUGES.items()
    }
    described = GaugeMetricFamily(
        "counterd_job_info",
        "Always 1. `label` says what limits the job so far.",
        labels=[*keys, "account", "partition", "label"],
    )
    for job in daemon.tracker.jobs.values():
        if job.usage:
            allocation = job.allocation
            labels = [storable(job.identity.job), job.writer.info.user or ""]
            kinds = allocation.account, allocation.partition, job.label or "unknown"
            described.add_metric([*labels, *(storable(kind or "") for kind in kinds)], 1)
            for name, value in _figures(job, allocation).items():
                if value is not None:
                    gauges[name].add_metric(labels, value)
    yield from (*gauges.values(), described)


def _figures(job: LiveJob, allocation: Allocation) -> dict[str, float | None]:
    info, nodes = job.writer.info, allocation.nodes or 1
    sources = (source for source in job.recording.sources if source.name == "gpu")
    cards = next((cast("ActivitySource", source).latest for source in sources), None)
    is_busy_known = cards is not None and all(card.busy is not None for card in cards)
    return {
        "cpus_used": job.usage.cpus_used if job.usage else None,
        "peak_bytes": info.peak_memory,
        "elapsed_seconds": job.age_s,
        "cpus_allotted": allocation.share_of_node(info.cpus),
        "memory_allotted_bytes": allocation.memory and allocation.memory / nodes,
        "gpus_allotted": allocation.gpus and allocation.gpus / nodes,
        "time_limit_seconds": allocation.time_limit_s,
        "gpus_used": sum(card.busy or 0 for card in cards or ()) if is_busy_known else None,
        "gpu_memory_bytes": None if cards is None else sum(c.memory_bytes or 0 for c in cards),
    }
