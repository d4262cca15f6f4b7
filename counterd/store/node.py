"""Rows of the tables about the rest of the node. schema/node.sql explains each column."""

from typing import NamedTuple


class NodeRow(NamedTuple):
    tick: int
    cpus: int
    busy_us: int
    steal_us: int = 0
    elsewhere_us: int = 0
    recorder_us: int = 0
    throttled_us: int = 0
    cpu_pressure_us: int | None = None
    memory_pressure_us: int | None = None
    io_pressure_us: int | None = None


class DiskRow(NamedTuple):
    tick: int
    disk: str
    read_bytes: int
    write_bytes: int
    queue_us: int
