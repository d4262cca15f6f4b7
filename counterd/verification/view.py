"""A verification as text."""

from collections import Counter

from counterd.report.text import table
from counterd.store.verifications import Comparison, Verification


def comparison_table(result: Verification) -> str:
    rows = []
    for signal, state, comparisons in result.outcomes:
        for index, each in enumerate(comparisons or [Comparison("the top-down shares", state)]):
            verdict = f"{each.state}: {each.reason}" if each.reason else each.state
            expected = None if each.high is None else f"{each.low:.3g} to {each.high:.3g}"
            rows.append(("" if index else signal, each.kernel, expected, each.counted, verdict))
    return table(("Signal", "Kernel", "Expected", "Counted", "Result"), rows) if rows else ""


def summary_lines(result: Verification) -> list[str]:
    states = Counter(outcome.state for outcome in result.outcomes)
    tally = ", ".join(f"{count} {state}" for state, count in states.most_common())
    lines = [f"signals: {tally}" if tally else "nothing can be counted here", *result.remarks]
    if failed := ", ".join(result.standing.failed):
        lines.append(f"until they pass, these feed no label on this machine: {failed}")
    return lines
