"""The public verdict."""

from dataclasses import fields

from counterd.base.plain import plain
from counterd.report.worded import WordedVerdict


class Verdict(WordedVerdict):
    """What counterd says of a job. docs/commands.md describes each field. None means not known."""

    def to_dict(self) -> dict[str, object]:
        """As `counterd classify --json` prints it."""
        return {each.name: plain(getattr(self, each.name)) for each in fields(self)}

    def __str__(self) -> str:
        from counterd.report.terminal import verdict_text

        return verdict_text(self)

    def _repr_html_(self) -> str:
        from counterd.report.notebook import verdict_html

        return verdict_html(self)
