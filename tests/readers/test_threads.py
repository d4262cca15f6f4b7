"""`perf stat --per-thread` lists other threads, in another order, in each interval."""

from hypothesis import given
from hypothesis import strategies as st

THREADS = st.dictionaries(st.integers(1, 30), st.integers(0, 10**9), min_size=1)


@given(st.lists(st.tuples(THREADS, THREADS), min_size=1, max_size=6))
def test_each_event_is_summed_over_the_threads(load, intervals):
    events = "cycles", "instructions"
    text = "".join(
        f"{second:16.9f},solver-{thread},{count},,{event},1000,100.00,,\n"
        for second, interval in enumerate(intervals, 1)
        for event, counts in zip(events, interval, strict=True)
        for thread, count in counts.items()
    )
    ((_, found, _),) = load(text)
    totals = (sum(sum(each[n].values()) for each in intervals) for n in range(2))
    assert found == dict(zip(events, totals, strict=True))
