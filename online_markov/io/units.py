"""Cells such as "20.5 °C". Dashboards change a unit's prefix with the size of the number, as in W and kW."""

import re
import unicodedata

import numpy as np
import polars as pl

from online_markov.io.base import InputError, show

UNIT = r"(?:[^\W\d_]|[%‰°℃℉$€£])(?:[^\s\d]|[23]){0,11}(?: [A-Za-z]{1,3})?"
_QUANTITY = rf"^([^A-Za-z]*[0-9](?:[eE][-+]?[0-9]+)?)\s*({UNIT})\s*$"

_PREFIXES = {"n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0, "h": 1e2, "k": 1e3, "K": 1e3}
_PREFIXES |= {"M": 1e6, "G": 1e9, "T": 1e12, "Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_PREFIXED = re.compile(
    rf"({'|'.join(_PREFIXES)})((?:Wh?|VA?|var|Ah?|J|Pa|bar|Hz|Ω|N|g|m|s|[lL]|B|bit|bps|b|lx|Sv)(?:/.+)?)"
)
_UNPREFIXED = re.compile(
    r"[%‰$€£]|° ?[CF]?|deg ?[CF]?|[CF]|%? ?RH|pp[mb]|psi|rpm|dB[mA]?|mph|min|h|m[23](/.+)?"
)
_MULTIPLIER = re.compile(r"[kKMG]|Mil|Bil")  # beside bare numbers, these stand for thousands and more
_MOST_UNITS = 1_000  # in one column; any more are taken for stray text
_BARE = 0  # the code of a number with no unit
_UNSET = -1


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's number and unit. Both are null for a cell that is not a number with a unit."""
    number, unit = cells.str.extract_groups(_QUANTITY).struct.unnest().get_columns()
    return number, unit


class Units:
    """Keeps each sensor of one column in one unit: the commonest among its first readings."""

    def __init__(self) -> None:
        self._codes = {"": _BARE}
        self._own = np.empty(0, int)  # the code of each sensor's unit

    def convert(
        self, values: np.ndarray, sensors: np.ndarray, rows: np.ndarray, units: list[str]
    ) -> np.ndarray:
        """Bring `values` to their sensors' units, in place.

        Parameters
        ----------
        values, sensors
            Each cell's number, and the index of its sensor.
        rows, units
            The cells that have a unit, and those units.

        Returns
        -------
        The cells whose unit is only stray text. Their values become NaN.
        """
        if (lacking := int(sensors.max(initial=0)) + 1 - len(self._own)) > 0:
            self._own = np.append(self._own, np.full(lacking, _UNSET))
        if not units and (self._own == _BARE).all():
            return rows
        codes = np.full(len(values), _BARE)
        codes[rows] = [self._code(unit) for unit in units]
        shows_unit = ~np.isnan(values) & ((values != 0) | (codes != _BARE))  # a zero is often written bare
        self._adopt(sensors[shows_unit], codes[shows_unit])
        own = self._own[sensors]
        others = np.flatnonzero(shows_unit & (codes != own))
        names = list(self._codes)
        pairs, pair_of = np.unique(
            np.stack([codes[others], own[others]], axis=1), axis=0, return_inverse=True
        )
        values[others] *= np.array([_factor(names[its], names[wanted]) for its, wanted in pairs])[pair_of]
        return others[np.isnan(values[others])]

    def _code(self, unit: str) -> int:
        if unit not in self._codes and len(self._codes) >= _MOST_UNITS:
            unit = "?"
        return self._codes.setdefault(unit, len(self._codes))

    def _adopt(self, sensors: np.ndarray, codes: np.ndarray) -> None:
        new = self._own[sensors] == _UNSET
        if new.any():
            width = len(self._codes)
            pairs, counts = np.unique(sensors[new].astype(int) * width + codes[new], return_counts=True)
            its_sensors, its_codes = np.divmod(pairs[np.argsort(counts, kind="stable")], width)
            self._own[its_sensors] = its_codes  # the commonest comes last, and stays


def _factor(unit: str, wanted: str) -> float:
    """What turns a number in `unit` into one in `wanted`. NaN if `unit` is no unit at all."""
    unit, wanted = (unicodedata.normalize("NFKC", name) for name in (unit, wanted))
    source = _PREFIXED.fullmatch(unit)
    target = _PREFIXED.fullmatch(wanted)
    if source and target and source[2] == target[2]:
        return _PREFIXES[source[1]] / _PREFIXES[target[1]]
    if not _MULTIPLIER.fullmatch(unit) and not _MULTIPLIER.fullmatch(wanted):
        if unit and not source and not _UNPREFIXED.fullmatch(unit):
            return np.nan
        if not unit or not wanted or unit.replace(" ", "") == wanted.replace(" ", ""):
            return 1.0
    first, second = (show(name) if name else "no unit" for name in (wanted, unit))
    raise InputError(f"one sensor has readings with {first} and with {second}. Export them in one unit")
