import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.base.decoding import Range, decode
from counterd.base.plain import plain


class Spot(NamedTuple):
    name: str
    share: Annotated[float, Range(0, 1)]
    line: int | None = None


class Options(TypedDict):
    mode: Literal["fast", "safe"]
    level: NotRequired[int | str]


@dataclass(frozen=True)
class Tree:
    spots: tuple[Spot, ...]
    span: tuple[int, bool]
    options: Options
    by_number: Mapping[int, Sequence[str]] = field(default_factory=dict)
    path: Path | None = None
    parts: list["Tree"] = field(default_factory=list)


numbers = st.integers(-(2**63), 2**63)
trees = st.deferred(
    lambda: st.builds(
        Tree,
        st.lists(st.builds(Spot, st.text(), st.floats(0, 1), st.none() | numbers)).map(tuple),
        st.tuples(numbers, st.booleans()),
        st.fixed_dictionaries({"mode": st.just("safe")}, optional={"level": numbers | st.text()}),
        st.dictionaries(numbers, st.lists(st.text())),
        st.none() | st.just(Path("/a/b")),
        st.lists(trees, max_size=1),
    )
)
SOUND = {"spots": [{"name": "f", "share": 1}], "span": [1, True], "options": {"mode": "fast"}}


@given(trees)
def test_decoding_undoes_plain(tree):
    decoded = decode(Tree, json.loads(json.dumps(plain(tree))))
    assert (decoded, repr(decoded.spots)) == (tree, repr(tree.spots))


def test_unknown_keys_are_ignored_and_absent_ones_take_defaults():
    assert decode(Tree, SOUND | {"later": 1}) == Tree((Spot("f", 1),), (1, True), {"mode": "fast"})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"spots": [{"name": "f", "share": 1.5}]}, "spots.0.share: 1.5 is not a possible"),
        ({"spots": [{"name": "f", "share": float("nan")}]}, "nan is not a possible"),
        ({"spots": [{"name": "f", "share": True}]}, "True is not a number"),
        ({"spots": [{"name": "f", "share": 1, "line": 1.0}]}, "not a whole number"),
        ({"spots": [{"share": 1}]}, "spots.0: name is missing"),
        ({"spots": "abc"}, "not a list"),
        ({"span": [1]}, "not a list of 2"),
        ({"span": [10**400, True]}, "not a possible"),
        ({"span": [1, 1]}, "not true or false"),
        ({"options": {"mode": ["fast"]}}, "not 'fast' or 'safe'"),
        ({"options": {"mode": "fast", "level": None}}, "options.level"),
        ({"options": None}, "not an object"),
        ({"by_number": {"one": []}}, "'one' is not a whole number"),
        ({"parts": [{}]}, "parts.0: options is missing"),
    ],
)
def test_a_mismatch_names_its_place(change, words):
    with pytest.raises(ValueError, match=words):
        decode(Tree, SOUND | change)


def test_the_writer_loads_nothing_heavy():
    code = "import sys, counterd.store.files; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dataclasses", "numpy", "sqlite_utils"}.intersection(loaded)
