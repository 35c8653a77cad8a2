"""Data as compact blocks of JSON inside the page. scripts/data.js undoes this."""

import base64
import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

_SMALLEST_PACKED = 50  # numbers; a shorter array is smaller as plain JSON
_MOST_DECIMALS = 8  # numbers with more gain little from being packed as whole ones
_EFFORT = 3  # zlib's level: higher ones take much longer, and save little


@dataclass(frozen=True)
class Deflated:
    """Marks data whose JSON is long and repetitive, and so worth compressing."""

    data: Any


def block(data: Any) -> str:
    """A script element that holds data as JSON. No text in the data can break out of it."""
    text = _to_json(data).replace("<", "\\u003c")
    return f'<script type="application/json">{text}</script>'


def _to_json(data: Any) -> str:
    return json.dumps(data, default=_pack, separators=(",", ":"), allow_nan=False)


def _pack(data: np.ndarray | Deflated) -> Any:
    if isinstance(data, Deflated):
        return {"deflatedJson": _deflate(_to_json(data.data).encode())}
    if data.size < _SMALLEST_PACKED and np.isfinite(data).all():
        return data.tolist()
    numbers, divisor = _as_whole_numbers(data)
    # The first bytes of all numbers go together, then the second bytes, and so on, which deflates far better.
    planes = np.ascontiguousarray(numbers, "<f8").reshape(-1, 1).view(np.uint8).T
    return {"deflatedNumbers": _deflate(planes.tobytes()), "divisor": divisor, "shape": data.shape}


def _as_whole_numbers(data: np.ndarray) -> tuple[np.ndarray, float]:
    """Numbers, and the power of ten that divides them to give exactly `data`.

    A decimal such as 20.37 fills all the bytes of a float, while 2037 leaves most of them zero.
    """
    for decimals in range(_MOST_DECIMALS + 1):
        divisor = 10.0**decimals
        with np.errstate(over="ignore"):
            whole = np.rint(data * divisor)
        if np.array_equal(whole / divisor, data, equal_nan=True):
            return whole, divisor
    return data, 1.0


def _deflate(raw: bytes) -> str:
    return base64.b64encode(zlib.compress(raw, _EFFORT)).decode()
