"""Further point predictions of the next reading, on which views are centred. Each suits some kind of feed.

quick      a short autoregression that forgets within dozens of readings
analogue   what followed the earlier moments most like the present (nearest neighbours)
plateau    the mean since the last jump
anchor     the commonest value, such as no rain or full power
"""

import math

from online_markov._core import least_squares
from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import history, views
from online_markov.predictor.context import LIMIT
from online_markov.predictor.history import ago
from online_markov.predictor.scales import FARTHEST_MOVE, FIRST, ROUNDING_ERROR, clip
from online_markov.predictor.views import contrast, set_view, squash

QUICK_LAGS = 4  # few, so that so short a memory can fit them
QUICK_MEMORY = 25.0  # readings

NEIGHBOURS = 16  # one from each equal stretch of the history, so that they are not one moment many times
LEAST_DISTANCE = 1e-9  # so that an exact match has a finite weight
NEIGHBOUR_POWER = 4  # a neighbour at twice the least distance has a sixteenth of the weight
LEAST_DISAGREEMENT = 0.1  # typical errors, since neighbours may agree by chance

SMALL_STEP_SHARE = 0.4  # the quantile of the moves that measures the noise on a plateau, below any jumps
SMALL_STEP_RATE = 0.03  # of the stochastic gradient steps that follow the log of that quantile
LARGEST_LOG_STEP = 10.0  # keeps that quantile within a factor of 20,000 of the typical move
JUMP = 8  # plateau widths; a reading farther off starts a new plateau
PLATEAU_MEMORY = 32  # readings, so that a plateau may drift
SMOOTHING = 0.7  # the weight of the past in an exponentially smoothed level
BIAS_RATE = 0.1  # the bias is a mean of about the last ten errors
LARGEST_BIAS = 2.0  # typical errors that one reading adds to the bias

# The anchor is the leader of a frequent-items count (Metwally et al. 2005) with forgetting.
CANDIDATES = 8
VOTE_DECAY = 0.999  # votes last about a thousand readings
LEAST_VOTES = 1e-9  # keeps them clear of slow denormal numbers
LIVE_VOTES = 1e-6  # a candidate with fewer is an empty place
SAME_VALUE = 0.1  # typical steps within which a reading votes for a candidate
ANCHOR_WIDTH = 0.03  # typical steps: the anchor's view is for sharp peaks
FARTHEST_FROM_ANCHOR = 1e4  # widths, which is past the end of that view's grid

# Three running means of a guess's absolute error, each slower than the last and held near it
RECENT_RATE = 0.2
STEADY_RATE = 0.04
SLOW_RATE = 0.01
STEADY_LIMIT = 100  # times the recent mean
SLOW_LIMIT = 2  # the factor by which the slow mean may differ from the steady one
LEAST_ERROR = 1e-4  # of the linear prediction's typical error

ERRORS = layout(miss="f8", recent="f8", steady="f8", slow="f8")  # `miss` is the last error, with its sign
# Like the predictor's context, this moves on even when nothing is learned.
CONTEXT = layout(
    quick=ERRORS,
    informed=ERRORS,
    plateau="f8",
    stay="i8",  # readings on the plateau, after its first
    smooth="f8",
    bias="f8",  # of the linear prediction lately, in its typical errors
)
FIT = layout(
    quick=least_squares.linear_layout(QUICK_LAGS),
    small_step="f8",  # the log of a smallish move over the typical one
    candidates=("f8", CANDIDATES),
    votes=("f8", CANDIDATES),
)
GUESS = layout(
    steps=("f8", QUICK_LAGS),
    gain=("f8", QUICK_LAGS),
    lags=("i8", NEIGHBOURS),
    weights=("f8", NEIGHBOURS),
    moves=("f8", NEIGHBOURS),
    quick="f8",
    quick_error="f8",
    analogue="f8",  # the last reading, plus the analogues' next move
    analogue_level="f8",  # their next reading
    disagreement="f8",  # the mean absolute deviation of their moves
    plateau_width="f8",
    anchor="f8",
    anchor_width="f8",
    from_anchor="f8",  # the last reading's v in the anchor's view
    learned="f8",  # see gate.py
    learned_error="f8",
    informed="f8",  # see features.py
    informed_error="f8",
    disputed="?",  # whether `informed` and `learned` are far apart
)


@inner
def make(engine: Record, fit: Record, recent: Record, frame: Record, guess: Record) -> None:
    """Make the guesses, once the predictor has made its own."""
    scales = engine.scales
    last = ago(engine.context.history, 1)
    limit = FARTHEST_MOVE * scales.largest
    for i in range(QUICK_LAGS):
        guess.steps[i] = frame.features[i]
    guess.quick = clip(last + clip(least_squares.predict(fit.quick, guess.steps), limit), LIMIT)
    guess.quick_error = typical_error(recent.quick, scales)

    _find_analogues(engine.context.history, guess, limit)
    guess.disagreement = max(guess.disagreement + LEAST_DISAGREEMENT * scales.error, least_scale(scales))
    guess.plateau_width = 0.5 * scales.step * math.exp(clip(fit.small_step, LARGEST_LOG_STEP))

    best = 0
    for i in range(CANDIDATES):
        if fit.votes[i] > fit.votes[best]:
            best = i
    guess.anchor = fit.candidates[best] if fit.votes[best] > 0 else last
    guess.anchor_width = max(ANCHOR_WIDTH * scales.step, least_scale(scales))
    guess.from_anchor = math.asinh(clip((last - guess.anchor) / guess.anchor_width, FARTHEST_FROM_ANCHOR))


@inner
def set_views(scales: Record, recent: Record, guess: Record, frame: Record) -> None:
    """Set the conditioning value, centre and scale of the views that only the forecaster has."""
    own = frame.views
    learned_size = 0.5 + 0.5 * contrast(guess.learned_error, scales.error)
    quick_miss = squash(recent.quick.miss / (2 * guess.quick_error))
    disagreement = 0.5 + 0.5 * contrast(guess.disagreement, scales.error)
    from_anchor = 0.5 + guess.from_anchor / (2 * views.ANCHOR_REACH)
    informed_level = squash((guess.informed - scales["mean"]) / (2 * scales.spread))
    set_view(own[views.LEARNED], learned_size, guess.learned, guess.learned_error)
    set_view(own[views.QUICK], quick_miss, guess.quick, guess.quick_error)
    set_view(own[views.ANALOGUE], disagreement, guess.analogue, guess.disagreement)
    set_view(own[views.RESPONSE], frame.level, frame.response, scales.error)
    set_view(own[views.FINE], frame.level, scales["mean"], scales.spread)
    set_view(own[views.RECENT], frame.level, scales["mean"], scales.spread)
    set_view(own[views.PLATEAU], 1 - 1 / math.sqrt(1 + recent.stay), recent.plateau, guess.plateau_width)
    set_view(own[views.ANCHOR], from_anchor, guess.anchor, guess.anchor_width)
    set_view(own[views.FEATURES], informed_level, guess.informed, guess.informed_error)


@inner
def learn(engine: Record, fit: Record, guess: Record, y: float) -> None:
    """Learn from a clipped reading, before the predictor absorbs it."""
    now = engine.context
    if engine.scales.moves >= FIRST:
        scale = 0.5 * (now.recent_error + now.steady_error)
        least_squares.learn(fit.quick, guess.steps, y - guess.quick, scale, QUICK_MEMORY, guess.gain)
        if y != now.last:
            small = abs(y - now.last) < 2 * guess.plateau_width
            fit.small_step = clip(
                fit.small_step + SMALL_STEP_RATE * (SMALL_STEP_SHARE - small), LARGEST_LOG_STEP
            )
    _vote(fit, y, SAME_VALUE * engine.scales.step)


@inner
def advance(engine: Record, recent: Record, guess: Record, y: float, paired: bool) -> None:
    """Move the context on to a clipped reading, after the predictor has absorbed it."""
    now = engine.context
    scales = engine.scales
    if paired:
        _track(recent.quick, y - guess.quick, scales)
        _track(recent.informed, y - guess.informed, scales)
        recent.bias += BIAS_RATE * (clip(now.miss / now.steady_error, LARGEST_BIAS) - recent.bias)
    if paired and abs(y - recent.plateau) <= JUMP * guess.plateau_width:
        recent.stay += 1
        recent.plateau += (y - recent.plateau) / min(recent.stay + 1, PLATEAU_MEMORY)
    else:
        recent.plateau = y
        recent.stay = 0
    recent.smooth = y + SMOOTHING * clip(recent.smooth - y, FARTHEST_MOVE * scales.largest) if paired else y


@inner
def typical_error(errors: Record, scales: Record) -> float:
    """The size of a guess's next error: the geometric mean of a quick and a steady estimate."""
    return max(math.sqrt(errors.recent) * math.sqrt(errors.steady), least_scale(scales))


@inner
def least_scale(scales: Record) -> float:
    """The narrowest that a view may be."""
    return ROUNDING_ERROR * scales.resolution


@inner
def _track(errors: Record, miss: float, scales: Record) -> None:
    errors.miss = clip(miss, FARTHEST_MOVE * scales.largest)
    if scales.moves <= FIRST:
        errors.recent = errors.steady = errors.slow = scales.step
        return
    floor = LEAST_ERROR * scales.error
    errors.recent = max(errors.recent + RECENT_RATE * (abs(errors.miss) - errors.recent), floor)
    errors.steady += STEADY_RATE * (min(abs(errors.miss), STEADY_LIMIT * errors.recent) - errors.steady)
    errors.steady = max(min(errors.steady, STEADY_LIMIT * errors.recent), floor)
    slow = errors.slow + SLOW_RATE * (errors.steady - errors.slow)
    errors.slow = max(min(slow, SLOW_LIMIT * errors.steady), errors.steady / SLOW_LIMIT, least_scale(scales))


@inner
def _vote(fit: Record, y: float, tolerance: float) -> None:
    """A reading votes for a candidate close to it, or else replaces the weakest."""
    nearest = weakest = 0
    for i in range(CANDIDATES):
        fit.votes[i] = max(fit.votes[i] * VOTE_DECAY, LEAST_VOTES)
        if abs(y - fit.candidates[i]) < abs(y - fit.candidates[nearest]):
            nearest = i
        if fit.votes[i] < fit.votes[weakest]:
            weakest = i
    if fit.votes[nearest] > LIVE_VOTES and abs(y - fit.candidates[nearest]) <= tolerance:
        fit.votes[nearest] += 1
        fit.candidates[nearest] += (y - fit.candidates[nearest]) / fit.votes[nearest]
    else:
        fit.candidates[weakest] = y
        fit.votes[weakest] = 1.0


@inner
def _find_analogues(past: Record, guess: Record, limit: float) -> None:
    """Average the best match in each stretch of the history, weighted by how it compares with the best."""
    last = ago(past, 1)
    stretch = min(past.count - 1, history.LENGTH) // NEIGHBOURS
    guess.analogue = guess.analogue_level = last
    guess.disagreement = 0.0
    if stretch < 1:
        return
    closest = math.inf
    for k in range(NEIGHBOURS):
        guess.lags[k] = history.nearest(past.short, k * stretch, (k + 1) * stretch)
        guess.weights[k] = abs(past.short[guess.lags[k] - 1]) + LEAST_DISTANCE  # a distance, for now
        closest = min(closest, guess.weights[k])
    total = move = level = deviation = 0.0
    for k in range(NEIGHBOURS):
        lag = guess.lags[k]
        guess.weights[k] = weight = (closest / guess.weights[k]) ** NEIGHBOUR_POWER
        guess.moves[k] = clip(ago(past, lag) - ago(past, lag + 1), limit)
        total += weight
        move += weight * guess.moves[k]
        level += weight * clip(ago(past, lag) - last, FARTHEST_MOVE * limit)
    move /= total
    for k in range(NEIGHBOURS):
        deviation += guess.weights[k] * abs(guess.moves[k] - move)
    guess.analogue = clip(last + move, LIMIT)
    guess.analogue_level = last + level / total
    guess.disagreement = deviation / total
