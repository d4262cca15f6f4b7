from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from counterd.recording.bursts import BurstPolicy


class Job:
    pass


def simulate(policy, jobs, seconds, cost):
    """The bursts that the policy gives, as (time, job)."""
    now, bursts = 10_000.0, []
    while (now := max(now, (burst := policy.next_burst(jobs, now)).due)) < 10_000 + seconds:
        policy.settle(burst, now, samples=60, cost=cost)
        bursts.append((now - 10_000, burst.job))
        now += 0.25
    return bursts


@given(st.integers(1, 30), st.floats(1, 50), st.floats(60, 600))
def test_the_allowance_holds_and_is_shared_evenly(count, per_s, cost):
    jobs = [Job() for _ in range(count)]
    bursts = simulate(BurstPolicy(per_s, 60), jobs, 1000, cost)
    assert per_s * 1000 - cost <= len(bursts) * cost <= per_s * 1000 + cost + 1
    turns = Counter(job for _, job in bursts)
    assert max(turns.values()) - min(turns[job] for job in jobs) <= 1


def test_new_jobs_get_their_first_samples_from_the_savings():
    jobs = [Job(), Job()]
    bursts = simulate(BurstPolicy(2, 60, saved_share=0.5), jobs, 50, 60)
    for job in jobs:
        assert 5 <= sum(each is job and at < 12 for at, each in bursts) <= 6
    assert not [at for at, _ in bursts if at > 12]
