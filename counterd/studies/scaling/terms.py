"""Terms of a model: the shapes tried for each variable, their products, and how they print."""

import keyword
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import groupby, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.inputs.expressions import Expression

Floats = NDArray[np.float64]
Columns = Mapping[str, Floats]


class Factor(NamedTuple):
    """One expression over another; either may be empty."""

    above: str = ""
    below: str = ""


class Term(NamedTuple):
    """A product of factors, which is zero where the condition `where` does not hold."""

    factors: tuple[Factor, ...] = ()
    where: str = ""

    @property
    def text(self) -> str:
        return _text(self)

    def times(self, coefficient: str) -> str:
        above = "*".join(filter(None, [coefficient, *(factor.above for factor in self.factors)]))
        return "/".join([above or "1", *(factor.below for factor in self.factors if factor.below)])


@lru_cache(maxsize=4096)
def _text(term: Term) -> str:
    return term.times("")


CONSTANT = Term()

_MOST_REMEMBERED = 500  # values in the columns
LEVELS_FOR_STEPS = 8  # fewer values cannot tell a staircase from its curve
# Simplest first: of shapes that fit alike, the earliest is kept.
# fmt: off
SHAPES = (
    ("x", ""), ("", "x"), ("log2(x)", ""), ("x^2", ""), ("x^3", ""), ("sqrt(x)", ""),
    ("x*log2(x)", ""), ("", "sqrt(x)"), ("log2(x)^2", ""), ("x^1.5", ""), ("x^2*log2(x)", ""),
    ("log2(x)", "x"), ("", "x^2"), ("x^(1/3)", ""), ("x^(2/3)", ""), ("", "x^(2/3)"),
    ("", "x^(1/3)"), ("x^3*log2(x)", ""), ("x^2.5", ""), ("x*log2(x)^2", ""),
    ("sqrt(x)*log2(x)", ""), ("x^1.5*log2(x)", ""), ("", "x^3"), ("x^4", ""),
)
# fmt: on


def quote(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def shapes_for(name: str, values: Floats) -> list[Factor]:
    """The shapes that a variable's distinct values allow, and can tell apart."""
    levels, least = len(values), values.min()
    shapes = list(SHAPES[: {1: 0, 2: 2, 3: 8}.get(levels, len(SHAPES))])
    if (
        levels >= LEVELS_FOR_STEPS
        and least >= 1
        and not (values % 1).any()
        and (np.log2(values) % 1).any()
    ):
        shapes.append(("ceil(log2(x))", ""))  # the depth of a tree
    if least < 1:
        shapes = [shape for shape in shapes if "log" not in shape[0]]
    if least <= 0:
        shapes = [shape for shape in shapes if not shape[1]]
    if least < 0:
        shapes = [shape for shape in shapes if shape[0] in ("x", "x^2", "x^3")]
    quoted = quote(name)
    return [Factor(up.replace("x", quoted), down.replace("x", quoted)) for up, down in shapes]


def own_term(expression: Expression) -> Term:
    text = expression.text
    return Term((Factor(text if expression.is_product else f"({text})"),))


@lru_cache(maxsize=4096)
def parsed(text: str, names: tuple[str, ...]) -> Expression:
    return Expression(text, names)


def holds(where: str, columns: Columns) -> NDArray[np.bool_]:
    return parsed(where or "1", tuple(columns)).holds(columns)


def design(terms: Sequence[Term], columns: Columns) -> Floats:
    """One column a term, one row a point."""
    names, table = tuple(columns), np.array(list(columns.values()), dtype=float)
    evaluate = _evaluate if table.size <= _MOST_REMEMBERED else _evaluate.__wrapped__
    (factors, places), packed = _factors(tuple(terms)), table.tobytes()
    values = np.array([evaluate(factor, names, packed) for factor in factors])
    matrix: Floats = values[places[0]]
    with np.errstate(all="ignore"):
        for place in places[1:]:
            matrix *= values[place]
    for where in {term.where for term in terms} - {""}:
        matrix[np.outer([term.where == where for term in terms], ~holds(where, columns))] = 0
    return matrix.T


@lru_cache(
    maxsize=2048
)  # a series is asked often, and the groups of a table may share their points
def _evaluate(factor: Factor, names: tuple[str, ...], packed: bytes) -> Floats:
    columns = dict(zip(names, np.frombuffer(packed).reshape(len(names), -1), strict=True))
    return parsed(Term((factor,)).text, names).evaluate(columns)


@lru_cache(maxsize=32)
def _factors(terms: tuple[Term, ...]) -> tuple[list[Factor], NDArray[np.intp]]:
    """The distinct factors, and by number each term's first, each term's second, and so on."""
    numbers = {Factor(): 0}  # a factor of 1 pads the shorter terms
    rows = [[numbers.setdefault(one, len(numbers)) for one in term.factors] for term in terms]
    places = list(zip_longest(*rows, fillvalue=0)) or [(0,) * len(terms)]
    return list(numbers), np.array(places, dtype=np.intp)


def formula(terms: Sequence[Term], coefficients: Sequence[float]) -> str:
    """The model as an expression that `Expression` reads back."""
    pieces = []
    for where, pairs in groupby(zip(terms, coefficients, strict=True), lambda pair: pair[0].where):
        total = " + ".join(term.times(f"{value:.5g}") for term, value in pairs)
        total = total.replace("+ -", "- ")
        pieces.append(f"({where})*({total})" if where else total)
    return " + ".join(pieces)
