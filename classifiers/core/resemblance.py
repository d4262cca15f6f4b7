"""The references that behave most like a job, and the one that it is."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from operator import sub
from pathlib import Path
from typing import Any, Literal, NamedTuple

from counterd.classifiers.core.diagnosis import Basis
from counterd.classifiers.core.fingerprint import farthest_match, mismatch, outline
from counterd.classifiers.core.traits import RANKED, TRAITS, Profile, coordinates

SHIPPED = Path(__file__).with_name("references")
SAME_COUNTS, FEWEST_COUNTS = 0.1, 3  # without fingerprints: the largest gap, and over how many

Closeness = Literal["very close", "close", "somewhat like", "far"]
_DISTANCES: dict[Closeness, float] = {"very close": 0.35, "close": 0.55, "somewhat like": 0.9}
_T_DEGREES = 4
_ENOUGH_TRAITS, _COST_OF_IGNORANCE = 6, 1.0
PATTERNS = "dwarf/"  # these stand for a kind of computation, which no job can be
OFFICIAL = "official"  # how the variant of an official NPB program's profile begins
_BASES: tuple[Basis, ...] = ("accounting", "gpu", "counters", "sampling")  # least telling first
# Other programs' loops come near those of NPB, so a loose match needs one of the kernel's routines.
_TIGHT_MATCH = 0.7
_OUR_KERNELS = "counterd::npb::kernels::"  # as Numba names them
_ROUTINES = {
    "npb/bt": "binvcrhs|matmul_sub|[xyz]_solve",
    "npb/cg": "conj_grad",
    "npb/ep": "vranlc",
    "npb/ft": "fftz2|cfftz|cffts[123]",
    "npb/is": "rank|randlc",
    "npb/lu": "b[lu]ts|jac(ld|u)",
    "npb/mg": "psinv|rprj3",
    "npb/sp": "compute_rhs|[xyz]_solve",
    "npb/ua": "laplacian|transfb?",
}


@dataclass(frozen=True)
class Reference:
    """One measurement of a known program. Several may share a name."""

    name: str
    profile: Profile
    title: str = ""
    variant: str = ""  # the build, the size or the file
    # Only for an average over machines: how widely each trait varies, in its own units.
    spreads: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def coordinates(self) -> dict[str, float]:
        return coordinates(self.profile)

    @cached_property
    def outline(self) -> list[float] | None:
        return outline(self.profile)

    def __hash__(self) -> int:
        return hash(self.name)


class Resemblance(NamedTuple):
    name: str
    distance: float
    closeness: Closeness
    title: str
    basis: Basis  # the most telling kind of evidence that both had

    def in_doubt(self) -> "Resemblance":
        """Unlike programs can be near each other, so distance alone makes none close."""
        return self if self.closeness == "far" else self._replace(closeness="somewhat like")


def resemblances(profile: Profile, references: Sequence[Reference]) -> list[Resemblance]:
    """Each name once, the nearest first. A name is compared on the best evidence that it has."""
    job = coordinates(profile)
    best: dict[str, tuple[int, float, str]] = {}
    for basis, shared, members in _comparisons(tuple(job), tuple(references)):
        ours = [complex(job[name]) for name in shared]
        for each in members:
            found = -basis, _distance(ours, each), each.title
            if each.name not in best or found < best[each.name]:
                best[each.name] = found
    # Agreement in accounting alone says nothing beside agreement in what a program does.
    telling = {name: found for name, found in best.items() if _BASES[-found[0]] != "accounting"}
    nearest = sorted((telling or best).items(), key=lambda item: item[1][1])
    return [
        Resemblance(name, round(distance, 3), closeness(distance), title, _BASES[-basis])
        for name, (basis, distance, title) in nearest
    ]


def recognise(
    profile: Profile, references: Iterable[Reference], functions: Iterable[str | None] = ()
) -> str | None:
    """The reference that runs the same code or, where either has no samples, counts the same."""
    hot = " ".join(filter(None, functions))
    job, sampled = coordinates(profile), outline(profile)
    scores, farthest = [], farthest_match(profile) if sampled else 0
    for reference in references:
        if reference.name.startswith(PATTERNS):
            continue
        if sampled and reference.outline:
            if math.dist(sampled, reference.outline) <= farthest:
                score = mismatch(profile, reference.profile)
                if score < _TIGHT_MATCH or _may_run(reference.name, hot):
                    scores.append((score, reference.name))
        elif not reference.spreads:
            theirs = reference.coordinates
            counted = [n for n in job if n in theirs and TRAITS[n].basis == "counters"]
            if len(set(counted) - set(RANKED.values())) >= FEWEST_COUNTS:
                gap = math.dist([job[n] for n in counted], [theirs[n] for n in counted])
                scores.append((gap / math.sqrt(len(counted)) / SAME_COUNTS, reference.name))
    score, name = min(scores, default=(math.inf, ""))
    return name if score < 1 else None


def _may_run(name: str, functions: str) -> bool:
    if name not in _ROUTINES or _OUR_KERNELS in functions:
        return True
    return bool(re.search(rf"\b({_ROUTINES[name]})_?\b", functions))


class _Comparison(NamedTuple):
    """What does not depend on the job's values, since an archive's jobs have the same traits."""

    name: str
    title: str
    theirs: list[complex]  # each trait's value, and its width as the imaginary part
    cost: float


@lru_cache(maxsize=16)
def _comparisons(
    traits: tuple[str, ...], references: tuple[Reference, ...]
) -> list[tuple[int, tuple[str, ...], list[_Comparison]]]:
    """The references by their basis and the traits that they share with the job."""
    narrowest: dict[str, float] = {}
    for name, spread in (pair for reference in references for pair in reference.spreads.items()):
        narrowest[name] = min(spread, narrowest.get(name, spread))
    groups: dict[tuple[str, ...], list[_Comparison]] = {}
    for each in references:
        both = [name for name in traits if name in each.coordinates]
        # Where both have a rank, it replaces the raw counter.
        if shared := tuple(name for name in both if RANKED.get(name) not in both):
            widths = [each.spreads.get(name, 1.0) * math.sqrt(_T_DEGREES) for name in shared]
            # Agreement on a trait or two is no closeness.
            cost = _COST_OF_IGNORANCE * max(0, _ENOUGH_TRAITS - len(shared))
            cost += 2 * sum(
                math.log(each.spreads[n] / narrowest[n]) for n in shared if n in each.spreads
            )
            cost -= _surprise(math.prod(widths))
            theirs = list(map(complex, (each.coordinates[name] for name in shared), widths))
            comparison = _Comparison(each.name, each.title, theirs, cost)
            groups.setdefault(shared, []).append(comparison)
    return [
        (max(_BASES.index(TRAITS[name].basis) for name in shared), shared, members)
        for shared, members in groups.items()
    ]


def _distance(ours: Sequence[complex], other: _Comparison) -> float:
    """A root mean square, in which no single trait can outweigh all others.

    Each cost is the surprise under Student's t, so a trait that varies widely counts for less.
    """
    cost = other.cost + _surprise(abs(math.prod(map(sub, ours, other.theirs))))
    return math.sqrt(abs(cost) / max(len(ours), _ENOUGH_TRAITS))


def _surprise(hypotenuses: float) -> float:
    """From the product of each trait's hypotenuse of gap and width."""
    return 2 * (_T_DEGREES + 1) * math.log(hypotenuses)


def closeness(distance: float, limits: Mapping[Closeness, float] = _DISTANCES) -> Closeness:
    return next((grade for grade, limit in limits.items() if distance < limit), "far")


def pack(references: Sequence[Reference]) -> dict[str, Any]:
    """References as plain data that names each trait once."""
    traits = list(dict.fromkeys(name for reference in references for name in reference.profile))

    def row(values: Profile) -> list[float | None]:
        return [float(f"{values[name]:.3g}") if name in values else None for name in traits]

    entries = [
        {
            "name": each.name,
            "title": each.title,
            "variant": each.variant,
            "values": row(each.profile),
        }
        | ({"spreads": row(each.spreads)} if each.spreads else {})
        for each in references
    ]
    return {"traits": traits, "references": entries}


def unpack(packed: Mapping[str, Any]) -> list[Reference]:
    """Raises ValueError for anything that `pack` cannot have made."""

    def named(row: Sequence[float | None]) -> dict[str, float]:
        pairs = zip(packed["traits"], row, strict=bool(row))
        return {name: float(value) for name, value in pairs if value is not None}

    try:
        return [
            Reference(
                str(entry["name"]),
                named(entry["values"]),
                str(entry["title"]),
                str(entry["variant"]),
                named(entry.get("spreads", ())),
            )
            for entry in packed["references"]
        ]
    except (KeyError, TypeError) as error:
        raise ValueError("it holds no references") from error


@cache
def shipped() -> list[Reference]:
    """Those of every file in `references/`, each of which says where it comes from."""
    files = sorted(SHIPPED.glob("*.json"))
    return [each for file in files for each in unpack(json.loads(file.read_bytes()))]
