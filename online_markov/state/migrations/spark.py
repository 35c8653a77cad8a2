"""The state that a Spark stream keeps for each key."""

from typing import Any

# Format 1 was a saved detector alone, which begins with these bytes. Later formats are MessagePack maps.
_MAGIC = b"OMARKOV\0"


def key_state_1_to_2(data: bytes) -> dict[str, Any] | None:
    """Format 2 adds replay records. Returns None if the state is not in format 1."""
    return {"version": 2, "detector": data, "notes": {}} if data.startswith(_MAGIC) else None
