"""What turns t_n into a proper density in every state: a fallback law, and reflection at the bounds.

The fallback mixes three Student-t laws. One is for a feed that steps on from its state, one for a feed that
returns to its level, and a wide one for rare jumps. They have four degrees of freedom: the variance is then
finite, while the density falls only as a power of the distance, so scores stay finite and ordered.

The mass that t_n puts beyond a bound is reflected back inside, so that a peak on the bound keeps its weight.
The fallback is truncated there instead.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from online_markov._core.jit import Record, inlined, inner, layout
from online_markov._core.settings import Bounds
from online_markov.density.scales import Scales

_LARGEST = sys.float_info.max
_PEAK = 3 / 8  # the density of Student's t with four degrees of freedom at 0,
_QUARTILE = 0.741  # and its upper quartile
_ORDINARY = 1e-100  # between this and its reciprocal, a density can be summed without logs
_WIDE_RANGE = 2.0  # the feed's half-range in scales of the wide law, 88% of whose mass then lies within it
_WIDE_SHARE = 0.5  # of the fallback
# The fallback counts as one more pair, and as less once a state has this many. At a whole pair's worth, it
# would swell the variance of a sharp t_n for hundreds of pairs to come.
_AMPLE_PAIRS = 20
_MOST_REFLECTIONS = 64  # more than the longest kernel needs, since no bandwidth is wider than the bounds


class Part(NamedTuple):
    """One Student t, truncated at the bounds."""

    weight: float  # multiplies its density
    centre: float
    scale: float
    cut: float  # its CDF at the lower bound


Parts = tuple[Part, Part, Part]

FALLBACK = layout(
    level="f8",  # as in Scales
    drift="f8",
    step_axis="i8",
    step_scale="f8",  # the scales of the laws
    level_scale="f8",
    wide_step_scale="f8",
    wide_level_scale="f8",
    low="f8",  # the bounds
    high="f8",
    reach="f8",  # how far beyond a bound t_n can have mass
    first_image="i8",  # the range of `mirror_image`'s numbers that can lie within that reach
    last_image="i8",
)


def new_fallback(scales: Scales, bandwidth: float, bounds: Bounds, reach: float) -> np.ndarray:
    """An array of one FALLBACK record."""
    low, high = bounds
    step_scale = min(max(scales.step / _QUARTILE, bandwidth), _LARGEST)
    level_scale = min(max(scales.spread / _QUARTILE, bandwidth), _LARGEST)
    images = 1 + int(min(reach / (high - low), _MOST_REFLECTIONS)) if math.isfinite(high - low) else 1
    record = (
        scales.level,
        scales.drift,
        scales.step_axis,
        step_scale,
        level_scale,
        max(scales.wide_step / _WIDE_RANGE, step_scale),
        max(scales.wide_spread / _WIDE_RANGE, level_scale),
        low,
        high,
        reach,
        -images if math.isfinite(low) else 0,
        images if math.isfinite(high) else 0,
    )
    return np.array([record], FALLBACK)


@inlined
def share_for(pairs: float) -> float:
    """The fallback's share of the distribution, in a state that has `pairs` pairs' worth of kernel weight."""
    return 1 / ((1 + pairs) * (1 + pairs / _AMPLE_PAIRS))


@inner
def parts_for(fallback: Record, start: float, share: float) -> Parts:
    """The three laws, with `share` of the mass in all. `start` is the state on the step axis, or NaN."""
    # The narrow laws count in proportion to their precision: the shorter its steps, the less a feed returns.
    ratio = min(max(fallback.step_scale / fallback.level_scale, _ORDINARY), 1 / _ORDINARY)
    stepping = 1 / (1 + ratio * ratio)
    returning = stepping * ratio * ratio
    step_centre = start + fallback.drift
    if math.isnan(start):
        stepping = 0.0
        returning = 1.0
        step_centre = fallback.level
    wide_centre = step_centre
    wide_scale = fallback.wide_step_scale
    if math.isnan(start) or fallback.wide_level_scale < wide_scale:
        wide_centre = fallback.level
        wide_scale = fallback.wide_level_scale
    narrow = share * (1 - _WIDE_SHARE)
    return (
        _part(fallback, narrow * stepping, step_centre, fallback.step_scale),
        _part(fallback, narrow * returning, fallback.level, fallback.level_scale),
        _part(fallback, share * _WIDE_SHARE, wide_centre, wide_scale),
    )


@inner
def mirror_image(fallback: Record, y: float, number: int) -> float:
    """A point that reflection at the bounds brings to `y`.

    Image 0 is `y`, 1 its reflection in the upper bound and -1 in the lower. Further ones reflect in both.
    """
    if number == 0:
        return y
    if number % 2 == 0:
        return y + number * (fallback.high - fallback.low)
    if number == 1 or number == -1:
        return 2 * (fallback.high if number > 0 else fallback.low) - y
    return 2 * fallback.high - y + (number - 1) * (fallback.high - fallback.low)


@inner
def is_in_reach(fallback: Record, image: float) -> bool:
    """Whether t_n can have any mass at this point."""
    return fallback.low - fallback.reach <= image <= fallback.high + fallback.reach


@inner
def log_density(parts: Parts, mass: float, unit: float, y: float) -> float:
    """log(mass / unit + the fallback's density at y), at any scale. Beyond a bound the tails just go on."""
    scaled = mass
    for part in parts:
        cosine_squared = 1 / (1 + ((y - part.centre) / (2 * part.scale)) ** 2)
        scaled += part.weight * (unit / part.scale) * _PEAK * cosine_squared**2 * math.sqrt(cosine_squared)
    if _ORDINARY < scaled / unit < 1 / _ORDINARY and scaled > _ORDINARY and unit < 1 / _ORDINARY:
        return math.log(scaled / unit)
    return _extreme_log_density(parts, mass, unit, y)


@inner
def _extreme_log_density(parts: Parts, mass: float, unit: float, y: float) -> float:
    """`log_density` by sums of logs, which is slow but neither overflows nor underflows."""
    total = math.log(mass) - math.log(unit) if mass > 0 else -math.inf
    for part in parts:
        if part.weight > 0:
            # The density is 3/8 × cosine⁵ / scale. Quarters keep the distance from overflowing.
            log_scale = math.log(part.scale / 2)
            log_cosine = log_scale - math.log(math.hypot(y / 4 - part.centre / 4, part.scale / 2))
            term = math.log(part.weight) + math.log(_PEAK / 2) + 5 * log_cosine - log_scale
            total = max(total, term) + math.log1p(math.exp(-abs(total - term)))
    return total


@inner
def cdf_and_density(parts: Parts, y: float, unit: float) -> tuple[float, float]:
    """The fallback's mass from the lower bound up to `y`, and its density there times `unit`."""
    below = 0.0
    density = 0.0
    for part in parts:
        chance, height = _student(part.centre, part.scale, y)
        below += part.weight * (chance - part.cut)
        density += part.weight * height * unit / part.scale
    return below, density


def part_moments(parts: Parts, bounds: Bounds) -> list[tuple[float, float, float]]:
    """The mass, the mean and the standard deviation of each part, within the bounds."""
    moments = []
    for weight, centre, scale, _ in parts:
        # The integrals of f, z f and z² f for the standard law f, by parts.
        integrals = np.zeros(3)
        for sign, bound in zip((-1, 1), bounds, strict=True):
            chance, height = _student(centre, scale, bound)
            z = (bound - centre) / scale if height > 0 else 0.0
            edge = (4 + z * z) * height
            integrals += sign * np.array([chance, -edge / 3, 2 * chance - z * edge / 2])
        inside, first, second = integrals.tolist()
        mean = first / inside
        moments.append((weight * inside, centre + scale * mean, scale * math.sqrt(second / inside - mean**2)))
    return moments


@inner
def _part(fallback: Record, share: float, centre: float, scale: float) -> Part:
    """One law, moved and narrowed to lie mostly within the bounds, so that its mass there is `share`."""
    centre = min(max(centre, max(fallback.low, -_LARGEST)), min(fallback.high, _LARGEST))
    scale = min(scale, fallback.high - fallback.low)
    cut = _student(centre, scale, fallback.low)[0]
    return Part(share / (_student(centre, scale, fallback.high)[0] - cut), centre, scale, cut)


@inner
def _student(centre: float, scale: float, y: float) -> tuple[float, float]:
    """The CDF of Student's t with four degrees of freedom, and its density times `scale`.

    Both are polynomials in the sine and cosine of the angle whose tangent is (y - centre) / (2 scale).
    """
    if math.isinf(y):
        return (1.0 if y > 0 else 0.0), 0.0
    distance = y / 4 - centre / 4
    hypotenuse = math.hypot(distance, scale / 2)
    cosine = scale / 2 / hypotenuse
    square = cosine * cosine
    coversine = square / (1 + abs(distance) / hypotenuse)  # 1 - |sine|, without cancellation
    tail = coversine * coversine * (3 - coversine) / 4
    return (tail if distance < 0 else 1 - tail), _PEAK * square * square * cosine
