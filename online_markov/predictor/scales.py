"""Running measures of where a feed sits and how far it moves.

All are absolute deviations, not squares, so that none overflows, and every update is clipped, so that
one wild reading moves each by a few per cent at most.
"""

from online_markov._core.jit import Record, inner, layout

FEW = 5  # moves before which a feed's scale is unknown
FIRST = 9  # moves whose median starts the scales
SCALES = layout(
    count="i8",
    moves="i8",  # readings that differed from the one before
    first_steps=("f8", FIRST),
    first_levels=("f8", FIRST),
    resolution="f8",  # the smallest recent move
    last_step="f8",
    run="i8",  # moves in a row that were much like the one before
    step="f8",  # the typical move
    largest="f8",  # the largest recent move
    error="f8",  # the typical miss of the linear prediction
    mean="f8",  # read as ["mean"]: with the JIT off, `.mean` is a method of numpy records
    spread="f8",
    settled="f8",  # readings behind `mean` and `spread`
    away="i8",  # readings in a row that were far from `mean`
)


@inner
def clip(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))


@inner
def follow(scale: float, size: float, rate: float) -> float:
    """Move a scale toward one more size."""
    return scale + rate * (min(size, 6 * scale) - scale)


@inner
def start(scales: Record, y: float) -> None:
    """Scales for a feed that has shown no spread: as narrow as a float near `y` allows."""
    scales["mean"] = y
    _set_all(scales, max(abs(y) * 2.0**-44, 1e-300))


@inner
def learn(scales: Record, y: float, step: float, error: float, recent_error: float) -> None:
    """Take in a reading, its step from the one before, and the prediction's miss."""
    scales.count += 1
    change = abs(step - scales.last_step)
    scales.run = scales.run + 1 if change < min(abs(step), abs(scales.last_step)) else 0
    scales.last_step = step
    step, error = abs(step), abs(error)
    if step > 0:
        scales.moves += 1
    if scales.moves < FIRST or (scales.moves == FIRST and step > 0):
        _learn_first(scales, y, step)
        return
    if step > 0:  # idle spells say nothing about the size of a move
        rate = 1 / min(scales.moves, 1000)
        scales.resolution = min(scales.resolution * 1.001, step)
        # A counter shows its resolution in how its moves differ, beyond the rounding of floats.
        if scales.run >= 8 and change > 1e-6 * step + 2.0**-48 * abs(y):
            scales.resolution = min(scales.resolution, change)
        scales.step = max(follow(scales.step, step, rate), scales.resolution, 1e-300)
        scales.error = max(follow(scales.error, error, rate), 1e-4 * scales.step, 0.25 * scales.resolution)
        scales.largest = max(scales.largest * 0.999, min(step, 4 * scales.largest), scales.step)
        if not scales.error / 1000 < recent_error < scales.error * 30:  # as after a change of units
            scales.error = follow(scales.error, error, 0.05)
            scales.step = follow(scales.step, step, 0.05)

    offset = y - scales["mean"]
    scales.away = scales.away + 1 if abs(offset) > 8 * scales.spread else 0
    scales.settled = min(scales.settled + 1, 64 if scales.away > 256 else 5000)
    scales["mean"] += clip(offset, 6 * scales.spread) / scales.settled
    spread = follow(scales.spread, abs(offset), 1 / scales.settled)
    scales.spread = min(max(spread, 0.25 * scales.step), 1e5 * scales.step)


@inner
def _learn_first(scales: Record, y: float, step: float) -> None:
    if step > 0:
        _insert(scales.first_steps, scales.moves - 1, step)
        _insert(scales.first_levels, scales.moves - 1, y)
    if scales.moves == 0 or (scales.moves < FEW and scales.count > 16 * scales.moves):
        start(scales, y)  # a flat feed with a blip or two: the blips may be junk
        return
    middle = (scales.moves - 1) // 2
    scales["mean"], scales.settled = scales.first_levels[middle], scales.moves
    _set_all(scales, max(scales.first_steps[middle], 1e-300))
    scales.resolution = scales.first_steps[0]


@inner
def _set_all(scales: Record, size: float) -> None:
    scales.resolution = scales.step = scales.largest = scales.error = scales.spread = size


@inner
def _insert(ordered: Record, count: int, value: float) -> None:
    while count > 0 and ordered[count - 1] > value:
        ordered[count] = ordered[count - 1]
        count -= 1
    ordered[count] = value
