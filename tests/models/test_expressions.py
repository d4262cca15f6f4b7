import pickle

import numpy as np
import pytest

from counterd.base.errors import CounterdError
from counterd.inputs.expressions import Expression

COLUMNS = {"p": np.array([2, 5]), "kind": np.array(["lu", "a=b"]), "size (B)": np.array([1, 10])}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ceil(log2(p))*`size (B)`", [1, 30]),
        ("2*P^2 - 1", [7, 49]),
        ("p**-1", [0.5, 0.2]),
        ("max(p, 3, 4) // 2 + p % 2", [2, 3]),
        ("1 < p <= 2", [1, 0]),
        ("kind == 'a=b' and not p = 2", [0, 1]),
        ("kind != 'lu' || p in (2, 3)", [1, 1]),
        ("kind not in ['lu']", [0, 1]),
        ("7", [7, 7]),
        ("9**9**9**9", [np.inf, np.inf]),
    ],
)
def test_values(text, expected):
    expression = pickle.loads(pickle.dumps(Expression(text, COLUMNS)))
    assert expression.evaluate(COLUMNS).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("q + 1", "q is unknown"),
        ("2p", "write \\* between"),
        ("print(p)", "not a function"),
        ("p.real", "use only"),
        ("[p for p in kind]", "use only"),
        ("log2(p, 2)", "takes one value"),
        ("kind * 1000", "text can only be compared"),
        ("-" * 200 + "p", "nested"),
        ("p+" * 2000 + "p", "longer than"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(CounterdError, match=message):
        Expression(text, COLUMNS).evaluate(COLUMNS)
