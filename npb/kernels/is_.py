"""IS: ranking integer keys, by scattering them into buckets and counting each bucket."""

import numpy as np

from counterd.npb.kernels.jit import Integers, compiled, internal
from counterd.npb.kernels.random import SEED, draw
from counterd.npb.kernels.team import Member, Team, barrier, share
from counterd.npb.problems import IS, IS_STEPS
from counterd.npb.reference_values import IS_RANKS


@compiled
def draw_keys(keys: Integers, key_range: int, state: int) -> None:
    for i in range(len(keys)):
        total = 0.0
        for _ in range(4):
            state, number = draw(state)
            total += number
        keys[i] = int(key_range // 4 * total)


@internal
def scatter(
    member: Member, keys: Integers, shift: int, sizes: Integers, ends: Integers, grouped: Integers
) -> None:
    """Group the keys by bucket. The last member's `ends` become the ends of the buckets."""
    first, last = share(member, len(keys))
    own_keys, own_sizes, cursors = keys[first:last], sizes[member.rank], ends[member.rank]
    own_sizes[:] = 0
    for key in own_keys:
        own_sizes[np.uint32(key >> shift)] += 1
    barrier(member)
    start = 0
    for bucket in range(len(cursors)):
        for rank in range(member.size):
            if rank == member.rank:
                cursors[bucket] = start
            start += sizes[rank, bucket]
    for key in own_keys:
        bucket_of_key = np.uint32(key >> shift)
        place = cursors[bucket_of_key]
        cursors[bucket_of_key] = place + 1
        grouped[place] = key
    barrier(member)


@compiled
def rank_keys(
    member: Member,
    keys: Integers,
    grouped: Integers,
    ranks: Integers,
    shift: int,
    sizes: Integers,
    ends: Integers,
    probes: Integers,
    smaller: Integers,
) -> None:
    """Leave in ranks[key] the number of keys up to it; note at each step those below the probes."""
    for step in range(1, len(smaller) + 1):
        if member.rank == 0:
            keys[step], keys[step + IS_STEPS] = step, len(ranks) - step
        barrier(member)
        scatter(member, keys, shift, sizes, ends, grouped)
        # Threads take buckets in turn, because the middle buckets are the fullest.
        for bucket in range(member.rank, ends.shape[1], member.size):
            start = np.int64(ends[-1, bucket - 1]) if bucket else 0
            counts = ranks[bucket << shift : (bucket + 1) << shift]
            counts[:] = 0
            for key in grouped[start : ends[-1, bucket]]:
                ranks[key] += 1
            for i in range(len(counts)):
                start += counts[i]
                counts[i] = start
        barrier(member)
        if member.rank == 0:
            for i in range(len(probes)):
                smaller[step - 1, i] = ranks[keys[probes[i]] - 1]


@compiled
def place_by_rank(keys: Integers, ranks: Integers, ordered: Integers) -> bool:
    """Sort the keys by their ranks, which are used up. False if a rank is impossible."""
    for key in keys:
        if not 0 < ranks[key] <= len(ordered):
            return False
        ranks[key] -= 1
        ordered[ranks[key]] = key
    return True


class Benchmark:
    def __init__(self, size_class: str, team: Team) -> None:
        self.team = team
        count, key_range, buckets = IS[size_class]
        self.keys, self.grouped = team.zeros(count, np.uint32), team.zeros(count, np.uint32)
        self.ranks = team.zeros(key_range, np.uint32)
        draw_keys(self.keys, key_range, SEED)
        self.first_keys = self.keys[: 2 * IS_STEPS + 1].copy()
        probes, bases, slopes = np.array(IS_RANKS[size_class]).T.copy()
        self.expected = bases + np.outer(np.arange(1, IS_STEPS + 1), slopes)
        self.smaller = np.zeros_like(self.expected)
        shift = (key_range // buckets).bit_length() - 1
        sizes, ends = np.zeros((2, team.size, buckets), np.uint32)
        self.problem = (self.keys, self.grouped, self.ranks, shift, sizes, ends, probes)
        team.run(rank_keys, *self.problem, self.smaller[:1])

    def reset(self) -> None:
        self.keys[: len(self.first_keys)] = self.first_keys
        self.smaller.fill(0)

    def run(self) -> None:
        self.team.run(rank_keys, *self.problem, self.smaller)

    def verify(self) -> bool:
        ordered = self.keys.copy()
        return (
            np.array_equal(self.smaller, self.expected)
            and place_by_rank(self.grouped, self.ranks.copy(), ordered)
            and bool(np.all(ordered[:-1] <= ordered[1:]))
        )
