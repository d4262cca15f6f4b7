"""What the scheduler gave the job in vain. It follows `findings`, which may explain it."""

from counterd.verdict.reservations import with_unused
from counterd.verdict.step import Stage, Step

STEP = Step(Stage.ADVISE, lambda _, judgement: with_unused(judgement))
