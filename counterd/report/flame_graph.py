"""Weighted stacks as the data that templates/flame_graph.js draws."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from counterd.report.colours import colours

MOST_BOXES = 8000
_LONGEST_NAME = 400
_MIXED = "mixed"
_FEWEST_SAMPLES = 5  # for a box's share to be given


class Box(NamedTuple):
    """A frame. Frames that are equal, and have equal callers, are drawn as one box."""

    name: str
    place: str = ""  # a file and line, or a library
    is_own: bool = False


class WeightedStack(NamedTuple):
    boxes: Sequence[Box]  # outermost first
    weight: float
    samples: int
    cause: str = ""  # a label, which gives the colour
    phase: int = 0


def flame_graph(
    stacks: Iterable[WeightedStack],
    *,
    unit: str,
    phases: Sequence[str] = (),
    most_boxes: int = MOST_BOXES,
) -> dict[str, object]:
    """`phases` names the stacks' phases. Beyond `most_boxes`, the thinnest join their callers."""
    numbers: dict[tuple[int, Box], int] = {}  # by caller, of which the root is 0
    ends = []
    for stack in stacks:
        node = 0
        for box in stack.boxes:
            node = numbers.setdefault((node, box), len(numbers) + 1)
        if stack.weight > 0:
            ends.append((node, stack))
    callers = [0, *(caller for caller, _ in numbers)]
    kept = _widest(callers, ends, most_boxes)

    boxes: dict[Box, int] = {}
    nodes, drawn_as = list[tuple[int, int]](), [0]
    for (caller, box), node in numbers.items():
        if node in kept:
            nodes.append((drawn_as[caller], boxes.setdefault(box, len(boxes))))
        drawn_as.append(len(nodes) if node in kept else drawn_as[caller])

    causes = list(dict.fromkeys([*(stack.cause for _, stack in ends), _MIXED]))
    weights, samples = defaultdict[tuple[int, int, int], float](float), Counter[object]()
    for node, stack in ends:
        key = drawn_as[node], stack.phase, causes.index(stack.cause)
        weights[key] += stack.weight
        samples[key] += stack.samples
    return {
        "unit": unit,
        "phases": list(phases),
        "causes": list(zip(causes, colours(causes), strict=True)),
        "mixed": causes.index(_MIXED),
        "fewestSamples": _FEWEST_SAMPLES,
        "boxes": [(box.name[:_LONGEST_NAME], box.place, int(box.is_own)) for box in boxes],
        "nodes": nodes,
        "weights": [(*key, float(f"{each:.5g}"), samples[key]) for key, each in weights.items()],
    }


def _widest(callers: list[int], ends: list[tuple[int, WeightedStack]], most: int) -> set[int]:
    """By their share of any phase, so that a short phase keeps its detail."""
    if len(callers) <= most:
        return set(range(len(callers)))
    by_phase = defaultdict[int, dict[int, float]](lambda: defaultdict(float))
    for node, stack in ends:
        weights = by_phase[stack.phase]
        weights[0] += stack.weight
        while node:
            weights[node] += stack.weight
            node = callers[node]
    widths = [0.0] * len(callers)
    for weights in by_phase.values():
        for node, weight in weights.items():
            widths[node] = max(widths[node], weight / weights[0])
    # A caller is at least as wide as what it calls, and comes before it.
    return set(sorted(range(len(callers)), key=lambda node: -widths[node])[:most])
