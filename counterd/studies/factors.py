"""The factors of a space.

Inside the package a configuration is a row of floats: a number stands for itself, and a category
for its index. Each factor also maps its values to positions from 0 to 1, over which draws are even.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from counterd.base.errors import CounterdError

Floats = NDArray[np.float64]
Value = int | float | str | bool
MAX_CATEGORIES = 500
LARGEST_INTEGER = 2**53  # above it, floats skip integers


@dataclass(frozen=True)
class Factor(ABC):
    name: str

    @property
    @abstractmethod
    def count(self) -> float:
        """How many values it has; infinite for a float."""

    @property
    @abstractmethod
    def whole(self) -> bool:
        """Whether its values are integers."""

    @abstractmethod
    def at(self, positions: Floats) -> Floats:
        """The codes at these positions."""

    @abstractmethod
    def position(self, codes: Floats) -> Floats:
        """The reverse of `at`; for a discrete value, the middle of its share."""

    def value(self, code: float) -> Value:
        return int(code) if self.whole else float(code)

    def code(self, value: Any) -> float:
        try:
            if math.isfinite(number := float(value)):
                return number
        except (TypeError, ValueError):
            pass
        raise self._error(f"{value!r} is not a number")

    def column(self, codes: Floats) -> NDArray[Any]:
        """Values as constraints see them."""
        return codes

    def grid(self, most: int) -> Floats:
        """Up to `most` codes from the first to the last, evenly spread."""
        if self.count <= most:
            return self._all()
        return np.unique(self.at(np.linspace(0, 1, most)))

    def _all(self) -> Floats:
        return self.at((np.arange(self.count) + 0.5) / self.count)

    def _error(self, problem: str) -> CounterdError:
        return CounterdError(f"factor {self.name}: {problem}")


@dataclass(frozen=True)
class Float(Factor):
    """Any number from `low` to `high`. With `log`, each decade gets as many runs."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not math.isfinite(self.high - self.low) or self.low > self.high:
            raise self._error(f"{self.low} to {self.high} is no range; put the lower end first")
        if self.log and self.low <= 0:
            raise self._error(f"a log scale cannot start at {self.low}; start above 0")

    @property
    def count(self) -> float:
        return math.inf if self.low < self.high else 1

    @property
    def whole(self) -> bool:
        return False

    def at(self, positions: Floats) -> Floats:
        span = self.high - self.low
        if self.log:
            values = self.low * (self.high / self.low) ** positions
        else:
            values = self.low + span * positions
        if span:  # short enough to read on a command line, and still a million steps
            unit = np.minimum(values, span) if self.log else np.full_like(values, span)
            scale = 10.0 ** np.clip(6 - np.floor(np.log10(unit)), 0, 300)
            values = np.rint(values * scale) / scale
        return np.clip(values, self.low, self.high)

    def position(self, codes: Floats) -> Floats:
        if self.low == self.high:
            return np.full_like(codes, 0.5)
        if self.log:
            return np.log(np.maximum(codes / self.low, 1e-9)) / math.log(self.high / self.low)
        return (codes - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Integer(Factor):
    """`low`, `low + step`, ... up to `high`. With `log`, each octave gets about as many runs."""

    low: int
    high: int
    step: int = 1
    log: bool = False

    def __post_init__(self) -> None:
        Float(self.name, self.low, self.high, self.log)
        if any(end % 1 or abs(end) > LARGEST_INTEGER for end in (self.low, self.high, self.step)):
            raise self._error("min, max and step must be whole numbers of at most 2^53")
        if self.step < 1:
            raise self._error(f"the step is {self.step}; make it 1 or more")

    @property
    def count(self) -> float:
        return (self.high - self.low) // self.step + 1

    @property
    def whole(self) -> bool:
        return True

    @property
    def _end(self) -> float:
        return self.low + self.count * self.step

    def at(self, positions: Floats) -> Floats:
        if self.log:
            steps = (self.low * (self._end / self.low) ** positions - self.low) / self.step
        else:
            steps = positions * self.count
        return np.asarray(self.low + self.step * np.clip(np.floor(steps), 0, self.count - 1))

    def position(self, codes: Floats) -> Floats:
        return Float(self.name, self.low, self._end, self.log).position(codes + self.step / 2)

    def _all(self) -> Floats:
        return self.low + self.step * np.arange(self.count, dtype=float)


@dataclass(frozen=True)
class _Listed(Factor):
    values: Sequence[Any]

    def __post_init__(self) -> None:
        if not len(self.values):
            raise self._error("it has no values; list at least one")

    @property
    def count(self) -> float:
        return len(self.values)

    def _index(self, positions: Floats) -> NDArray[np.intp]:
        return np.clip((positions * self.count).astype(np.intp), 0, len(self.values) - 1)


@dataclass(frozen=True)
class Levels(_Listed):
    """Listed numbers, such as the powers of two. Neighbours are expected to behave alike."""

    def __post_init__(self) -> None:
        super().__post_init__()
        numbers = sorted({self.code(value) for value in self.values})
        object.__setattr__(self, "values", tuple(numbers))

    @cached_property
    def _numbers(self) -> Floats:
        return np.array(self.values)

    @cached_property
    def whole(self) -> bool:
        return all(value % 1 == 0 and abs(value) <= LARGEST_INTEGER for value in self.values)

    def at(self, positions: Floats) -> Floats:
        return self._numbers[self._index(positions)]

    def position(self, codes: Floats) -> Floats:
        return np.interp(codes, self._numbers, (np.arange(self.count) + 0.5) / self.count)

    def value(self, code: float) -> Value:
        return int(code) if code % 1 == 0 and abs(code) <= LARGEST_INTEGER else float(code)


@dataclass(frozen=True)
class Categorical(_Listed):
    """Values in no order, such as algorithms or compiler flags."""

    def __post_init__(self) -> None:
        super().__post_init__()
        distinct = {as_text(value): value for value in self.values}
        if len(distinct) > MAX_CATEGORIES:
            raise self._error(f"it has over {MAX_CATEGORIES} categories; drop it, or number them")
        object.__setattr__(self, "values", tuple(distinct.values()))

    @property
    def whole(self) -> bool:
        return False

    def at(self, positions: Floats) -> Floats:
        return self._index(positions).astype(float)

    def position(self, codes: Floats) -> Floats:
        return (codes + 0.5) / self.count

    def value(self, code: float) -> Value:
        value: Value = self.values[int(code)]
        return value

    def code(self, value: Any) -> float:
        # A table may differ in case.
        texts = [as_text(own) for own in self.values]
        for spell in (str, lambda text: text.strip().casefold(), _as_number):
            found = [i for i, text in enumerate(texts) if spell(text) == spell(as_text(value))]
            if len(found) == 1:
                return found[0]
        raise self._error(f"{value!r} is not one of its values: {', '.join(texts[:20])}")

    def column(self, codes: Floats) -> NDArray[Any]:
        return np.array(self.values, dtype=object)[codes.astype(np.intp)]


def _as_number(text: str) -> float:
    """A table's reader turns 3.10 into 3.1. NaN equals nothing."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def as_text(value: object) -> str:
    """A value as a command receives it."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_INTEGER:
        return str(int(value))
    return str(value)
