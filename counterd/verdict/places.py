"""A job's time by the place that it belongs to: the user's line, or else the running function."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial

from counterd.classifiers.core import limits, sampling
from counterd.classifiers.core.costs import CostModel
from counterd.classifiers.core.labels import Label
from counterd.classifiers.core.runtimes import interpreter_of
from counterd.classifiers.core.tally import Hit, Tally, tally
from counterd.store.reader import Job
from counterd.store.stacks import WaitKind, WaitRow
from counterd.verdict.call_tree import CallTree, Frame
from counterd.verdict.callers import Callers
from counterd.verdict.machine import caches_of, cost_model_of
from counterd.verdict.parts import Phase
from counterd.verdict.stack_times import Piece, Pool, State, pools_of
from counterd.verdict.timeline import Window, resident_in

_WAIT_LABELS = dict[WaitKind, Label](
    file="io", socket="io", pipe="io", lock="sync", sleep="idle", child="idle", gpu="idle"
)
_MOST_OF_A_PHASE, _MAJORITY = 0.75, 0.5


class Place:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.samples = 0
        self.by_state = defaultdict[State, float](float)
        self.by_phase = defaultdict[int, float](float)
        self.by_wait = defaultdict[int, float](float)
        self.sampled_s = self.interpreted_s = 0.0
        self.sites = defaultdict[int, Counter[int]](Counter)  # samples by pool

    @property
    def seconds(self) -> float:
        return sum(self.by_state.values())


class Portion:
    seconds = cpu_s = 0.0
    samples = 0


class Places:
    def __init__(self, job: Job, windows: Sequence[Window], phases: Sequence[Phase]) -> None:
        self._job, self._windows, self._phases = job, windows, phases
        self.tree = CallTree(job)
        self.waits = {row.wait: row for row in job.rows("waits", WaitRow)}
        self.pools = list(pools_of(job, self.tree, windows, phases))
        self.samples = sum(piece.samples for pool in self.pools for piece in pool.pieces)
        self.by_key: dict[object, Place] = {}
        # By stack, the frame that its time goes to, state, site and wait.
        self.portions = defaultdict[tuple[int, Frame, State, int, int], Portion](Portion)
        callers = Callers(job, self.tree)
        for number, pool in enumerate(self.pools):
            waiting = cache(partial(callers.during, pool))
            time = limits.total([window.time for window in pool.windows])
            threads = (time.user_cpu_s + time.system_cpu_s) / (time.user + time.system or 1)
            for piece, frame, seconds in self._owners(pool):
                # Findings keep to `frame`: they cannot tell what the caller's line has a say in.
                is_orphan = not (frame.is_own or piece.wait)
                lines = waiting(self.tree.chains[piece.stack].program) if is_orphan else None
                parts = _shared(piece, seconds, lines) if lines else [(piece, frame, seconds)]
                for part, line, part_s in parts:
                    self._add(self.place_at(line), number, part, part_s)
                portion = self.portions[piece.stack, frame, piece.state, piece.site, piece.wait]
                portion.seconds += seconds
                portion.cpu_s += 0.0 if piece.wait else threads * piece.seconds
                portion.samples += piece.samples

    def place_at(self, frame: Frame) -> Place:
        """The functions that share a line, such as a comprehension's, count as one."""
        key = (frame.file, frame.line) if frame.is_own and frame.line else frame[:2]
        if key not in self.by_key:
            self.by_key[key] = Place(frame)
        return self.by_key[key]

    def frame_of(self, stack: int) -> Frame:
        return self.tree.chains[stack].own or self.tree.leaf(stack)

    def wait_label(self, wait: int) -> Label:
        return _WAIT_LABELS[self.waits[wait].kind]

    def main_wait(self, place: Place) -> WaitKind | None:
        """If it mostly waits."""
        if sum(place.by_wait.values()) <= _MAJORITY * place.seconds:
            return None
        return self.waits[max(place.by_wait, key=place.by_wait.__getitem__)].kind

    def label(self, place: Place) -> Label:
        if kind := self.main_wait(place):
            return _WAIT_LABELS[kind]
        state = max(place.by_state, key=place.by_state.__getitem__, default=None)
        if state is None or place.by_state[state] <= _MAJORITY * place.seconds:
            return "mixed"
        phase = max(place.by_phase, key=place.by_phase.__getitem__)
        label = self._phases[phase].label
        if place.by_phase[phase] > _MOST_OF_A_PHASE * max(self._phase_s[phase], place.seconds):
            return label  # which counters and accounting have had their say in
        if state == "kernel":
            return label if label in ("io", "communication") else "kernel"
        return self.running_label(place)

    def running_label(self, place: Place) -> Label:
        """Of its own code, by its samples alone."""
        caches, total = caches_of(self._job), Tally()
        for number, counts in place.sites.items():
            windows, known = self.pools[number].windows, self._hits[number]
            hits = [known[site]._replace(samples=n) for site, n in counts.items() if site in known]
            user_us = 1e6 * sum(window.time.user for window in windows) * counts.total()
            user_us /= sum(piece.samples for piece in self.pools[number].pieces) or 1
            footprint = max(window.footprint for window in windows)
            resident = resident_in(self._job, windows)
            total.add(tally(hits, user_us, caches, footprint, resident))
        return sampling.judge(total, caches, self._model).label

    @cached_property
    def _model(self) -> CostModel:
        return cost_model_of(self._job)

    @cached_property
    def _hits(self) -> list[dict[int, Hit]]:
        return [pool.hits() for pool in self.pools]

    @cached_property
    def _phase_s(self) -> list[float]:
        return [
            sum(each.time.own for each in self._windows if each.first_tick in range(*phase.ticks))
            for phase in self._phases
        ]

    def _owners(self, pool: Pool) -> Iterator[tuple[Piece, Frame, float]]:
        """A library's own threads, and cut stacks, lead to no line of the user's.

        Their time goes to the lines that were in the same library or kind of wait meanwhile.
        That of threads which only spin in a pool goes to the threads that worked.
        """
        chains, hits = self.tree.chains, pool.hits()
        callers = defaultdict[object, dict[Frame, float]](lambda: defaultdict(float))
        working = []
        for piece in pool.pieces:
            chain = chains[piece.stack]
            if chain.own:
                callers[self._what_it_uses(piece)][chain.own] += piece.seconds
            if chain.own or piece.site not in hits or hits[piece.site].code.waits_for != "sync":
                working.append(piece)
        if not callers:
            working = pool.pieces
        scale = sum(p.seconds for p in pool.pieces) / (sum(p.seconds for p in working) or 1)
        for piece in working:
            chain, seconds = chains[piece.stack], scale * piece.seconds
            is_helper = not piece.wait and chain.library and not interpreter_of(chain.library)
            lenders = callers.get(self._what_it_uses(piece)) if chain.is_cut or is_helper else None
            if chain.own or not lenders:
                yield piece, self.frame_of(piece.stack), seconds
            else:
                yield from _shared(piece, seconds, lenders)

    def _what_it_uses(self, piece: Piece) -> tuple[str, int | str | None]:
        chain = self.tree.chains[piece.stack]
        kind = piece.wait and self.waits[piece.wait].kind
        return chain.program, kind or chain.library or piece.stack

    def _add(self, place: Place, pool: int, piece: Piece, seconds: float) -> None:
        place.samples += piece.samples
        place.by_state[piece.state] += seconds
        place.by_phase[self.pools[pool].phase] += seconds
        if piece.wait:
            place.by_wait[piece.wait] += seconds
        if piece.site and piece.samples:
            library = self.tree.chains[piece.stack].library
            place.sites[pool][piece.site] += piece.samples
            place.sampled_s += seconds
            place.interpreted_s += seconds if library and interpreter_of(library) else 0.0


def _shared(
    piece: Piece, seconds: float, weights: dict[Frame, float]
) -> Iterator[tuple[Piece, Frame, float]]:
    total, main = sum(weights.values()), max(weights, key=weights.__getitem__)
    for frame, weight in weights.items():
        part = piece._replace(
            seconds=piece.seconds * weight / total, samples=piece.samples if frame is main else 0
        )
        yield part, frame, seconds * weight / total
