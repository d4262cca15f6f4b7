"""The Prometheus endpoint. It shows node totals, and single jobs only if the admin says so."""

import socket
import threading
from collections.abc import Iterator
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from counterd.base.errors import CounterdError
from counterd.service.parts import DaemonParts
from counterd.store.writer import storable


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
    if daemon.config.prometheus_per_job:
        keys = ["job_id", "user"]  # `job` is Prometheus's own label
        used = GaugeMetricFamily("counterd_job_cpus_used", "CPUs kept busy.", labels=keys)
        memory = GaugeMetricFamily("counterd_job_peak_bytes", "Peak memory.", labels=keys)
        for job in daemon.tracker.jobs.values():
            labels, info = [storable(job.identity.job), job.writer.info.user or ""], job.writer.info
            if job.usage and info.peak_memory is not None:
                used.add_metric(labels, job.usage.cpus_used)
                memory.add_metric(labels, info.peak_memory)
        yield from (used, memory)
