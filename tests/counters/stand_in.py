"""A stand-in /sys and /proc tree, and a simulated kernel that has a PMU behind it."""

import errno
import os
import struct
from dataclasses import dataclass, field
from pathlib import Path

from counterd.collectors import perf_event
from counterd.collectors.counters import groups
from counterd.recording.loop import Tick
from counterd.recording.sources.counters import CounterSource
from counterd.store.rows import JobInfo, TickEnd
from counterd.store.writer import Store

INTEL = {"event": "0-7", "umask": "8-15", "edge": "18", "inv": "23", "cmask": "24-31"}
AMD = INTEL | {"event": "0-7,32-35"}
TOP_DOWN = {
    "slots": "event=0x00,umask=0x4",
    "topdown-retiring": "event=0x00,umask=0x80",
    "topdown-bad-spec": "event=0x00,umask=0x81",
    "topdown-fe-bound": "event=0x00,umask=0x82",
    "topdown-be-bound": "event=0x00,umask=0x83",
}
# table: identity, general counters
PROCESSORS = {
    "knights_landing": (("GenuineIntel", 6, 0x57), 2),
    "haswell": (("GenuineIntel", 6, 0x3F), 4),
    "broadwell": (("GenuineIntel", 6, 0x4F), 4),
    "skylake": (("GenuineIntel", 6, 0x55), 4),
    "ice_lake": (("GenuineIntel", 6, 0x6A), 8),
    "sapphire_rapids": (("GenuineIntel", 6, 0x8F), 8),
    "granite_rapids": (("GenuineIntel", 6, 0xAD), 8),
    "alder_lake": (("GenuineIntel", 6, 0xB7), 8),
    "gracemont": (("GenuineIntel", 6, 0xBE), 6),
    "sierra_forest": (("GenuineIntel", 6, 0xAF), 8),
    "zen2": (("AuthenticAMD", 23, 0x31), 6),
    "zen3": (("AuthenticAMD", 25, 0x01), 6),
    "zen4": (("AuthenticAMD", 25, 0x11), 6),
    "zen5": (("AuthenticAMD", 26, 0x02), 6),
    "neoverse_n1": (("0x41", "0xd0c"), 6),
    "neoverse_v1": (("0x41", "0xd40"), 6),
    "neoverse_v2": (("0x41", "0xd4f"), 6),
    "neoverse_v3": (("0x41", "0xd84"), 6),
    "neoverse_n2": (("0x41", "0xd49"), 6),
    "neoverse_n2_r0p2": (("0x6d", "0xd49"), 6),
    "a64fx": (("0x46", "0x001"), 8),
    "generic": (("GenuineIntel", 6, 0x01), 4),
}
PINNED = 1 << 2
JOB = perf_event.Target(pid=4242)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def add_pmu(root, name, number, fields, events=(), **files):
    folder = root / "sys/bus/event_source/devices" / name
    files |= {f"format/{key}": f"config:{bits}" for key, bits in fields.items()}
    files |= {f"events/{key}": text for key, text in dict(events).items()}
    for key, text in {"type": number, **files}.items():
        write(folder / key, text)


def make_tree(root, table, core_type=4):
    """The files of a two-socket machine with this table's processor."""
    identity = PROCESSORS[table][0]
    keys = ("vendor_id", "cpu family", "model") if identity[2:] else ("CPU implementer", "CPU part")
    lines = [f"{key}\t: {value}" for key, value in zip(keys, identity, strict=True)]
    write(root / "proc/cpuinfo", "\n".join([*lines, "stepping\t: 1", "CPU revision\t: 3"]))
    write(root / "sys/devices/system/cpu/smt/active", 1)
    write(root / "proc/sys/kernel/perf_event_paranoid", 2)
    if not identity[2:]:
        add_pmu(root, "armv8_pmuv3_0", core_type, {"event": "0-15"}, cpus="0-1023")
        return root
    energy = {"energy-pkg": "event=0x02", "energy-pkg.scale": 2**-32, "energy-pkg.unit": "Joules"}
    add_pmu(root, "power", 20, {"event": "0-7"}, energy, cpumask="0,8")
    if table.startswith("zen"):
        add_pmu(root, "cpu", core_type, AMD)
        add_pmu(root, "amd_df", 21, AMD, cpumask="0,8")
        add_pmu(root, "amd_umc_0", 22, {"event": "0-7", "rdwrmask": "8-9"}, cpumask="0")
        return root
    events = TOP_DOWN if table == "ice_lake" else {}
    if table in ("sapphire_rapids", "granite_rapids", "alder_lake"):
        events = TOP_DOWN | {"topdown-mem-bound": "event=0x00,umask=0x87"}
    add_pmu(root, "cpu", core_type, INTEL, events)
    lines = {}
    for name, umask in (("cas_count_read", 3), ("cas_count_write", 12)):
        lines |= {name: f"event=4,umask={umask}", f"{name}.scale": 2**-14, f"{name}.unit": "MiB"}
    for number, name in enumerate(["imc_0", "imc_1", "imc_uclk_0", "edc_eclk_0"], 30):
        add_pmu(root, f"uncore_{name}", number, INTEL, lines, cpumask="0,8")
    lines = {}
    for name, umask in (("data_read", 0x20), ("data_write", 0x30)):
        lines |= {name: f"event=0xff,umask={umask}", f"{name}.scale": 2**-14, f"{name}.unit": "MiB"}
    add_pmu(root, "uncore_imc_free_running_0", 35, INTEL, lines, cpumask="0")
    return root


def make_hybrid(root, atoms="1024-1031"):
    """Add efficient cores, whose PMU has the type 10, to an Intel machine's files."""
    devices = root / "sys/bus/event_source/devices"
    (devices / "cpu").rename(devices / "cpu_core")
    write(devices / "cpu_core/cpus", "0-1023")
    add_pmu(root, "cpu_atom", 10, INTEL, cpus=atoms)
    return root


@dataclass(eq=False)
class Open:
    attr: perf_event.Attr
    target: perf_event.Target
    on: bool
    members: list = field(default_factory=list)
    leader: "Open | None" = None
    enabled: int = 0
    running: int = 0
    value: float = 0
    broken: bool = False
    failed: bool = False  # pinned, and found no counters


class Kernel:
    """Groups get counters in their order, pinned ones first; the first that does not fit ends it.

    After each run the first that is not pinned goes to the end.
    `rates` are counts a nanosecond by config. Like a real PMU, it opens any raw code.
    """

    def __init__(self, monkeypatch, counters=4, fixed=True):
        self.counters, self.fixed = counters, fixed
        self.rates, self.refuse, self.core_share = {}, lambda attr, target: None, {}
        self.events, self.switches, self._last_fd = {}, 0, 1000
        self._ring = {}  # the leaders
        monkeypatch.setattr(perf_event, "open_event", self.open)
        monkeypatch.setattr(groups, "os", self)
        monkeypatch.setattr(groups, "fcntl", self)

    def open(self, attr, target, group_fd=-1):
        leader = self.events.get(group_fd)
        code = self.refuse(attr, target)
        together = [*(leader.members if leader else ()), Open(attr, target, False)]
        if not code and self._needed(together) > max(self.counters, 4 * (attr.type >= 20)) + 1:
            code = errno.EINVAL  # one event too many opens, and never runs
        if code:
            raise OSError(code, os.strerror(code))
        event = together[-1]
        event.leader, event.on = leader or event, not attr.flags & perf_event.DISABLED
        event.leader.members.append(event)
        self._ring[event.leader] = None
        self._last_fd += 1
        self.events[self._last_fd] = event
        return self._last_fd

    def close(self, fd):
        self._ring.pop(self.events.pop(fd), None)

    def ioctl(self, fd, request, _):
        self.switches += 1
        self.events[fd].on, self.events[fd].failed = request == perf_event.IOC_ENABLE, False

    def read(self, fd, _):
        event = self.events[fd]
        if event.failed:
            return b""
        if event.target.pid == 0:
            self.run(200_000, own_thread=True)
        times = [event.leader.enabled, event.leader.running]
        if event.attr.read_format & 8:
            members = event.members[:1] if event.broken else event.members
            words = [len(members), *times, *(round(member.value) for member in members)]
        else:
            words = [round(event.value), *times]
        return struct.pack(f"={len(words)}Q", *words)

    def run(self, ns, own_thread=False):
        free, first, full = {}, {}, set()
        on = [e for e in self._ring if e.on and (e.target.pid == 0) == own_thread]
        for event in sorted(on, key=lambda event: not event.attr.flags & PINNED):
            pmu = self._pmu(event.attr)
            place = (event.target.pid, event.target.cpu, pmu)
            free[place] = free.get(place, self.counters) - self._needed(event.members)
            fits = free[place] >= 0 or pmu == perf_event.TYPE_SOFTWARE or pmu >= 20
            if not event.attr.flags & PINNED:
                first.setdefault(place, event)
            elif not fits:
                event.on, event.failed = False, True
                continue
            event.enabled += ns
            if fits:
                ran = ns if own_thread else round(ns * self.core_share.get(pmu, 1))
                event.running += ran
                for member in event.members:
                    member.value += ran * self._rate(member.attr)
            else:
                full.add(place)
        for place in () if own_thread else full:
            self._ring[first[place]] = self._ring.pop(first[place])

    def _pmu(self, attr):
        return attr.config >> 32 or 4 if attr.type in (0, 3) else attr.type

    def _rate(self, attr):
        if attr.type == perf_event.TYPE_SOFTWARE:
            return float(attr.config == 1)
        if attr.type == perf_event.TYPE_HARDWARE and attr.config & 0xFF < 2:
            name = ("cycles", "instructions")[attr.config & 0xFF]
            return self.rates.get(name, 1.5)
        return self.rates.get(attr.config, 0.01)

    def _needed(self, events):
        def general(attr):
            fixed = (attr.type == 0 and attr.config & 0xFF < 2) or (
                attr.type,
                attr.config & 0xFF,
            ) == (4, 0)
            return attr.type != perf_event.TYPE_SOFTWARE and not (fixed and self.fixed)

        # There is one fixed counter for instructions.
        instructions = sum(event.attr[:2] == (0, 1) for event in events) if self.fixed else 0
        return sum(general(event.attr) for event in events) + max(instructions - 1, 0)


class Recorder:
    """Drives a source as the sampling loop does, on the simulated kernel's time."""

    def __init__(self, kernel, plan, targets=(JOB,), writer=None, ticks=0):
        self.kernel, self.ticks = kernel, ticks
        self.writer = writer or Store(Path("test")).add_job(JobInfo("test", "run"))
        self.source = CounterSource(targets, plan=plan)

    def run(self, ticks, asleep=False):
        for _ in range(ticks):
            for _ in range(0 if asleep else 25):
                self.kernel.run(4_000_000)
            end = (self.ticks + 1) / 10
            self.writer.append("ticks", [TickEnd(self.ticks, round(end * 1e6))])
            self.source.read(Tick(self.ticks, end - 0.1, end), self.writer)
            self.ticks += 1

    def finish(self):
        self.source.close(self.writer)
        self.writer.update(elapsed_s=self.ticks / 10, finished=True)
        return self.writer.job()
