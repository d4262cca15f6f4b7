"""Findings in words. `findings.toml` holds the sentences."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from string import Formatter
from typing import NamedTuple

from counterd.base.words import duration, percent, plural, size
from counterd.classifiers.findings.found import Found
from counterd.report.wording.lines import shortened, source_place
from counterd.report.wording.request import memory_option

_LANGUAGES = {
    "python": ("py", "ipynb", "<string>", "<stdin>"),
    "fortran": ("f", "for", "f77", "f90", "f95", "f03", "f08"),
    "cpp": ("cpp", "cc", "cxx", "hpp", "hh", "c++"),
    "rust": ("rs",),
}
_FORMS: dict[str, Callable[[float], str]] = {
    "percent": percent,
    "size": size,
    "duration": duration,
    "count": lambda value: f"{value:,.0f}",
    "tenths": lambda value: f"{value:.1f}",
    "factor": lambda value: f"{value:.1f} times",
    "cpus": lambda value: plural(value, "CPU"),
    "request": memory_option,
}


class Finding(NamedTuple):
    id: str
    text: str
    fix: str
    file: str | None
    line: int | None
    gain_at_most: float | None  # a speed-up
    share: float  # of the job's time that it concerns

    @property
    def in_full(self) -> str:
        most = f" At most {self.gain_at_most:g}x faster." if self.gain_at_most else ""
        return f"{self.text} {self.fix}{most}"


class _Quantities(Formatter):
    def format_field(self, value: float | str, format_spec: str) -> str:
        return value if isinstance(value, str) else _FORMS[format_spec](value)


@cache
def sentences() -> dict[str, dict[str, dict[str, str]]]:
    import tomllib  # a healthy job needs none

    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def finding_in_words(found: Found) -> Finding:
    words, where = sentences()[found.id][found.form or "usual"], found.where
    file, line = where[:2] if where else (None, None)
    suffix = (file or "").rpartition(".")[2].lower()
    language = next((name for name, suffixes in _LANGUAGES.items() if suffix in suffixes), "fix")
    subject = source_place(file, line) or (f"`{shortened(where.function)}`" if where else "It")
    text, fix = (
        _Quantities().format(each, share=found.share, **found.figures)
        for each in (words["text"], words.get(language, words["fix"]))
    )
    return Finding(found.id, f"{subject} {text}", fix, file, line, found.gain_at_most, found.share)
