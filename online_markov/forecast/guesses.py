"""Further guesses at the next reading, each of which some kind of feed rewards. Views are centred on them.

quick      a short autoregression that forgets within dozens of readings
analogue   what followed the earlier moments most like the present
plateau    the mean since the last jump
anchor     the commonest value, such as no rain or full power
"""

import math

from online_markov._core import least_squares
from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import history
from online_markov.predictor.context import LIMIT
from online_markov.predictor.history import ago
from online_markov.predictor.scales import FIRST, clip

QUICK_LAGS, QUICK_MEMORY = 4, 25.0
NEIGHBOURS = 16
CANDIDATES = 8  # for the anchor

MISSES = layout(miss="f8", recent="f8", steady="f8", slow="f8")  # of one guess: the last, and its usual size
# Like the engine's context, the trail moves on even when nothing is learned.
TRAIL = layout(
    quick=MISSES,
    informed=MISSES,
    plateau="f8",
    stay="i8",  # readings on the plateau, after its first
    smooth="f8",
    bias="f8",  # of the linear prediction lately, in its typical misses
)
HABITS = layout(
    quick=least_squares.linear_layout(QUICK_LAGS),
    small_step="f8",  # the log of a smallish move over the typical one
    candidates=("f8", CANDIDATES),
    votes=("f8", CANDIDATES),
)
GUESS = layout(
    steps=("f8", QUICK_LAGS),
    gain=("f8", QUICK_LAGS),
    lags=("i8", NEIGHBOURS),
    likeness=("f8", NEIGHBOURS),
    moves=("f8", NEIGHBOURS),
    quick="f8",
    quick_error="f8",
    analogue="f8",  # the last reading, plus the analogues' next move
    analogue_level="f8",  # their next reading
    discord="f8",  # how far their moves differ
    plateau_width="f8",
    anchor="f8",
    anchor_width="f8",
    from_anchor="f8",  # the last reading's v in the anchor's view
    learned="f8",  # see regime.py
    learned_error="f8",
    informed="f8",  # see features.py
    informed_error="f8",
)


@inner
def look(engine: Record, habits: Record, trail: Record, frame: Record, guess: Record) -> None:
    """Make the guesses, after the engine's own `look`."""
    sizes, past = engine.scales, engine.context.history
    last, reach = ago(past, 1), 4 * sizes.largest
    for i in range(QUICK_LAGS):
        guess.steps[i] = frame.features[i]
    guess.quick = clip(last + clip(least_squares.predict(habits.quick, guess.steps), reach), LIMIT)
    guess.quick_error = typical(trail.quick, sizes)

    _find_analogues(past, guess, reach)
    guess.discord = max(guess.discord + 0.1 * sizes.error, 0.25 * sizes.resolution)
    guess.plateau_width = 0.5 * sizes.step * math.exp(clip(habits.small_step, 10.0))

    best = 0
    for i in range(CANDIDATES):
        if habits.votes[i] > habits.votes[best]:
            best = i
    guess.anchor = habits.candidates[best] if habits.votes[best] > 0 else last
    guess.anchor_width = max(0.03 * sizes.step, 0.25 * sizes.resolution)
    guess.from_anchor = math.asinh(clip((last - guess.anchor) / guess.anchor_width, 1e4))


@inner
def learn(engine: Record, habits: Record, guess: Record, y: float) -> None:
    """Learn from a tamed reading, before the engine absorbs it."""
    now, sizes = engine.context, engine.scales
    if sizes.moves >= FIRST:
        scale = 0.5 * (now.recent_error + now.steady_error)
        least_squares.learn(habits.quick, guess.steps, y - guess.quick, scale, QUICK_MEMORY, guess.gain)
        if y != now.last:  # follow the 40th percentile of the moves
            small = abs(y - now.last) < 2 * guess.plateau_width
            habits.small_step = clip(habits.small_step + 0.03 * (0.4 - small), 10.0)

    # A reading votes for a candidate close to it, or else replaces the weakest.
    near = weak = 0
    for i in range(CANDIDATES):
        habits.votes[i] = max(habits.votes[i] * 0.999, 1e-9)
        if abs(y - habits.candidates[i]) < abs(y - habits.candidates[near]):
            near = i
        if habits.votes[i] < habits.votes[weak]:
            weak = i
    if habits.votes[near] > 1e-6 and abs(y - habits.candidates[near]) <= 0.1 * sizes.step:
        habits.votes[near] += 1
        habits.candidates[near] += (y - habits.candidates[near]) / habits.votes[near]
    else:
        habits.candidates[weak], habits.votes[weak] = y, 1.0


@inner
def advance(engine: Record, trail: Record, guess: Record, y: float, paired: bool) -> None:
    """Move the trail on to a tamed reading, after the engine has absorbed it."""
    now, sizes = engine.context, engine.scales
    if paired:
        track(trail.quick, y - guess.quick, sizes)
        track(trail.informed, y - guess.informed, sizes)
        trail.bias += 0.1 * (clip(now.miss / now.steady_error, 2.0) - trail.bias)
    if paired and abs(y - trail.plateau) <= 8 * guess.plateau_width:
        trail.stay += 1
        trail.plateau += (y - trail.plateau) / min(trail.stay + 1, 32)
    else:
        trail.plateau, trail.stay = y, 0
    trail.smooth = y + 0.7 * clip(trail.smooth - y, 4 * sizes.largest) if paired else y


@inner
def track(misses: Record, miss: float, sizes: Record) -> None:
    misses.miss = clip(miss, 4 * sizes.largest)
    if sizes.moves <= FIRST:
        misses.recent = misses.steady = misses.slow = sizes.step
    else:
        floor = 1e-4 * sizes.error
        misses.recent = max(misses.recent + 0.2 * (abs(misses.miss) - misses.recent), floor)
        misses.steady += 0.04 * (min(abs(misses.miss), 100 * misses.recent) - misses.steady)
        misses.steady = max(min(misses.steady, 100 * misses.recent), floor)
        slow = misses.slow + 0.01 * (misses.steady - misses.slow)
        misses.slow = max(min(slow, 2 * misses.steady), 0.5 * misses.steady, 0.25 * sizes.resolution)


@inner
def typical(misses: Record, sizes: Record) -> float:
    return max(math.sqrt(misses.recent) * math.sqrt(misses.steady), 0.25 * sizes.resolution)


@inner
def _find_analogues(past: Record, guess: Record, reach: float) -> None:
    # The best match in each stretch of the history, weighted by how it compares with the best of all.
    last, stretch = ago(past, 1), min(past.count - 1, history.LENGTH) // NEIGHBOURS
    guess.analogue, guess.analogue_level, guess.discord = last, last, 0.0
    if stretch < 1:
        return
    closest = math.inf
    for k in range(NEIGHBOURS):
        guess.lags[k] = history.nearest(past.short, k * stretch, (k + 1) * stretch)
        guess.likeness[k] = abs(past.short[guess.lags[k] - 1]) + 1e-9
        closest = min(closest, guess.likeness[k])
    total = move = level = discord = 0.0
    for k in range(NEIGHBOURS):
        lag = guess.lags[k]
        guess.likeness[k] = weight = (closest / guess.likeness[k]) ** 4
        guess.moves[k] = clip(ago(past, lag) - ago(past, lag + 1), reach)
        total += weight
        move += weight * guess.moves[k]
        level += weight * clip(ago(past, lag) - last, 4 * reach)
    move /= total
    for k in range(NEIGHBOURS):
        discord += guess.likeness[k] * abs(guess.moves[k] - move)
    guess.analogue, guess.analogue_level = clip(last + move, LIMIT), last + level / total
    guess.discord = discord / total
