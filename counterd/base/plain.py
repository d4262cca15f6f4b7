"""Results as plain data, ready for JSON."""

import math
import os
from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """Turn dataclasses, named tuples, paths and numpy values into JSON's types; NaN into None."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if type(value) is tuple or type(value) is list:  # the commonest, before the slower tests
        return list(map(plain, value))
    if hasattr(value, "_asdict"):
        return dict(zip(value._fields, map(plain, value), strict=True))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__dataclass_fields__"):
        return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return [plain(item) for item in value]
