"""Every record that a judgement can hold has its sentence."""

from dataclasses import replace
from enum import Enum
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterd.classifiers.core import evidence, limits
from counterd.report.judging import judge
from counterd.report.terminal import verdict_text
from counterd.report.wording.advice import advice_sentences, next_step_sentence
from counterd.report.wording.evidence import evidence_sentence
from counterd.report.wording.gaps import gap_sentence, remark_sentence
from counterd.store.writer import Store
from counterd.verdict import statements
from tests.report.stories import tell

WORDING = {
    evidence.Evidence: evidence_sentence,
    statements.Advice: advice_sentences,
    statements.NextStep: next_step_sentence,
    statements.Gap: gap_sentence,
    statements.Remark: remark_sentence,
}
KINDS = [
    (member, words)
    for union, words in WORDING.items()
    for kind in get_args(union)
    if issubclass(kind, Enum)
    for member in kind
]


# mypy checks that each record with figures has its case.
@pytest.mark.parametrize(("member", "words"), KINDS, ids=[member.name for member, _ in KINDS])
def test_every_kind_has_a_sentence(member, words):
    assert words(member)


def test_every_share_that_a_rule_reports_has_words():
    sampled = "branch", "sync", "communication"
    facts = [evidence.ShareOfSamples(label, 0.5) for label in sampled]
    facts += [evidence.ShareOfTime(label, 0.5) for label in limits.PARTS.values()]
    sentences = set(map(evidence_sentence, facts))
    assert len(sentences) == len(facts)
    assert not any("None" in sentence for sentence in sentences)


@pytest.mark.parametrize(
    ("count", "named"), [(5, "e0, e1, e2, e3, e4"), (6, "e0, e1, e2, e3 and 2 more")]
)
def test_a_long_list_of_events_is_cut(count, named):
    gap = statements.AbsentEvents("not-counted", tuple(f"e{n}" for n in range(count)))
    assert gap_sentence(gap) == f"{named}: not counted"


def test_a_jobs_name_cannot_steer_the_terminal():
    verdict = judge(tell(Store(None), "\x1b[2Jx\n").job())
    text = verdict_text(replace(verdict, evidence=("\x07",)))
    assert text.replace("\n", "").isprintable()
    assert text.startswith("\\x1b[2Jx\\n")


@settings(max_examples=30, derandomize=True)
@given(st.integers(-300, 300))
def test_any_exit_code_is_told(code):
    verdict = replace(judge(tell(Store(None)).job()), exit_code=code)
    assert (f"exit {code}" if code >= 0 else f"signal {-code}") in verdict_text(verdict)
