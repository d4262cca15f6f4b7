"""The ranks or nodes of a parallel job, in sentences."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from counterd.base.words import duration, percent, plural
from counterd.verdict.parts import Ranks

MOST_LISTED, _MOST_LABELS = 12, 4


def ranks_heading(ranks: Ranks) -> str:
    return f"{ranks.kind.title()}s"


def rank_lines(ranks: Ranks) -> Iterator[str]:
    whole = plural(ranks.size or ranks.found, ranks.kind)
    labels = Counter(member.label for member in ranks.members).most_common(_MOST_LABELS)
    found = f"{ranks.found} of {whole}" if ranks.size and ranks.found < ranks.size else whole
    yield f"{found}: {', '.join(f'{count} {label}' for label, count in labels)}"
    if ranks.missing:
        yield f"missing, and in none of these figures: rank {_ranges(ranks.missing)}"
    if cut := [member.name for member in ranks.members if not member.finished]:
        yield f"still running, or cut short: {', '.join(cut[:MOST_LISTED])}"
    balance, communication = ranks.load_balance, ranks.communication_efficiency
    if balance and communication is not None:
        yield (
            f"parallel efficiency {percent(balance * communication)}: load balance"
            f" {percent(balance)}, communication efficiency {percent(communication)}"
        )
    straggler = ranks.straggling
    if ranks.imbalance and straggler and (most := straggler.work_s):
        yield (
            f"imbalance {ranks.imbalance:.2f}: the straggler, {straggler.name}, worked for"
            f" {duration(most)}; the mean is {duration(most / ranks.imbalance)}"
        )
    elif ranks.imbalance:
        yield f"no straggler: the busiest worked {percent(ranks.imbalance - 1)} over the mean"


def _ranges(numbers: list[int]) -> str:
    """As in `1-3, 7`. Within a run of numbers, each is equally far above its position."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join([*texts[:MOST_LISTED], "..."] if len(texts) > MOST_LISTED else texts)
