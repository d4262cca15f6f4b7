"""What the daemon, and a run of many ranks, add to a job file."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from counterd.store.facts import Count, Fact


class Overlap(NamedTuple):
    neighbour: str
    start_us: int
    end_us: int
    cpus: int
    shared_cpus: int
    same_user: bool


class NeighbourCount(NamedTuple):
    """Of a job that had more neighbours than its `overlaps` name."""

    on_the_node: Count
    on_its_cpus: Count


class Part(NamedTuple):
    """This record is one rank, or one node, of a larger job."""

    of: str  # equal in all parts of a job, though a later run may use it again
    kind: Literal["rank", "node"]
    rank: Count | None = None
    size: Count | None = None  # how many parts there should be


class Segment(NamedTuple):
    """Shared memory that counts in a rank's peak, and may count in other ranks' too. In bytes."""

    size: Count
    resident: Count  # what the rank has touched
    proportional: Count  # the same, with each page divided among those who have


NEIGHBOUR_COUNT = Fact[NeighbourCount]("neighbour_count")
PART = Fact[Part]("part")
RANK = Fact[Count]("rank")
LOCAL_RANKS = Fact[Count]("local_ranks")  # of the job, on this node
SEGMENTS = Fact[Mapping[str, Segment]]("segments")  # by device and inode
