"""The rows of `schema/samples.sql`."""

from typing import NamedTuple


class FunctionRow(NamedTuple):
    function: int
    library: str
    name: str | None
    caller: str | None


class SiteRow(NamedTuple):
    site: int
    function: int
    place: int
    pattern: str | None = None
    kind: str | None = None
    entered_indirectly: bool | None = None
    jumps_from: int | None = None
    falls_from: int | None = None
    near_total: int | None = None
    near_move: int | None = None
    near_integer: int | None = None
    near_float: int | None = None
    near_divide: int | None = None
    near_branch: int | None = None
    near_sync: int | None = None
    near_load: int | None = None
    near_store: int | None = None
    locals: int | None = None
    spills: int | None = None
    scalars: int | None = None
    vectors: int | None = None
    vector_bits: int | None = None
    is_plain: bool | None = None
    spins: bool | None = None
    loop_total: int | None = None
    loop_loads: int | None = None
    loop_stores: int | None = None
    adds: int | None = None
    subtracts: int | None = None
    multiplies: int | None = None
    fused: int | None = None
    roots: int | None = None
    shuffles: int | None = None
    selects: int | None = None
    lookups: int | None = None
    block_depth: int | None = None
    follows_test: bool | None = None
    stride: int | None = None
    turn_bytes: int | None = None
    turn_cycles: int | None = None
    is_chained: bool | None = None
    sharing: str | None = None


class SampleRow(NamedTuple):
    tick: int
    site: int
    samples: int
    reach_kb: int | None


class FootprintRow(NamedTuple):
    tick: int
    footprint_kb: int
