"""The one parser of users' expressions: model terms and constraints. Nothing is run as code."""

import ast
import functools
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from counterd.base.errors import CounterdError

MAX_LENGTH = 2000
MAX_DEPTH = 100

Columns = Mapping[str, NDArray[Any]]
Step = Callable[[Columns], Any]

# All arithmetic is in floating point, so a huge power overflows at once and costs nothing.
FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "exp": np.exp,
    "floor": np.floor,
    "ln": np.log,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "max": np.maximum,
    "min": np.minimum,
    "pow": np.power,
    "round": np.rint,
    "sqrt": np.sqrt,
}
ARITHMETIC: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
ORDERINGS: dict[type[ast.AST], np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
SPELLINGS = {"^": "**", "&&": " and ", "||": " or ", "!": " not ", "=": "=="}
TOKENS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[<>=!]=|&&|\|\||[\^!=]""")


class Expression:
    """An expression over named columns, such as `ceil(log2(p))*m` or `x*y <= 1024 and a != 'lu'`.

    `^` and `**` both raise to a power. A name with spaces or signs goes in backquotes.
    `names` are the columns that it uses, spelt as in `variables`.
    """

    def __init__(self, text: str, variables: Iterable[str]) -> None:
        self.text = " ".join(text.split())
        self.names: tuple[str, ...] = ()
        self._variables = list(variables)
        self._quoted: dict[str, str] = {}
        if len(text) > MAX_LENGTH:
            raise self._error(f"it is longer than {MAX_LENGTH} characters; shorten it")
        try:
            tree = ast.parse(TOKENS.sub(self._respell, self.text).strip(), mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise self._error("check its brackets, and write * between factors") from error
        self._step = self._compile(tree.body, 0)
        # Whether `2*` may be written before it without brackets.
        bracketed = tree.body.col_offset > 0
        self.is_product = (
            bracketed
            or isinstance(tree.body, ast.Name | ast.Call)
            or (
                isinstance(getattr(tree.body, "op", None), ast.Mult | ast.Div | ast.Pow)
                and not re.search("//|%", self.text)
            )
        )

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self.text, self._variables)

    def evaluate(self, columns: Any) -> NDArray[np.float64]:
        """One float a row of a DataFrame or a mapping; NaN or infinite where undefined."""
        given: dict[str, ArrayLike] = {name: columns[name] for name in self.names}
        arrays = {name: np.asarray(values) for name, values in given.items()}
        shape = next((np.shape(columns[name]) for name in columns), ())
        with np.errstate(all="ignore"):
            values = self._number(self._step(arrays))
        return values + np.zeros(shape)

    def holds(self, columns: Any) -> NDArray[np.bool_]:
        """Whether each row meets the condition."""
        return np.asarray(np.nan_to_num(self.evaluate(columns)) != 0)

    def _error(self, problem: str) -> CounterdError:
        return CounterdError(f"cannot use the expression {self.text[:80]!r}: {problem}")

    def _respell(self, match: re.Match[str]) -> str:
        token = match[0]
        if token[0] != "`":
            return SPELLINGS.get(token, token)
        stand_in = f"_quoted_{len(self._quoted)}"
        self._quoted[stand_in] = token[1:-1]
        return stand_in

    def _number(self, value: Any) -> NDArray[np.float64]:
        try:
            return np.asarray(value, dtype=np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise self._error("text can only be compared, with ==, != or in") from error

    def _apply(self, function: np.ufunc, steps: list[Step]) -> Step:
        def step(columns: Columns) -> Any:
            values = [self._number(step(columns)) for step in steps]
            return function(*values) if len(values) == 1 else functools.reduce(function, values)

        return step

    def _compile(self, node: ast.expr, depth: int) -> Step:
        if depth > MAX_DEPTH:
            raise self._error(f"it is nested more than {MAX_DEPTH} deep; simplify it")

        def parts(*nodes: ast.expr) -> list[Step]:
            return [self._compile(child, depth + 1) for child in nodes]

        match node:
            case ast.Constant(value=int() | float() | str() as value):
                return lambda _: value
            case ast.Name(id=name):
                return self._variable(self._quoted.get(name, name))
            case ast.BinOp(left, op, right) if type(op) in ARITHMETIC:
                return self._apply(ARITHMETIC[type(op)], parts(left, right))
            case ast.UnaryOp(op, operand) if not isinstance(op, ast.Invert):
                return self._apply(ARITHMETIC.get(type(op), np.logical_not), parts(operand))
            case ast.BoolOp(op, values):
                both = isinstance(op, ast.And)
                return self._apply(np.logical_and if both else np.logical_or, parts(*values))
            case ast.Call(ast.Name(id=name), arguments, []):
                return self._apply(self._function(name, len(arguments)), parts(*arguments))
            case ast.Compare(
                left, [ast.In() | ast.NotIn() as op], [ast.List() | ast.Tuple() as of]
            ):
                item, *options = parts(left, *of.elts)
                tests = [_equal(item, option) for option in options] or [lambda _: False]
                found = self._apply(np.logical_or, [*tests, lambda _: False])
                return found if isinstance(op, ast.In) else self._apply(np.logical_not, [found])
            case ast.Compare(left, ops, rest):
                sides = parts(left, *rest)
                links = [self._comparison(op, *sides[i : i + 2]) for i, op in enumerate(ops)]
                return self._apply(np.logical_and, [*links, lambda _: True])
        raise self._error(f"use only numbers, names, operators and {', '.join(FUNCTIONS)}")

    def _comparison(self, op: ast.cmpop, left: Step, right: Step) -> Step:
        if type(op) in ORDERINGS:
            return self._apply(ORDERINGS[type(op)], [left, right])
        if isinstance(op, ast.Eq):
            return _equal(left, right)
        if isinstance(op, ast.NotEq):
            return self._apply(np.logical_not, [_equal(left, right)])
        raise self._error("compare with <, <=, ==, !=, >=, > or in [a, b]")

    def _function(self, name: str, count: int) -> np.ufunc:
        function = FUNCTIONS.get(name.lower())
        if function is None:
            raise self._error(f"{name} is not a function; choose from {', '.join(FUNCTIONS)}")
        if count != function.nin and not (count > 2 and function in (np.minimum, np.maximum)):
            raise self._error(f"{name} takes {'one value' if function.nin == 1 else 'two values'}")
        return function

    def _variable(self, name: str) -> Step:
        alike = [known for known in self._variables if known.casefold() == name.casefold()]
        if name not in alike and len(alike) != 1:
            if name.lower() in ("true", "false"):
                return lambda _: name.lower() == "true"
            known = ", ".join(self._variables)
            raise self._error(f"{name} is unknown; use one of {known}, or put text in quotes")
        name = name if name in alike else alike[0]
        if name not in self.names:
            self.names += (name,)
        return operator.itemgetter(name)


def _equal(left: Step, right: Step) -> Step:
    def step(columns: Columns) -> Any:
        sides = [np.asarray(side(columns)) for side in (left, right)]
        if any(side.dtype.kind in "OUST" for side in sides):
            sides = [side.astype(object) for side in sides]
        return sides[0] == sides[1]

    return step
