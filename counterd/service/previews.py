"""Having running jobs judged: for login nodes, which see only `publish_dir`, and for Prometheus."""

import time
from collections.abc import Mapping

from counterd.base.daemon.config import Config
from counterd.service.batches import Batches
from counterd.service.job import LiveJob

_TICKS_BETWEEN_LOOKS = 3
_LONGEST_GAP_S = 3600.0
_LABEL_LASTS_SHARE = 0.1  # of the job's age


class Previews:
    def __init__(self, jobs: Mapping[str, LiveJob], batches: Batches) -> None:
        self._jobs, self._batches = jobs, batches
        self._next_look = 0.0

    def consider(self, config: Config) -> None:
        """A job is published whenever its age has doubled, so a long one costs little more."""
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + _TICKS_BETWEEN_LOOKS * config.interval
        first_s = 60 * config.running_minutes if config.publish_dir else 0
        wants_labels = config.prometheus_enabled and config.prometheus_per_job
        for job in self._jobs.values() if first_s or wants_labels else ():
            due_s = max(first_s, job.shared_at_s + min(job.shared_at_s, _LONGEST_GAP_S))
            if first_s and job.cgroup and job.identity.uid is not None and job.age_s >= due_s:
                job.shared_at_s = job.judged_at_s = job.age_s
                self._batches.ask_soon(job.writer.info.uuid, "share")
            elif wants_labels and has_stale_label(job):
                job.judged_at_s = job.age_s
                self._batches.ask_soon(job.writer.info.uuid, "label")


def has_stale_label(job: LiveJob) -> bool:
    return job.age_s - job.judged_at_s > max(1.0, _LABEL_LASTS_SHARE * job.age_s)
