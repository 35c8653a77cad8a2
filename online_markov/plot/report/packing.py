"""Data as compact blocks of JSON inside the page. scripts/data.js undoes this."""

import base64
import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

_SMALLEST_PACKED = 50  # numbers; a shorter array is smaller as plain JSON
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
    # The first bytes of all numbers go together, then the second bytes, and so on, which deflates far better.
    planes = np.ascontiguousarray(data, "<f8").reshape(-1, 1).view(np.uint8).T
    return {"deflatedNumbers": _deflate(planes.tobytes()), "shape": data.shape}


def _deflate(raw: bytes) -> str:
    return base64.b64encode(zlib.compress(raw, _EFFORT)).decode()
