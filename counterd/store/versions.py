"""The format's history: what each version added to the one before it.

To add a table, define it in `schema/` and append a step that names it. That raises the version.
`migrations` applies the steps to a file that is written, and `presenting` imitates them for one
that is only read. Never change a step that has been released.
"""

from typing import NamedTuple


class NewColumn(NamedTuple):
    """In `schema/`, it stands last in its table, where a migration puts it."""

    table: str
    name: str
    value: str = "NULL"  # SQL over a row's other columns, for the rows that are there already


class Step(NamedTuple):
    name: str
    tables: tuple[str, ...] = ()
    columns: tuple[NewColumn, ...] = ()
    views: tuple[str, ...] = ()  # new or changed


# Slurm reports a job that it killed for its memory as ended by signal 125.
_ENDING = """CASE WHEN exit_code >= 0 THEN 'exit' WHEN exit_code = -125 THEN 'out-of-memory'
    WHEN exit_code < 0 THEN 'signal' END"""

_OF_SITES = (
    "locals",
    "spills",
    "scalars",
    "vectors",
    "vector_bits",
    "is_plain",
    "spins",
    "loop_total",
    "loop_loads",
    "loop_stores",
    "adds",
    "subtracts",
    "multiplies",
    "fused",
    "roots",
    "shuffles",
    "selects",
    "lookups",
    "block_depth",
    "follows_test",
    "stride",
    "turn_bytes",
    "turn_cycles",
    "is_chained",
    "sharing",
)

FIRST_VERSION = 1
STEPS = [
    Step(
        "say how a job ended, keep mapped files apart from its memory, and keep stacks and waits",
        tables=("modules", "frames", "symbols", "frame_lines", "stacks", "waits", "stack_samples"),
        columns=(
            NewColumn("jobs", "ended", _ENDING),
            NewColumn("usage", "mapped_kb"),
            *(NewColumn("sites", name) for name in _OF_SITES),
        ),
        views=("usage_by_time",),
    ),
]
FORMAT_VERSION = FIRST_VERSION + len(STEPS)


def steps_after(version: int) -> dict[int, Step]:
    """The steps that a file of this version lacks, by the version that each leads to."""
    return dict(enumerate(STEPS[version - FIRST_VERSION :], version + 1))
