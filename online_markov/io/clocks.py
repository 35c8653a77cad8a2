"""Times of day that have no colon, such as 13.05, 1305 and 13h05, as seconds since midnight."""

import numpy as np
import polars as pl

from online_markov.io.times import SECONDS_IN, as_floats

_DAY = SECONDS_IN["d"]
_MOST = 0.9  # share of cells that a form must read, as some may be damaged
_MARKED = r"^\s*(\d\d?)[.:h-](\d\d)(?:[.:m-](\d\d(?:[.,]\d+)?)s?)?(?:\s*[-–].*|\s*Uhr)?\s*$"

# Each form, and the cells that it can have written. Where several fit equally well, the first is taken.
_FORMS = {
    "hours.minutes": r"^\d\d?[.:h-]\d\d",
    "fractions of a day": r"^(0|1|0?[.,]\d+([eE]-\d+)?)$",
    "hours": r"^\d\d?([.,]\d+)?$",
    "HHMM": r"^\d{1,4}(\.0)?$",
    "HHMMSS": r"^\d{1,6}([.,]\d+)?$",
    "hours.minutes as a number": r"^\d\d?([.,]\d\d?)?$",  # a spreadsheet has made 13.1 of 13.10
    "s": r"^\d{1,5}([.,]\d+)?$",
}


def best_form(cells: pl.Series) -> str | None:
    """The form that reads these cells with the most even steps, or None if none reads them."""
    cells = cells.filter(cells != "")
    forms = [
        form for form, pattern in _FORMS.items() if cells.str.contains(pattern).sum() > _MOST * len(cells)
    ]
    if cells.str.contains(r"^[01]$").all():
        forms = [form for form in forms if form != "fractions of a day"]
    readings = {form: read(cells, form) for form in forms}
    misfits = {form: int(np.isnan(seconds).sum()) for form, seconds in readings.items()}
    fitting = [form for form in forms if misfits[form] == min(misfits.values()) < (1 - _MOST) * len(cells)]
    return max(fitting, key=lambda form: regularity(readings[form]), default=None)


def read(cells: pl.Series, form: str) -> np.ndarray:
    """Seconds since midnight, with NaN for a cell that does not fit. `form` may also be a unit of time."""
    if form == "hours.minutes":
        fields = cells.str.extract_groups(_MARKED).struct.unnest().get_columns()
        hours, minutes, seconds = (as_floats(field).to_numpy() for field in fields)
        return from_parts(hours, minutes, np.nan_to_num(seconds))
    numbers = as_floats(cells).to_numpy()
    with np.errstate(invalid="ignore", over="ignore"):
        if form == "HHMMSS":
            return from_parts(numbers // 10_000, numbers // 100 % 100, numbers % 100)
        if form in ("HHMM", "hours.minutes as a number"):
            return from_parts(*np.divmod(numbers if form == "HHMM" else np.rint(100 * numbers), 100))
        unit = {"fractions of a day": "d", "hours": "h"}.get(form, form)
        seconds = numbers * SECONDS_IN[unit]
        # Fractions of an hour or a day are rounded when they are written, as in 0.0167 for a minute.
        return _within_a_day(np.rint(seconds) if unit in ("h", "d") else seconds)


def from_parts(hours: np.ndarray, minutes: np.ndarray, seconds: np.ndarray | float = 0.0) -> np.ndarray:
    """Seconds since midnight, with NaN where the parts make no time of day."""
    return _within_a_day(
        np.where((minutes < 60) & (seconds < 61), 3_600 * hours + 60 * minutes + seconds, np.nan)
    )


def regularity(seconds: np.ndarray) -> float:
    """The share of the steps between times of day that equal the commonest step."""
    steps = np.diff(seconds[np.isfinite(seconds)]).round(3) % _DAY
    _, counts = np.unique(steps[steps != 0], return_counts=True)
    return float(counts.max() / counts.sum()) if len(counts) else 0.0


def _within_a_day(seconds: np.ndarray) -> np.ndarray:
    return np.where((seconds >= 0) & (seconds <= _DAY), seconds, np.nan)
