"""Expected against counted. Events become signals by today's tables, as they do for a job."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from counterd.classifiers.core.metrics import LEVEL_ONE, LINE_BYTES, SHARE_SLOTS, pipeline_shares
from counterd.classifiers.core.signals import UNITS, Recipes, compute_signals, parse_name
from counterd.collectors.counters.tables import for_core_type, load_table
from counterd.store.verifications import Comparison, Outcome, State, Trial, Verification
from counterd.verdict.processors import interpret_events
from counterd.verification.expectations import EXPECTATIONS, Expectation

# No count of these is known by itself. They are right if the shares are.
_PARTS_OF_SHARES = ("slots", "issued_slots", "ops_retired", "ops_speculated")
_LEVEL_ONE = tuple(SHARE_SLOTS[share] for share in LEVEL_ONE)
_HIDDEN_SIBLING = 0.5  # of a core, which is all that a virtual CPU can count on
NOT_COUNTED = "it was not counted, or not throughout"
_MEMORIES = ("dram_bytes", "mcdram_bytes")


def table_code(table: str | None, name: str) -> str | None:
    event = parse_name(name)
    events = for_core_type(load_table(table or "generic"), event.core_type).events
    return next((code for own, code in events.items() if parse_name(own).key == event.key), None)


class Comparer:
    """It reads only what was measured, so a file from another machine can be judged again."""

    def __init__(self, measured: Verification) -> None:
        self._measured = measured
        # What an event counted under an earlier code says nothing of today's.
        table, codes = measured.table, measured.codes
        self._names = tuple(n for n in measured.units if codes.get(n) == table_code(table, n))
        self._recipes: list[Recipes] = interpret_events(table, measured.processor, self._names)[1]
        self._counted = {signal for recipes in self._recipes for signal in recipes}

    def outcomes(self, trials: Sequence[Trial]) -> list[Outcome]:
        found: dict[str, list[Comparison]] = {}
        for trial in trials:
            for signal, comparison in self.compare(trial):
                found.setdefault(signal, []).append(comparison)
        outcomes = [Outcome(signal, _state(each), each) for signal, each in found.items()]
        if "slots" in self._counted:
            # Retiring slots can pass as a count alone, which says nothing of all slots.
            retiring, *stalled = (found.get(signal, []) for signal in _LEVEL_ONE)
            wrong = [each for each in retiring if each.state == "failed"]
            outcomes.append(Outcome("slots", _state(list(chain(wrong, *stalled))), ()))
        untried = [Comparison("", "not checked", reason="no kernel has a known count of it")]
        others = sorted(self._counted.difference(found, _PARTS_OF_SHARES))
        return outcomes + [Outcome(signal, "not checked", untried) for signal in others]

    def expectations(self, trial: Trial) -> list[Expectation]:
        expected = EXPECTATIONS.get(trial.kind, ())
        return [
            e for e in expected if trial.kind.startswith("gpu") or self._has(trial.core_type, e)
        ]

    def compare(self, trial: Trial) -> Iterator[tuple[str, Comparison]]:
        signals = self._signals(trial)
        kernel = f"{trial.kernel} on {trial.core_type}" if trial.core_type else trial.kernel
        for expected in self.expectations(trial):
            counted, base = _counted(expected, signals), _base(expected, trial, signals)
            reason = trial.problem or self._disturbance(expected, trial)
            if reason or counted is None or not base:
                reason = reason or NOT_COUNTED
                yield expected.signal, Comparison(kernel, "not checked", reason=reason)
                continue
            low, high = expected.low * base, expected.high * base
            if expected.quiet == "core" and self._measured.virtual:
                low *= _HIDDEN_SIBLING
            state: State = "passed" if low <= counted <= high else "failed"
            yield expected.signal, Comparison(kernel, state, low, high, counted)

    def _has(self, core_type: str, expected: Expectation) -> bool:
        """Whether this core type, or the socket, counts the signal."""
        # A share of level 1 may have no event of its own, and be what the others leave.
        is_share = expected.base == "slots" and expected.signal in _LEVEL_ONE
        recipes = (each.get("slots" if is_share else expected.signal) for each in self._recipes)
        names = (name for recipe in recipes if recipe for name in recipe.events)
        return any(parse_name(name).core_type in ("", core_type) for name in names)

    def _signals(self, trial: Trial) -> Mapping[str, float]:
        if trial.kind.startswith("gpu"):
            return trial.counts
        totals = {
            name: count * UNITS.get(self._measured.units[name], 1.0)
            for name, count in trial.counts.items()
            if name in self._names
        }
        return compute_signals(self._recipes, totals)

    def _disturbance(self, expected: Expectation, trial: Trial) -> str | None:
        if expected.quiet == "machine" and trial.machine_busy:
            return "other work was running"
        if expected.quiet == "machine" and trial.kind == "chase_l3" and self._measured.virtual:
            return "other virtual machines may share the cache"
        if expected.quiet and trial.sibling_busy:
            return "the core's other thread was busy"
        return None


def _counted(expected: Expectation, signals: Mapping[str, float]) -> float | None:
    if expected.base == "slots":
        shares = pipeline_shares(signals)
        share = next(
            (v for name, v in shares.items() if SHARE_SLOTS[name] == expected.signal), None
        )
        # Differences of events from different runs stray a little below zero, as for a job.
        return None if share is None else max(share, 0.0)
    if expected.signal not in signals:
        return None
    if expected.signal in _MEMORIES:  # either may serve the stream, or one as the other's cache
        return sum(signals.get(memory, 0.0) for memory in _MEMORIES)
    return max(signals[expected.signal], 0.0)


def _base(expected: Expectation, trial: Trial, signals: Mapping[str, float]) -> float:
    bases = {"slots": 1.0, "cycles": signals.get("cycles", 0.0), "lines": trial.amount / LINE_BYTES}
    return float(bases[expected.base] if expected.base in bases else getattr(trial, expected.base))


def _state(comparisons: Sequence[Comparison]) -> State:
    """Counting nothing where nothing happens proves little: a dead counter does that too."""
    if any(each.state == "failed" for each in comparisons):
        return "failed"
    proven = any(each.state == "passed" and each.low for each in comparisons)
    return "passed" if proven else "not checked"
