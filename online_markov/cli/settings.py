"""The detector's settings as a command was given them, by options or in the file of `--config`."""

import dataclasses
import os
from typing import Any

from online_markov.io.base import ReadOptions, show


@dataclasses.dataclass(frozen=True)
class Settings:
    """The detector options that were given, with those in the file of `--config`.

    Attributes
    ----------
    detector
        The settings for all sensors, by name.
    rules
        Those for only some, each as the fields of a `Rule`.
    reading
        The file's options for reading.
    given
        With a file, the options without it.
    """

    detector: dict[str, Any]
    shared_by: int | None = None
    rules: tuple[tuple[str, Any, str, str | None], ...] = ()
    baseline: str | None = None
    config: str | None = None
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)
    given: "Settings | None" = None

    def complete(self, reading: ReadOptions) -> ReadOptions:
        """The options for reading, with the file's for those that were not given."""
        lacking = {name: value for name, value in self.reading.items() if not getattr(reading, name)}
        return dataclasses.replace(reading, **lacking)

    def as_options(self) -> list[str]:
        """Each as it would be given, with no folder in a file's name."""
        given = self.given or self
        files = {"baseline": given.baseline, "config": given.config}
        named = [(name, "", value) for name, value in given.detector.items()]
        named += [(name, f"{column}=", value) for name, value, _, column in given.rules]
        named += [("shared_by", "", given.shared_by)] if given.shared_by else []
        named += [(name, "", os.path.basename(path)) for name, path in files.items() if path]
        return [_as_option(*each) for each in named]


def _as_option(name: str, prefix: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    if isinstance(value, tuple):
        value = ":".join("" if end is None else str(end) for end in value)
    return f"--{name.replace('_', '-')} {prefix}{'none' if value is None else value}"


def parse_limits(text: str) -> tuple[float | None, ...] | None:
    """LOW:HIGH as a pair, with None for an end that is left out. "none" gives None."""
    if text == "none":
        return None
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(":"))
    except ValueError:
        raise ValueError(f"limits must be LOW:HIGH, as in 0:100 or :100, not {show(text)}") from None
    return low, high
