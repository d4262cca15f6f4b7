"""What a program's hot code is made of, which tells one program from another.

No name of a file or of a function goes into it, and the size of the data hardly does.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from counterd.classifiers.core.traits import Profile

FEWEST_SAMPLES = 10
_ALLOWED, _ALLOWED_PER_DOUBLING = 1.17, 0.07  # in spreads
_NOISIEST_SAMPLES = 40  # fewer samples than this earn no more allowance
# Among the instructions around a sample.
_MANY_FLOATS, _MANY_BRANCHES, _MANY_STORES, _FEW_INTEGERS = 8, 3, 4, 2
_LINE_BYTES, _KIB = 64, 1024
_MOST_BLOCKS_PER_SAMPLE = 10  # bounds the code's size where no two samples share a block


class Spot(NamedTuple):
    """A sampled instruction, with the time that its samples stand for."""

    time: float
    squares: float  # the sum of the squares of each sample's time
    library: str
    place: int
    kind: str
    pattern: str | None
    total: int  # the instructions around it; the rest count those of each kind
    move: int
    integer: int
    floating: int
    divide: int
    branch: int
    load: int
    store: int


# For each feature, how it varies with compiler flags and problem size, and with one sample.
# Shares are compared as square roots. benchmarks/recognition.py --spreads measures these.
SPREADS = {
    "on_move": (0.083, 0.60),
    "on_integer": (0.068, 0.93),
    "on_float": (0.072, 0.65),
    "on_divide": (0.027, 0.23),
    "on_branch": (0.027, 0.35),
    "on_irregular": (0.109, 0.90),
    "on_strided": (0.093, 1.11),
    "near_move": (0.042, 0.14),
    "near_integer": (0.062, 0.18),
    "near_float": (0.038, 0.20),
    "near_divide": (0.018, 0.05),
    "near_branch": (0.034, 0.19),
    "near_load": (0.051, 0.12),
    "near_store": (0.039, 0.14),
    "amid_no_float": (0.065, 0.48),
    "amid_floats": (0.097, 0.43),
    "amid_divides": (0.071, 0.24),
    "amid_no_branch": (0.127, 0.43),
    "amid_branches": (0.111, 0.46),
    "amid_no_store": (0.119, 0.56),
    "amid_stores": (0.108, 0.48),
    "amid_few_integers": (0.139, 0.56),
    "code_lines": (0.458, 3.02),
    "code_kib": (0.256, 1.50),
}


def fingerprint(spots: Sequence[Spot]) -> dict[str, float]:
    """Shares of time, the size of the hot code, and the effective number of `samples`."""
    time = sum(spot.time for spot in spots)
    samples = time**2 / sum(spot.squares for spot in spots) if time else 0
    if samples < FEWEST_SAMPLES:
        return {}
    sums = dict.fromkeys(SPREADS, 0.0)
    for spot in spots:
        for name, value in _features(spot).items():
            sums[name] += value * spot.time / time
    sizes = {"code_lines": _code_size(spots, _LINE_BYTES), "code_kib": _code_size(spots, _KIB)}
    return sums | sizes | {"samples": round(samples)}


def mismatch(job: Profile, reference: Profile) -> float:
    """Under 1 for two runs of one program, built alike or nearly so."""
    noise = sum(0.5 / max(each["samples"], _NOISIEST_SAMPLES) for each in (job, reference))
    total = 0.0
    for name, (spread, of_one_sample) in SPREADS.items():
        ours, theirs = job[name], reference[name]
        gap = ours - theirs if name.startswith("code") else math.sqrt(ours) - math.sqrt(theirs)
        total += gap * gap / (spread * spread + noise * of_one_sample * of_one_sample)
    return math.sqrt(total / len(SPREADS)) / _allowed(job)


def outline(profile: Profile) -> list[float] | None:
    """The fingerprint, if there is one, in units of the widest spread that any job is allowed."""
    if not has_fingerprint(profile):
        return None
    return [
        (profile[name] if name.startswith("code") else math.sqrt(profile[name]))
        / math.sqrt(spread**2 + of_one_sample**2 / _NOISIEST_SAMPLES)
        for name, (spread, of_one_sample) in SPREADS.items()
    ]


def farthest_match(job: Profile) -> float:
    """As a distance between outlines. It rules out most references faster than `mismatch`."""
    return _allowed(job) * math.sqrt(len(SPREADS))


def _allowed(job: Profile) -> float:
    """Tight loops are much alike in many programs; a large body of hot code is seldom matched."""
    return _ALLOWED + _ALLOWED_PER_DOUBLING * job["code_lines"]


def has_fingerprint(profile: Profile) -> bool:
    return "samples" in profile and profile.keys() >= SPREADS.keys()


def _features(spot: Spot) -> dict[str, float]:
    return {
        **{f"on_{word}": 1 for word in (spot.kind, spot.pattern) if f"on_{word}" in SPREADS},
        "near_move": spot.move / spot.total,
        "near_integer": spot.integer / spot.total,
        "near_float": spot.floating / spot.total,
        "near_divide": spot.divide / spot.total,
        "near_branch": spot.branch / spot.total,
        "near_load": spot.load / spot.total,
        "near_store": spot.store / spot.total,
        "amid_no_float": spot.floating + spot.divide == 0,
        "amid_floats": spot.floating >= _MANY_FLOATS,
        "amid_divides": spot.divide > 0,
        "amid_no_branch": spot.branch == 0,
        "amid_branches": spot.branch >= _MANY_BRANCHES,
        "amid_no_store": spot.store == 0,
        "amid_stores": spot.store >= _MANY_STORES,
        "amid_few_integers": spot.integer <= _FEW_INTEGERS,
    }


def _code_size(spots: Sequence[Spot], block_bytes: int) -> float:
    """log2 of the blocks of code in use, from the chance that two samples share one.

    Unlike a count of the blocks seen, this does not grow with the number of samples.
    """
    blocks: dict[tuple[str, int], float] = defaultdict(float)
    for spot in spots:
        blocks[spot.library, spot.place // block_bytes] += spot.time
    square = sum(blocks.values()) ** 2
    with_itself = sum(spot.squares for spot in spots) / square
    shared = sum(time**2 for time in blocks.values()) / square - with_itself
    return max(
        0.0, -math.log2(max(shared / (1 - with_itself), with_itself / _MOST_BLOCKS_PER_SAMPLE))
    )
