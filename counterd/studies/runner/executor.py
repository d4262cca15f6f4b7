"""`map` in this process, on local Dask workers, or on a cluster's."""

import contextlib
import logging
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self, TypeVar

from counterd.base.errors import CounterdError

Item = TypeVar("Item")
Value = TypeVar("Value")

CONNECT_S = 15
_UNSENT: Any = object()
_TURN = threading.Lock()
# Whoever reaches a scheduler can run code as its owner, so ours take only our own keys.
_PRIVATE: dict[str, Any] = {"security": True, "silence_logs": logging.CRITICAL}
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_LIST_OPTIONS = {"job_extra_directives", "job_script_prologue"}


class Executor:
    """Applies a function to items. Use it in a `with` block.

    With no arguments it works in this process and needs no Dask. `workers` starts that many
    local workers, or with `slurm` (the options of dask-jobqueue's `SLURMCluster`) that many
    Slurm jobs. `scheduler` is the address or the scheduler file of a running cluster.
    """

    def __init__(
        self,
        workers: int | None = None,
        *,
        scheduler: str | None = None,
        slurm: Mapping[str, Any] | None = None,
    ) -> None:
        self.client: Any = None
        self._expected = workers or 1
        with contextlib.ExitStack() as stack:
            if scheduler or workers or slurm is not None:
                self.client = _connect(stack, self._expected, scheduler, slurm)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def workers(self) -> int:
        return max(self._expected, len(self.client.nthreads())) if self.client else 1

    def map(self, function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
        """The values in the order of the items. Give it chunks: a task costs about 1 ms."""
        if self.client is None:
            yield from map(function, items)
            return
        futures = self.client.map(function, list(items), pure=False)[::-1]
        while futures:
            yield futures.pop().result()

    def one_per_worker(
        self,
        function: Callable[[Item], Value],
        items: Iterable[Item],
        lost: Callable[[Item], Value],
    ) -> Iterator[tuple[Item, Value]]:
        """Each item with its value as it finishes. No worker works on two at once.

        The item of a worker that dies goes to another. One that keeps killing its workers gets
        the value `lost(item)`. Items are drawn only as workers come free.
        """
        if self.client is None:
            yield from ((item, function(item)) for item in items)
            return
        from distributed import KilledWorker, wait

        waiting = iter(items)
        pending: dict[Any, Item] = {}
        while True:
            while len(pending) < self.workers and (item := next(waiting, _UNSENT)) is not _UNSENT:
                pending[self.client.submit(_alone, function, item, pure=False)] = item
            if not pending:
                return
            for future in wait(list(pending), return_when="FIRST_COMPLETED").done:
                item = pending.pop(future)
                try:
                    value = future.result()
                except KilledWorker:
                    value = lost(item)
                yield item, value


def _alone(function: Callable[[Item], Value], item: Item) -> Value:
    # The workers of somebody else's cluster may have many threads.
    with _TURN:
        return function(item)


def _connect(
    stack: contextlib.ExitStack,
    workers: int,
    scheduler: str | None,
    slurm: Mapping[str, Any] | None,
) -> Any:
    needed = ["distributed", "cryptography"]
    if slurm is not None:
        needed.append("dask_jobqueue")
    if not all(map(find_spec, needed)):
        raise CounterdError("workers need Dask: pip install 'counterd[dask]'")
    from distributed import Client, LocalCluster

    if scheduler:
        where = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
        try:
            return stack.enter_context(Client(**where, timeout=CONNECT_S))
        except (OSError, ValueError) as error:
            raise CounterdError(f"no Dask scheduler answers at {scheduler}: {error}") from error
    if slurm is not None:
        return stack.enter_context(Client(_slurm_cluster(stack, workers, slurm)))
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=0,
        scheduler_kwargs=dict(_NO_DASHBOARD),
        **_PRIVATE,
    )
    return stack.enter_context(Client(stack.enter_context(cluster)))


def _slurm_cluster(stack: contextlib.ExitStack, jobs: int, given: Mapping[str, Any]) -> Any:
    if not shutil.which("sbatch"):
        raise CounterdError("there is no sbatch here; start this on a node that can submit jobs")
    from dask_jobqueue import SLURMCluster

    options = {"cores": 1, "memory": "2GB", "scheduler_options": dict(_NO_DASHBOARD), **_PRIVATE}
    # The workers read the keys from here, so it must be a folder that the nodes share.
    options |= {"shared_temp_directory": str(Path.cwd()), **given, "processes": 1}
    options.setdefault("worker_extra_args", ["--dashboard-address", "127.0.0.1:0"])

    try:
        for name in {"cores", "job_cpu"} & options.keys():
            options[name] = int(options[name])
        for name in _LIST_OPTIONS & options.keys():
            if isinstance(options[name], str):
                options[name] = [options[name]]
        cluster = stack.enter_context(SLURMCluster(**options))
    except (TypeError, ValueError, RuntimeError) as error:
        raise CounterdError(f"check the Slurm options: {' '.join(str(error).split())}") from error
    # Dask submits in the background, where a refusal would only be logged while we wait for ever.
    script = cluster.job_script()
    trial = subprocess.run(["sbatch", "--test-only"], input=script, capture_output=True, text=True)
    if trial.returncode:
        raise CounterdError(f"Slurm refuses the workers: {' '.join(trial.stderr.split())}")
    cluster.scale(jobs=jobs)
    cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)  # replaces jobs that reach their time limit
    return cluster
