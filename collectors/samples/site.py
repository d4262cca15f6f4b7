"""What is known of a sampled address, on any architecture."""

from typing import NamedTuple


class Traits(NamedTuple):
    """The blamed instruction and its neighbourhood. All None where code is not decoded."""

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


class Turn(NamedTuple):
    """One turn of the loop around an access to large data."""

    stride: int | None = None
    moved_bytes: int | None = None
    cycles: int | None = None  # an estimate, for data in the nearest cache
    is_chained: bool | None = None  # the access's next address depends on what it loads


class Access(NamedTuple):
    """A sample's data address. A load may overwrite its own address, and leave only a hint."""

    address: int | None = None
    at_most: int | None = None  # bytes that its index can span
    table: int | None = None  # where the indexed array begins
