"""Keeping at most one worker busy, with everything that has come up since the last one."""

import json
import logging
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from sched import scheduler
from typing import Any, Literal, NamedTuple

from counterd.base.daemon.config import Config
from counterd.bootstrap import python_command
from counterd.collectors.raw_calls import memory_file

# In rising order: each does what those before it do.
Task = Literal["label", "snapshot", "share", "publish"]
_TASKS = ("label", "snapshot", "share", "publish")
_GATHER_S, _NICENESS = 1.0, 10
_FIRST_RETRY_S, _LONGEST_SILENCE_S = 5.0, 600.0
# Slurm tells how a job ended once every epilog has run, and forgets the job after 300 s.
_WAITS_FOR_STATE_S = (2.0, 6.0, 20.0, 60.0, 120.0)

log = logging.getLogger(__name__)


class Order(NamedTuple):
    state_dir: str
    publish_dir: str | None
    retention_days: float
    retention_megabytes: float
    jobs: dict[str, Task]  # by uuid
    tidy: bool
    probe_cache: bool
    # After an upgrade the old daemon runs on for a while, and sends none of these.
    delivers: bool = True
    ask_slurm: bool = False
    wants_allocations: bool = False  # of running jobs that are only labelled
    impatient: Sequence[str] = ()  # the jobs whose state is waited for no longer
    staff_group: str = ""
    summary_user: str = ""


class Batches:
    """`prepare` commits what the worker is to read. `done` gets each of its results."""

    def __init__(
        self,
        config: Config,
        selector: selectors.BaseSelector,
        timers: scheduler,
        prepare: Callable[[], object],
        done: Callable[[dict[str, Any]], None],
    ) -> None:
        self.config = config
        self.unpublished: dict[str, int] = {}  # with how often each has waited for its state
        self.lost_records = 0
        self.problems: dict[str, str] = {}
        self._selector, self._timers, self._prepare, self._done = selector, timers, prepare, done
        self._asked: dict[str, Task] = {}
        self._chores: set[str] = set()
        self._worker: subprocess.Popen[bytes] | None = None
        self._output, self._heard_at = b"", 0.0
        self._is_gathering = self._is_server_silent = self._is_awaited = False
        self._room = config.retention_megabytes * 1e6

    def ask(self, uuid: str, task: Task) -> None:
        self._asked[uuid] = max(task, self._asked.get(uuid, task), key=_TASKS.index)

    def publish(self, uuid: str) -> None:
        if self.config.summary_user and uuid not in self.unpublished:  # a mail waits only 5 s
            self._is_awaited = True
            self._timers.enter(0, 0, self.start)
        self.unpublished.setdefault(uuid, 0)
        self.ask_soon(uuid, "publish")

    def ask_soon(self, uuid: str, task: Task) -> None:
        self.ask(uuid, task)
        self._gather()

    def chore(self, name: Literal["tidy", "deliver", "probe_cache"]) -> None:
        self._chores.add(name)
        self._gather()

    def retry(self) -> None:
        """What failed, or was lost with a worker."""
        if self._worker and time.monotonic() - self._heard_at > _LONGEST_SILENCE_S:
            self._worker.kill()
        elif not self._worker:
            for uuid in list(self.unpublished):
                self.publish(uuid)
            if "delivery" in self.problems:
                self.chore("deliver")
            if self.problems.keys() & {"files", "worker"}:
                self.chore("tidy")

    def start(self) -> None:
        """Now, or as soon as the present worker has ended."""
        if self._worker or not (self._asked or self._chores):
            return
        self._is_awaited = False
        if not self._prepare():  # what is committed is not whole, so only make room
            jobs, self._chores = {}, {"tidy"} & self._chores
        else:
            jobs, self._asked = self._asked, {}
        chores, self._chores, config = self._chores, set(), self.config
        if not jobs and not chores:
            return
        order = Order(
            str(config.state_dir),
            str(config.publish_dir) if config.publish_dir else None,
            config.retention_days,
            config.retention_megabytes,
            jobs,
            "tidy" in chores,
            "probe_cache" in chores,
            # While the server hangs, trying it with every batch would hold up every verdict.
            delivers="deliver" in chores or not self._is_server_silent,
            ask_slurm=config.ask_slurm,
            wants_allocations=config.prometheus_enabled and config.prometheus_per_job,
            impatient=[u for u in jobs if self.unpublished.get(u, 0) >= len(_WAITS_FOR_STATE_S)],
            staff_group=config.staff_group,
            summary_user=config.summary_user,
        )
        try:
            self._spawn(order)
        except OSError as error:
            self._set_problem("worker", f"cannot start the worker: {error.strerror}")

    def finish(self, timeout_s: float) -> None:
        """Before the daemon stops. What is not done in time is left to the next daemon."""
        deadline = time.monotonic() + timeout_s
        self.start()
        while self._worker and self._worker.stdout:
            with selectors.PollSelector() as only:
                only.register(self._worker.stdout, selectors.EVENT_READ)
                if not only.select(deadline - time.monotonic()):
                    return self._worker.kill()
            self._listen()
            self.start()
        return None

    def _gather(self) -> None:
        if not self._is_gathering:
            self._is_gathering = True
            self._timers.enter(_GATHER_S, 0, self._gathered)

    def _gathered(self) -> None:
        self._is_gathering = False
        self.start()

    def _spawn(self, order: Order) -> None:
        # A file in memory, since a large order would not fit a pipe and the daemon must not wait.
        with os.fdopen(memory_file(), "w+") as stdin:
            json.dump(order._asdict(), stdin)
            stdin.seek(0)
            self._worker = subprocess.Popen(
                python_command("counterd.service.worker"),
                stdin=stdin,
                stdout=subprocess.PIPE,
                process_group=0,  # Ctrl-C is for the daemon, which lets the worker finish
            )
        assert self._worker.stdout
        self._heard_at = time.monotonic()
        self._selector.register(self._worker.stdout, selectors.EVENT_READ, self._listen)
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self._worker.pid, min(19, os.nice(0) + _NICENESS))

    def _listen(self) -> None:
        worker = self._worker
        assert worker and worker.stdout
        chunk = os.read(worker.stdout.fileno(), 1 << 16)
        *lines, self._output = (self._output + chunk).split(b"\n")
        self._heard_at = time.monotonic()
        for line in lines:
            self._take(json.loads(line))
        if not chunk:
            self._selector.unregister(worker.stdout)
            worker.stdout.close()
            self._worker, self._output, status = None, b"", worker.wait()
            if status == -signal.SIGALRM:
                self._is_server_silent, status = True, 0
                text = f"cannot publish to {self.config.publish_dir}: it does not answer"
                self._set_problem("delivery", text)
            self._set_problem(
                "worker", f"the worker ended with status {status}" if status else None
            )
            if self._is_awaited or any(task != "publish" for task in self._asked.values()):
                self.start()
            elif self._asked or self._chores:
                self._gather()

    def _take(self, result: dict[str, Any]) -> None:
        if "delivery" in result:
            self._is_server_silent = False
            if "access" in result:
                self._set_problem("access", result["access"], is_retried=False)
            return self._set_problem("delivery", result["delivery"])
        if "scheduler" in result:
            return self._set_problem("scheduler", result["scheduler"], is_retried=False)
        if "room" in result:
            self._room, self.lost_records = result["room"], result["lost_records"]
            for name in result["lost"]:
                log.error("%s was dropped unpublished, to keep within retention.megabytes", name)
            return None
        if "unjudged" in result:
            log.error("%s", result["unjudged"])
        if result["task"] == "publish":
            self._room -= result.get("bytes", 0)
            if self._room < 0:
                self._chores.add("tidy")
            self._set_problem("files", result.get("error"))
            uuid = result["uuid"]
            result["is_written"] = "error" not in result and uuid in self.unpublished
            result["is_published"] = result["is_written"] and not result.get("awaits_state")
            if result["is_published"]:
                del self.unpublished[uuid]
            elif result["is_written"]:
                waits = min(self.unpublished[uuid], len(_WAITS_FOR_STATE_S) - 1)
                self.unpublished[uuid] = waits + 1
                self._timers.enter(_WAITS_FOR_STATE_S[waits], 0, self._ask_again, (uuid,))
        return self._done(result)

    def _ask_again(self, uuid: str) -> None:
        if uuid in self.unpublished:
            self.publish(uuid)

    def _set_problem(self, topic: str, text: str | None, *, is_retried: bool = True) -> None:
        if not text:
            self.problems.pop(topic, None)
        elif self.problems.get(topic) != text:
            self.problems[topic] = text
            log.error("%s; it will be tried again" if is_retried else "%s", text)
            if is_retried:
                self._timers.enter(_FIRST_RETRY_S, 0, self.retry)
