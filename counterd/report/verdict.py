"""The public verdict."""

from counterd.verdict.judgement import Verdict

__all__ = ["Verdict"]
