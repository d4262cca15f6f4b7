"""The daemon: one thread that ticks all jobs, and between ticks does whatever has come up."""

import gc
import grp
import logging
import os
import selectors
import signal
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from counterd.base.daemon.config import Config
from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.collectors import machine
from counterd.collectors.cgroup import Gauge, locate
from counterd.collectors.counters.names import parse_events
from counterd.collectors.counters.plan import local_plan
from counterd.collectors.node import Node
from counterd.recording.loop import Recording, sample
from counterd.recording.options import Options
from counterd.recording.subjects import source_modules
from counterd.service import archive, process
from counterd.service.batches import Batches
from counterd.service.discovery import Discovery
from counterd.service.exits import Exits
from counterd.service.gpus import Gpus
from counterd.service.housekeeping import Housekeeping
from counterd.service.job import BOOT, Instruments
from counterd.service.layouts import patterns
from counterd.service.live import LONGEST_COMMIT_PERIOD_S, LiveStore
from counterd.service.node_record import NodeRecord
from counterd.service.previews import Previews
from counterd.service.requests import Requests
from counterd.service.sampling import NodeSampler
from counterd.service.timers import Timers
from counterd.service.tracker import Tracker
from counterd.store.allocation import FINAL_STATES
from counterd.store.identity import IDENTITY, PAUSE, JobIdentity

if TYPE_CHECKING:
    from counterd.service.metrics import Endpoint

_LAST_WORK_S = 8.0

log = logging.getLogger(__name__)


class Daemon(Collection[Recording]):
    """`load` reads the settings, at the start and on SIGHUP. It is also the loop's recordings."""

    def __init__(self, load: Callable[[], Config]) -> None:
        self._load = load
        self.config = config = load()
        options = _options(config)
        self.state = process.take_state(config.state_dir)
        process.settle_rights()
        self.timers, self._selector = Timers(), selectors.DefaultSelector()
        self.store, self._gpus = LiveStore(self.state.live), Gpus(config)
        self._is_saving, self._next_save = True, 0.0
        self.instruments = Instruments(
            Node(shared_for_s=0.02), machine.online_cpus(), options, log.warning, self._gpus.monitor
        )
        self.discovery = Discovery(patterns(config))
        self.tracker = Tracker(
            self.store,
            self.discovery,
            self.instruments,
            self.timers,
            Exits(self._selector),
            self._finished,
        )
        self.batches = Batches(config, self._selector, self.timers, self.store.commit, self._done)
        self.sampler = NodeSampler(self.tracker.jobs, self.store, self.timers)
        self.tracker.after_early_tick = self.sampler.consider
        self.tracker.ask_scheduler = partial(self.batches.ask_soon, task="snapshot")
        self.requests = Requests(self)
        self._previews = Previews(self.tracker.jobs, self.batches)
        self.node = NodeRecord(self.store.file, self.instruments)
        self.closing: dict[str, JobIdentity] = {}  # finished jobs that have no file yet, by uuid
        self.labels = Counter[str]()
        self.cost = process.OwnCost()
        self._endpoint: Endpoint | None = None
        self._failures: dict[str, None] = {}
        self._online, self._was_online = Gauge(f"{machine.CPUS}/online"), b""
        self._is_running, self._pause_check = True, 0.0
        self._configure(config)
        self.server = process.listen(config, self.state, self._selector, self.requests.handle)
        self._housekeeping = Housekeeping(
            {
                self._look_round: 60,
                self.batches.retry: 60,
                self._tidy: 3600,
                self._close_node_record: 86400,
            }
        )

    def run(self) -> None:
        process.catch_signals(self._selector, self._react)
        if self.discovery.watches.fd >= 0:
            self._selector.register(self.discovery.watches.fd, selectors.EVENT_READ, self._changed)
        source_modules()  # now, or a second job could come and go while the first one's load
        self._take_over()
        self._attempt(self.tracker.scan)
        self.store.commit()
        gc.freeze()
        self.cost = process.OwnCost()
        log.info("ready at %s, with %d jobs", self.server.path, len(self.tracker.jobs))
        process.notify("READY=1")
        self._beat()
        try:
            sample(self, self._wait, lambda: self.config.interval, self._after_tick)
        finally:
            self._stop()

    # While the disk is full nothing is read. The counts go on, so they become one long tick.

    def __iter__(self) -> Iterator[Recording]:
        return iter(() if self.store.problem else (self.node.recording, *self.tracker.recordings))

    def __len__(self) -> int:
        return len(tuple(iter(self)))

    def __contains__(self, recording: object) -> bool:
        return recording in tuple(iter(self))

    def pause(self, until: float, *, whole_node: bool) -> None:
        """Apply the pauses that have just changed."""
        if whole_node:
            self.tracker.paused_until = until
        self._apply_pauses()
        self.store.commit()

    def problems(self, *, for_admin: bool) -> list[str]:
        status = local_plan(self.instruments.options.events, shared=False).status
        found = [self.store.problem, *self.batches.problems.values()]
        if status.state not in ("working", "absent"):
            found.append(f"{status.reason}; see `counterd doctor`")
        if self.config.staff_group and self.requests.staff_gid is None:
            found.append(f"there is no group {self.config.staff_group}; mend `staff_group`")
        if lost := self.batches.lost_records:
            found.append(f"{plural(lost, 'record')} dropped unpublished; the journal names them")
        if for_admin:
            found += [f"{path} is named like no job" for path in sorted(self.discovery.strangers)]
        return list(dict.fromkeys(filter(None, found)))

    def _wait(self, timeout_s: float) -> bool:
        timer_s = self._attempt(self.timers.run_round) or 0.0  # the watchdog's is always there
        for key, _ in self._selector.select(min(timeout_s, timer_s)):
            self._attempt(key.data)
        if timer_s <= timeout_s:
            self._attempt(self.timers.run_round)
        return self._is_running

    def _attempt(self, action: Callable[[], float | None]) -> float | None:
        """One job's trouble, or a lack of descriptors, must not end the recording of the rest."""
        try:
            return action()
        except Exception as error:
            if (
                kind := f"{type(error).__name__}{getattr(error, 'errno', '')}"
            ) not in self._failures:
                self._failures[kind] = None
                log.error("%r; going on", error, exc_info=not isinstance(error, OSError))
            return None

    def _after_tick(self) -> None:
        self._attempt(self._follow_node)
        was_full = self.store.problem
        if self._save():
            self.sampler.trim()
            if was_full:
                self.batches.retry()
        if self._endpoint:
            self._attempt(partial(self._endpoint.update, self))

    def _save(self) -> bool:
        """Every few seconds, one tick reads all of every job and is committed at once."""
        now = time.monotonic()
        if self._is_saving:
            self._next_save = now + LONGEST_COMMIT_PERIOD_S
        is_saved = self.store.commit() if self._is_saving else self.store.commit_if_due()
        self._is_saving = now + self.config.interval >= self._next_save
        if self._is_saving:
            for job in self.tracker.jobs.values():
                job.recording.read_soon()
        return is_saved

    def _follow_node(self) -> None:
        if (online := self._online.read()) and online != self._was_online:
            self._was_online, self.instruments.online = online, machine.online_cpus()
            self.node.counters.watch([])  # opens the sockets' events that were lost
            for job in self.tracker.jobs.values():
                job.inspect()
        if not self.discovery.is_watched:
            self.tracker.scan()
        self.tracker.check_all(watched_too=False)
        self._housekeeping.run_due()
        self.server.sweep()
        self.sampler.consider()
        self._previews.consider(self.config)

    def _changed(self) -> None:
        changed = self.discovery.watches.drain()
        events = [path for path in changed if path and path.endswith("/cgroup.events")]
        for path in events:
            self.tracker.check(locate(os.path.dirname(path))[1])  # noqa: PTH120
        if len(events) < len(changed):
            self.tracker.scan()
        if None in changed:
            self.tracker.check_all(watched_too=True)

    def _look_round(self) -> None:
        """In case a change went unreported."""
        self.tracker.scan()
        self.tracker.finish_overdue()
        for job in self.tracker.jobs.values():
            job.inspect()

    def _tidy(self) -> None:
        self._failures.clear()
        self.batches.chore("tidy")
        if self.sampler.is_enabled and not self.tracker.jobs:
            self.batches.chore("probe_cache")

    def _beat(self) -> None:
        self.timers.enter(process.watchdog_period_s(), 0, self._beat)
        process.notify(f"WATCHDOG=1\nSTATUS=recording {len(self.tracker.jobs)} jobs")

    def _apply_pauses(self) -> None:
        """Now, and again when the next one expires."""
        now, jobs, node_until = (
            time.monotonic(),
            self.tracker.jobs.values(),
            self.tracker.paused_until,
        )
        self.node.pause_until(node_until)
        for job in jobs:
            job.set_paused(now < max(node_until, job.identity.paused_until))
        ends = [end for end in (node_until, *(j.identity.paused_until for j in jobs)) if end > now]
        self._gpus.set_paused(bool(ends))  # they have one monitor, so any pause holds it
        if ends and not now < self._pause_check <= min(ends):
            self._pause_check = min(ends)
            self.timers.enterabs(self._pause_check, 0, self._apply_pauses)

    def _close_node_record(self) -> None:
        self.node.recording.finish(time.monotonic())
        self.batches.publish(self.node.writer.info.uuid)
        self.node = NodeRecord(self.store.file, self.instruments)
        self._apply_pauses()

    def _finished(self, uuid: str, identity: JobIdentity) -> None:
        self.closing[uuid] = identity
        self.batches.publish(uuid)
        if identity.paused_until:
            self._apply_pauses()

    def _done(self, result: dict[str, Any]) -> None:
        if result.get("is_written"):
            self.closing.pop(result["uuid"], None)
        if result.get("is_published"):
            self.store.forget(result["uuid"])
            if "label" in result:
                self.labels[result["label"]] += 1
                log.info("%s", result["line"])
        elif "label" in result:
            for job in list(self.tracker.jobs.values()):
                if job.writer.info.uuid == result["uuid"]:
                    job.label, job.confidence = result["label"], result["confidence"]
                    job.take_allocation(result["allocation"])
                    if not job.cgroup and job.allocation.state in FINAL_STATES:
                        self.tracker.finish(job)
        self.requests.take(result)

    def _take_over(self) -> None:
        """Go on with what the daemon before us left."""
        while self.store.left_over:
            old = self.store.left_over.pop(0)
            if (identity := old.fact(IDENTITY)) is None:
                if (pause := old.fact(PAUSE)) and pause.boot == BOOT:
                    self.tracker.paused_until = max(self.tracker.paused_until, pause.until)
                self.batches.publish(old.info.uuid)
            elif old.info.finished:
                self._finished(old.info.uuid, identity)
            else:
                job = self.tracker.adopt(old, identity)
                self.requests.lending.resume(job)
                name = archive.job_path(0, identity.job, old.info).name
                for path in archive.find_files(self.state.jobs, identity.job, identity.uid or 0):
                    if path.name == name:  # of what there was when the last daemon stopped
                        archive.remove(path, self.state.jobs)
        self._apply_pauses()
        if any(self.state.jobs.iterdir()) or self.state.lost.exists():
            self.batches.chore("tidy")

    def _stop(self) -> None:
        """Running jobs get a file of what there is, in case no daemon comes after us."""
        process.notify("STOPPING=1")
        self.server.close()
        self._housekeeping.stop()
        self._attempt(self.tracker.scan)
        self.tracker.finish_overdue(time.monotonic() + 60)
        for job in self.tracker.jobs.values():
            job.detach()
            self.batches.ask(job.writer.info.uuid, "publish")
        self.store.commit()
        self.batches.finish(_LAST_WORK_S)
        self.store.commit()
        self.store.file.abandon()

    def _react(self, signals: set[int]) -> None:
        if signals - {signal.SIGHUP}:
            self._is_running = False
        else:
            self._reload()

    def _reload(self) -> None:
        fixed = {"state_dir": self.config.state_dir, "socket": self.config.socket}
        try:
            config = self._load()
            if any(getattr(config, key) != value for key, value in fixed.items()):
                log.warning("`state_dir` and `socket` change only when the daemon is restarted")
            self._configure(config._replace(**fixed))  # type: ignore[arg-type]
        except CounterdError as error:
            log.error("%s. The old settings stay.", error)
        else:
            self.tracker.scan()
            self.batches.chore("tidy")
            log.info("settings reloaded")

    def _configure(self, config: Config) -> None:
        options = _options(config)
        place = (config.prometheus_address, config.prometheus_port)
        if self._endpoint and not (config.prometheus_enabled and place == self._endpoint.place):
            self._endpoint.close()
            self._endpoint = None
        if config.prometheus_enabled and not self._endpoint:
            from counterd.service.metrics import Endpoint  # 3 MB that most nodes do not need

            self._endpoint = Endpoint(*place)
        self.config = self.batches.config = self._gpus.config = config
        self.instruments.options = options
        self.requests.staff_gid = _staff_gid(config)
        self.discovery.patterns = patterns(config)
        self.sampler.configure(config)
        if self._endpoint:
            self._endpoint.update(self)


def check_settings(config: Config) -> None:
    """Raises what a daemon would, on reading them."""
    _options(config)


def _staff_gid(config: Config) -> int | None:
    with suppress(KeyError):
        return grp.getgrnam(config.staff_group).gr_gid if config.staff_group else None
    return None


def _options(config: Config) -> Options:
    try:
        events = parse_events(config.events) if config.events else []
    except ValueError as error:
        raise CounterdError(f"events: {error}") from error
    return Options(
        events=events,
        gpu="auto" if config.gpu else "off",
        shared_events=False,
        free_counters=config.free_counters,
    )
