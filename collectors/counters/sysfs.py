"""The PMUs that the kernel offers, and how each packs an event into its config words."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from counterd.collectors.machine import parse_cpu_list
from counterd.collectors.perf_event import Attr

_WORDS = ("config", "config1", "config2")


class Pmu(NamedTuple):
    name: str
    type: int
    folder: Path

    def text(self, name: str) -> str | None:
        with suppress(OSError):
            return (self.folder / name).read_text().strip()
        return None

    def cpus(self, name: str) -> list[int] | None:
        """`cpus` lists the cores of one type; `cpumask`, one CPU for each socket."""
        text = self.text(name)
        return None if text is None else parse_cpu_list(text)

    def encode(self, terms: str) -> Attr:
        """Pack terms such as `event=0x3c,edge`, or the kernel's own name for an event."""
        words = dict.fromkeys(_WORDS, 0)
        pending = terms.split(",")
        while pending:
            field, has_value, text = pending.pop(0).strip().partition("=")
            if not has_value and (known := self.text(f"events/{field}")):
                pending[:0] = known.split(",")
            elif re.fullmatch(r"r[0-9a-fA-F]{1,16}", field):
                words["config"] |= int(field[1:], 16)
            elif field != "name":
                layout = f"{field}:0-63" if field in words else self.text(f"format/{field}")
                word, _, bits = (layout or "").partition(":")
                if word not in words:
                    raise ValueError(f"{self.name} has no event or field called {field!r}")
                words[word] |= _spread(field, text if has_value else "1", parse_cpu_list(bits))
        return Attr(self.type, words["config"], config1=words["config1"], config2=words["config2"])


def _spread(field: str, text: str, bits: list[int]) -> int:
    """A field need not be contiguous: AMD keeps bits 8 to 11 of an event at 32 to 35."""
    if not re.fullmatch(r"0[xX][0-9a-fA-F]+|[0-9]+", text):
        raise ValueError(f"{field}={text} is not a number")
    value = int(text, 16 if "x" in text.lower() else 10)
    if value >> len(bits):
        raise ValueError(f"{field}={text} does not fit in {len(bits)} bits")
    return sum((value >> index & 1) << bit for index, bit in enumerate(bits))


class Devices:
    """The folders under /sys/bus/event_source/devices."""

    def __init__(self, root: Path = Path("/")) -> None:
        self.root = root
        self._folders = {path.name: path for path in root.glob("sys/bus/event_source/devices/*")}
        # One for each core type. x86 with a single type has no `cpus` file.
        self.cores = [
            self._pmu(name)
            for name, folder in sorted(self._folders.items())
            if name in ("cpu", "cpum_cf") or (folder / "cpus").exists()
        ]

    def has_smt(self) -> bool:
        with suppress(OSError):
            return (self.root / "sys/devices/system/cpu/smt/active").read_text().strip() == "1"
        return False

    def boxes(self, family: str) -> list[Pmu]:
        """`uncore_imc` is uncore_imc_0, uncore_imc_1 and so on, but not uncore_imc_uclk_0."""
        pattern = re.compile(re.escape(family) + r"(_\d+)?")
        return [self._pmu(name) for name in sorted(self._folders) if pattern.fullmatch(name)]

    def _pmu(self, name: str) -> Pmu:
        return Pmu(name, int((self._folders[name] / "type").read_text()), self._folders[name])
