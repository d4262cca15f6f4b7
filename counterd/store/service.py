"""What the daemon, and a run of many ranks, add to a job file."""

from typing import Literal, NamedTuple

from counterd.store.facts import Count, Fact


class Overlap(NamedTuple):
    neighbour: str
    start_us: int
    end_us: int
    cpus: int
    shared_cpus: int
    same_user: bool


class Part(NamedTuple):
    """This record is one rank, or one node, of a larger job."""

    of: str  # equal in all parts of a job, though a later run may use it again
    kind: Literal["rank", "node"]
    rank: Count | None = None
    size: Count | None = None  # how many parts there should be


PART = Fact[Part]("part")
RANK = Fact[Count]("rank")
LOCAL_RANKS = Fact[Count]("local_ranks")  # of the job, on this node
