"""The jobs in sacct's output, each with what its steps used. Columns, as there may be a million."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, compress
from math import ceil, isnan, nan
from operator import itemgetter, not_
from pathlib import Path
from sys import intern
from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.collectors.formats.result import FormatError
from counterd.collectors.formats.source import Source, open_source
from counterd.inputs.sacct import documents, layouts, resaved, values
from counterd.inputs.sacct.layouts import ONLY_OF_JOBS, STEP_NAMES, Cells
from counterd.inputs.sacct.values import known, whole
from counterd.store.allocation import FINAL_STATES, Accounted, Allocation

_OF_STEPS = ("jobid", "jobname", "ntasks", "nnodes", "maxrss", "tresusageintot", "avecpu")
_WITHOUT_FIGURES = "no Elapsed, nor Start and End; save sacct's output again with --format={}"
_SHORTEST_SAMPLED_S = 300  # AveCPU lacks what came after Slurm's last look, up to 30 s
# A step's use is booked as it ends, and so never if its node fails.
_FULLY_COUNTED = {"", *FINAL_STATES} - {"NODE_FAIL", "BOOT_FAIL"}
FORMAT = (
    "JobID,JobIDRaw,Cluster,User,Account,Partition,State,ExitCode,Start,ElapsedRaw,TimelimitRaw,"
    "AllocCPUS,NNodes,NTasks,AllocTRES,ReqMem,TotalCPU,MaxRSS,TRESUsageInTot,JobName"
)


class AccountedJob(NamedTuple):
    allocation: Allocation
    used: Accounted
    user: str | None
    exit_code: int | None


class Accounting:
    """A row for each attempt of each job. Text that is not known is empty, and a number NaN."""

    def __init__(self, path: Path) -> None:
        self.path, self.written_at = path, path.stat().st_mtime
        self.ids: list[str] = []  # as users know them: `5_1`
        self.raw_ids: list[str] = []
        self.names: list[str] = []
        self.clusters: list[str] = []
        self.users: list[str] = []
        self.accounts: list[str] = []
        self.partitions: list[str] = []
        self.states: list[str] = []
        self.exit_codes: list[str] = []
        self.restarts, self.starts = array("d"), array("d")
        self.elapsed_s, self.time_limits_s = array("d"), array("d")
        self.cpus, self.nodes, self.tasks = array("d"), array("d"), array("d")
        self.memory, self.gpus = array("d"), array("d")
        self.cpu_seconds, self.gpu_seconds = array("d"), array("d")
        self.peaks, self.node_peaks = array("d"), array("d")
        self.step_nodes = array("d")  # summed
        self.has_times = self._sums_steps = False
        self._stray_steps: list[Cells] = []

    def __len__(self) -> int:
        return len(self.ids)

    def has_run(self, row: int) -> bool:
        state, elapsed_s = self.states[row], self.elapsed_s[row]
        is_withdrawn = state == "CANCELLED" and not elapsed_s > 0
        name = self.ids[row]
        is_no_job = "[" in name or (name[:1].isalpha() and not state)  # tasks that wait; a total
        return state != "PENDING" and not is_withdrawn and not is_no_job

    def job(self, row: int) -> AccountedJob:
        array_id, _, task = self.ids[row].partition("_")
        is_task = task.isdecimal() and len(task) < len(str(2**32))
        elapsed_s, gpu_s = known(self.elapsed_s[row]), known(self.gpu_seconds[row])
        allocation = Allocation(
            "slurm",
            self.raw_ids[row] or self.ids[row],
            cluster=self.clusters[row] or None,
            name=self.names[row] or None,
            account=self.accounts[row] or None,
            partition=self.partitions[row] or None,
            state=self.states[row] or None,
            array=array_id if task else None,
            task=int(task) if is_task else None,
            attempt=whole(self.restarts[row] + 1),
            started_at=known(self.starts[row]),
            elapsed_s=elapsed_s,
            nodes=whole(self.nodes[row]),
            tasks=whole(self.tasks[row]),
            cpus=whole(self.cpus[row]),
            memory=whole(self.memory[row]),
            gpus=whole(self.gpus[row]),
            time_limit_s=known(self.time_limits_s[row]),
        )
        used = Accounted(
            known(self.cpu_seconds[row]),
            whole(self.peaks[row]),
            whole(self.node_peaks[row]),
            gpu_s / elapsed_s if gpu_s is not None and elapsed_s else None,
            whole(min(self.step_nodes[row], self.nodes[row])) or None,
        )
        return AccountedJob(
            allocation, used, self.users[row] or None, values.exit_code(self.exit_codes[row])
        )

    def add(self, cells: Cells) -> None:
        if "jobid" not in cells:
            rows = len(next(iter(cells.values()), ()))
            cells["jobid"] = cells.get("jobidraw") or [""] * rows
        self.has_times |= bool({"elapsed", "elapsedraw"} & cells.keys()) or "end" in cells
        are_steps, first = _find_steps(cells), len(self)
        if not any(are_steps):
            return self._add_jobs(cells)
        are_jobs = list(map(not_, are_steps))
        self._add_jobs({name: list(compress(column, are_jobs)) for name, column in cells.items()})
        wanted = (*_OF_STEPS, "elapsed", "elapsedraw")
        steps = {name: list(compress(cells[name], are_steps)) for name in wanted if name in cells}
        self._sums_steps = "totalcpu" not in cells and "usercpu" not in cells
        return self._add_steps(steps, compress(accumulate(are_jobs), are_steps), first - 1)

    def finish(self) -> None:
        if self._stray_steps:  # the rows were sorted
            rows, strays = {name: row for row, name in enumerate(self.ids)}, self._stray_steps
            self._stray_steps = []
            for step in strays:
                if (row := rows.get(step["jobid"][0].partition(".")[0])) is not None:
                    self._add_steps(step, [row], 0)
        # With -X, or where Slurm gathers nothing, every job has a CPU time of zero.
        if not any(seconds > 0 for seconds in self.cpu_seconds):
            self.cpu_seconds = array("d", [nan]) * len(self)
        for row in [row for row, state in enumerate(self.states) if state not in _FULLY_COUNTED]:
            self.cpu_seconds[row] = self.peaks[row] = self.node_peaks[row] = nan
            self.gpu_seconds[row] = nan

    def _add_jobs(self, cells: Cells) -> None:
        rows = len(cells["jobid"])
        unknown = [nan] * rows

        def texts(*names: str) -> Iterable[str]:
            return map(intern, next((cells[n] for n in names if n in cells), [""] * rows))

        def first(*sources: tuple[str, Callable[[str], float]]) -> list[float]:
            """Of each row, the first of these that is known."""
            found = unknown
            for name, convert in sources:
                if name in cells and found is unknown:
                    found = list(map(convert, cells[name]))
                elif name in cells:
                    found = _or_else(found, map(convert, cells[name]))
            return found

        def allotted(column: str, at: int) -> list[float]:
            return (
                list(map(itemgetter(at), map(values.resources, cells.get(column, ())))) or unknown
            )

        def resource(at: int) -> list[float]:
            return _or_else(allotted("alloctres", at), _later(lambda: allotted("reqtres", at)))

        starts = first(("start", values.moment))
        elapsed_s = first(("elapsedraw", values.number), ("elapsed", values.seconds))
        ends = _later(lambda: first(("end", values.moment)))
        if "start" in cells:
            elapsed_s = _or_else(
                elapsed_s,
                (end - s if end >= s else nan for end, s in zip(ends, starts, strict=True)),
            )
        else:
            starts = [end - seconds for end, seconds in zip(ends, elapsed_s, strict=True)]
            starts = _or_else(starts, _later(lambda: first(("submit", values.moment))))
        counted = (("alloccpus", values.count), ("ncpus", values.count))
        cpus = _or_else(first(*counted), _later(lambda: resource(0)))
        held = _later(lambda: first(("cputimeraw", values.number), ("cputime", values.seconds)))
        cpus = _or_else(cpus, (s / e if e else nan for s, e in zip(held, elapsed_s, strict=True)))
        cpus = _or_else(cpus, _later(lambda: first(("reqcpus", values.count))))
        nodes = first(("nnodes", values.count), ("allocnodes", values.count))
        nodes = _or_else(nodes, _later(lambda: resource(2)))
        nodes = _or_else(nodes, _later(lambda: first(("reqnodes", values.count))))
        cpu_s = first(("totalcpu", values.seconds))
        if "totalcpu" not in cells and "usercpu" in cells:
            system_s = _or_else(first(("systemcpu", values.seconds)), [0.0] * rows)
            cpu_s = list(
                map(float.__add__, first(("usercpu", values.seconds)), map(float, system_s))
            )

        self.ids += cells["jobid"]
        raw_ids = cells.get("jobidraw", cells["jobid"])
        self.raw_ids += [
            "" if raw == own else raw for raw, own in zip(raw_ids, cells["jobid"], strict=True)
        ]
        self.names += texts("jobname")
        self.clusters += texts("cluster")
        self.users += texts("user", "uid")
        self.accounts += texts("account")
        self.partitions += texts("partition")
        self.states += [values.state(text) or "" for text in cells.get("state", [""] * rows)]
        self.exit_codes += texts("exitcode")
        self.restarts.fromlist(first(("restarts", values.count)))
        self.starts.fromlist(starts)
        self.elapsed_s.fromlist(elapsed_s)
        self.time_limits_s.fromlist(
            first(("timelimitraw", values.time_limit), ("timelimit", values.time_limit))
        )
        self.cpus.fromlist(cpus)
        self.nodes.fromlist(nodes)
        self.tasks.fromlist(first(("ntasks", values.count)))
        self.memory.fromlist(
            _or_else(
                resource(1),
                _later(lambda: _requested(cells.get("reqmem", [""] * rows), cpus, nodes)),
            )
        )
        self.gpus.fromlist(
            _or_else(resource(3), _later(lambda: first(("allocgres", values.old_gpus))))
        )
        self.cpu_seconds.fromlist(cpu_s)
        # A job's own row has none, unless the table was made by another tool.
        peaks = first(("maxrss", values.size)) if any(cells.get("maxrss", ())) else unknown
        self.peaks.fromlist(peaks)
        self.node_peaks.fromlist(peaks)
        self.gpu_seconds.fromlist(unknown)
        self.step_nodes.fromlist([0.0] * rows)

    def _add_steps(self, steps: Cells, places: Iterable[int], offset: int) -> None:
        """As seff does, a job's memory is that of its largest step, over all the step's tasks."""
        blank = [""] * len(steps["jobid"])
        columns = [steps.get(name, blank) for name in _OF_STEPS]
        for at, (place, name, title, tasks, nodes, largest, totals, mean_cpu) in enumerate(
            zip(places, *columns, strict=True)
        ):
            row, (job, _, step) = place + offset, name.partition(".")
            if row < 0 or (step and job != self.ids[row] and not self.ids[row].endswith("+")):
                self._stray_steps.append({key: [column[at]] for key, column in steps.items()})
                continue
            is_launched = step[:1].isdecimal() if step else title not in STEP_NAMES
            count = values.count(tasks) if tasks else nan if is_launched else 1.0
            if is_launched and count > 0 and not self.tasks[row] >= count:
                self.tasks[row] = count
            if step[:1] != "e" and title != "extern":  # it is on every node; its id may be cut
                self.step_nodes[row] += values.count(nodes)
            of_task = values.size(largest) if largest else nan
            peak = values.size(values.resource(totals, "mem")) if totals else nan
            if isnan(peak):
                peak = of_task * count if count > 0 else of_task
            if peak > 0 and not self.peaks[row] >= peak:
                self.peaks[row] = peak
                self.node_peaks[row] = self._on_fullest_node(row, peak, of_task, count, nodes)
            if "gpuutil" in totals:
                self._add_gpu_time(row, totals, steps, at)
            if self._sums_steps and mean_cpu and self.elapsed_s[row] >= _SHORTEST_SAMPLED_S:
                cpu_s = values.seconds(mean_cpu) * count
                self.cpu_seconds[row] = cpu_s + (known(self.cpu_seconds[row]) or 0.0)

    def _on_fullest_node(
        self, row: int, peak: float, of_task: float, tasks: float, nodes: str
    ) -> float:
        if isnan(tasks) and peak == of_task and self.cpus[row] != 1:
            return nan  # one task's memory, of nobody knows how many
        count = values.count(nodes) if nodes else self.nodes[row]
        if not (count > 1 and tasks > 1):
            return peak
        return min(peak, of_task * ceil(tasks / count)) if of_task > 0 else peak / count

    def _add_gpu_time(self, row: int, totals: str, steps: Cells, at: int) -> None:
        """From Slurm 23.02 on, a step has the percentages of its GPUs, summed."""
        busy = values.number(values.resource(totals, "gres/gpuutil")) / 100
        step_s = self.elapsed_s[row]
        if "elapsedraw" in steps:
            step_s = values.number(steps["elapsedraw"][at])
        elif "elapsed" in steps:
            step_s = values.seconds(steps["elapsed"][at])
        if not isnan(busy * step_s):
            self.gpu_seconds[row] = busy * step_s + (known(self.gpu_seconds[row]) or 0.0)


def is_accounting(text: str) -> bool:
    """From the start of a file."""
    return documents.is_document(text) or layouts.find_layout(text) is not None


def read_source(path: Path, source: Source) -> Accounting:
    table, pieces = Accounting(path), source.pieces()
    start = next(pieces, "")
    text = (piece for part in ([start], pieces) for piece in part)
    layout = None if documents.is_document(start) else layouts.find_layout(start)
    for cells in layouts.read_cells(layout, text) if layout else documents.read_cells(text):
        table.add(resaved.restored(cells) if layout and layout.delimiter else cells)
    table.finish()
    return table


def holds_accounting(path: Path) -> bool:
    """Of a file that can be read twice."""
    with suppress(OSError, FormatError), open_source(path) as source:
        return is_accounting(next(source.preview(), ""))
    return False


def read_accounting(path: Path) -> Accounting | None:
    """None if the file is of another kind."""
    try:
        with open_source(path) as source:
            if not is_accounting(next(source.preview(), "")):
                return None
            table = read_source(path, source)
    except FormatError as error:
        raise CounterdError(f"{path}: {error}") from error
    if len(table) and not table.has_times:
        raise CounterdError(f"{path} has {_WITHOUT_FIGURES.format(FORMAT)}")
    return table


def _find_steps(cells: Cells) -> list[bool]:
    ids = cells["jobid"]
    found = ["." in name for name in ids]
    # Where the ids are missing, or were cut before the dot, other columns tell.
    if "" in ids or "+\n" in "\n".join([*ids, ""]):
        names = cells.get("jobname", [""] * len(ids))
        marks = next((cells[name] for name in ONLY_OF_JOBS if name in cells), None)
        for row, name in enumerate(ids):
            if not name or name.endswith("+"):
                found[row] |= not marks[row] if marks else names[row] in STEP_NAMES
    return found


def _requested(texts: list[str], cpus: list[float], nodes: list[float]) -> list[float]:
    amounts = zip(map(values.requested_memory, texts), cpus, nodes, strict=True)
    return [
        size * (cpus if per == "c" else nodes if per == "n" and nodes > 0 else 1)
        for (size, per), cpus, nodes in amounts
    ]


def _or_else(found: list[float], others: Iterable[float]) -> list[float]:
    if not isnan(sum(found)):
        return found
    return [own if own == own else other for own, other in zip(found, others, strict=True)]


def _later(make: Callable[[], list[float]]) -> Iterator[float]:
    """A column that is worked out only if it is needed."""
    yield from make()
