"""Running measures of where a feed sits and how far it moves.

All are absolute deviations, not squares, so that none overflows, and every update is clipped, so that
one wild reading moves each by a few per cent at most. A move is a step that is not zero.
"""

from online_markov._core.jit import Record, inner, layout

FEW = 5  # moves before which a feed's scale is unknown
FIRST = 9  # moves whose median starts the scales, so that a few wild ones cannot
BLIP_SPACING = 16  # readings for each move, beyond which a few moves are taken for blips on a flat feed

TINY = 1e-300  # the least that a scale may be, so that dividing by it is safe
FLOAT_STEPS = 2.0**-44  # of a value: the narrowest scale that still spans a few hundred floats
CLIP = 6  # times a scale: the most that one deviation counts for
ROUNDING_ERROR = 0.25  # of the resolution: the mean error that rounding alone causes
FARTHEST_MOVE = 4  # times the largest recent move, beyond which a move is clipped

MOVE_MEMORY = 1000  # moves
RESOLUTION_GROWTH = 1.001  # for each move, so that one tiny move is forgotten in time
LARGEST_DECAY = 0.999  # likewise for one huge move
LEAST_ERROR = 1e-4  # of the typical move, on a feed that is predicted exactly
COUNTER_RUN = 8  # similar moves in a row that mark a counter
# Two moves differ if they do so by more than the rounding of floats: this share of the move and of the value.
MOVE_NOISE = 1e-6
VALUE_NOISE = 2.0**-48
# Recent errors this many times smaller or larger than the typical one suggest a change of units.
MUCH_SMALLER = 1000
MUCH_LARGER = 30
CATCH_UP_RATE = 0.05  # at which the scales then follow

LEVEL_MEMORY = 5000  # readings behind the mean and the spread
FAR_FROM_MEAN = 8  # spreads
LASTING_SHIFT = 256  # readings in a row that far away, after which the mean catches up
CATCH_UP_MEMORY = 64  # readings
LEAST_SPREAD = 0.25  # typical moves
LARGEST_SPREAD = 1e5  # typical moves; a counter's would grow for ever

SCALES = layout(
    count="i8",
    moves="i8",
    first_steps=("f8", FIRST),  # in order of size
    first_levels=("f8", FIRST),
    resolution="f8",  # the smallest recent move
    last_step="f8",
    run="i8",  # moves in a row that were much like the one before
    step="f8",  # the typical move
    largest="f8",  # the largest recent move
    error="f8",  # the typical error of the linear prediction
    mean="f8",  # read as ["mean"]: with the JIT off, `.mean` is a method of numpy records
    spread="f8",  # the mean absolute deviation from it
    settled="f8",  # readings behind `mean` and `spread`
    away="i8",  # readings in a row that were far from `mean`
)


@inner
def clip(value: float, limit: float) -> float:
    """The value, or the nearer of ±`limit` if it lies beyond."""
    return max(-limit, min(limit, value))


@inner
def update(scale: float, size: float, rate: float) -> float:
    """An exponentially weighted mean of sizes, after one more."""
    return scale + rate * (min(size, CLIP * scale) - scale)


@inner
def start(scales: Record, y: float) -> None:
    """Scales for a feed that has shown no spread: as narrow as a float near `y` allows."""
    scales["mean"] = y
    _set_all(scales, max(abs(y) * FLOAT_STEPS, TINY))


@inner
def learn(scales: Record, y: float, step: float, error: float, recent_error: float) -> None:
    """Take in a reading, its step from the one before, and the prediction's error."""
    scales.count += 1
    change = abs(step - scales.last_step)
    scales.run = scales.run + 1 if change < min(abs(step), abs(scales.last_step)) else 0
    scales.last_step = step
    step = abs(step)
    if step > 0:
        scales.moves += 1
    if scales.moves < FIRST or (scales.moves == FIRST and step > 0):
        _learn_first(scales, y, step)
        return
    if step > 0:  # idle spells say nothing about the size of a move
        scales.resolution = min(scales.resolution * RESOLUTION_GROWTH, step)
        # A counter shows its resolution in how its moves differ.
        if scales.run >= COUNTER_RUN and change > MOVE_NOISE * step + VALUE_NOISE * abs(y):
            scales.resolution = min(scales.resolution, change)
        _learn_move(scales, step, abs(error), recent_error)
    _learn_level(scales, y)


@inner
def _learn_move(scales: Record, step: float, error: float, recent_error: float) -> None:
    rate = 1 / min(scales.moves, MOVE_MEMORY)
    scales.step = max(update(scales.step, step, rate), scales.resolution, TINY)
    scales.error = max(
        update(scales.error, error, rate), LEAST_ERROR * scales.step, ROUNDING_ERROR * scales.resolution
    )
    scales.largest = max(
        scales.largest * LARGEST_DECAY, min(step, FARTHEST_MOVE * scales.largest), scales.step
    )
    if not scales.error / MUCH_SMALLER < recent_error < scales.error * MUCH_LARGER:
        scales.error = update(scales.error, error, CATCH_UP_RATE)
        scales.step = update(scales.step, step, CATCH_UP_RATE)


@inner
def _learn_level(scales: Record, y: float) -> None:
    offset = y - scales["mean"]
    scales.away = scales.away + 1 if abs(offset) > FAR_FROM_MEAN * scales.spread else 0
    scales.settled = min(scales.settled + 1, CATCH_UP_MEMORY if scales.away > LASTING_SHIFT else LEVEL_MEMORY)
    scales["mean"] += clip(offset, CLIP * scales.spread) / scales.settled
    spread = update(scales.spread, abs(offset), 1 / scales.settled)
    scales.spread = min(max(spread, LEAST_SPREAD * scales.step), LARGEST_SPREAD * scales.step)


@inner
def _learn_first(scales: Record, y: float, step: float) -> None:
    if step > 0:
        _insert(scales.first_steps, scales.moves - 1, step)
        _insert(scales.first_levels, scales.moves - 1, y)
    if scales.moves == 0 or (scales.moves < FEW and scales.count > BLIP_SPACING * scales.moves):
        start(scales, y)
        return
    middle = (scales.moves - 1) // 2
    scales["mean"] = scales.first_levels[middle]
    scales.settled = scales.moves
    _set_all(scales, max(scales.first_steps[middle], TINY))
    scales.resolution = scales.first_steps[0]


@inner
def _set_all(scales: Record, size: float) -> None:
    scales.resolution = scales.step = scales.largest = scales.error = scales.spread = size


@inner
def _insert(ordered: Record, count: int, value: float) -> None:
    """Add a value to the first `count`, which are in order."""
    while count > 0 and ordered[count - 1] > value:
        ordered[count] = ordered[count - 1]
        count -= 1
    ordered[count] = value
