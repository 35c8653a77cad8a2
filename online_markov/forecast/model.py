"""The forecaster's whole step: the engine, with every view, tilted by regime.

The compiled functions take `state`, an array of one STATE. Queries write only to its `work`.
"""

import math

import numpy as np

from online_markov._core import least_squares
from online_markov._core.jit import Record, compiled, inner, layout
from online_markov.forecast import guesses, regime
from online_markov.predictor import context, engine, snapshot, tables, views, warp
from online_markov.predictor.context import LIMIT
from online_markov.predictor.history import ago
from online_markov.predictor.scales import FIRST, clip

LIGHTEST = 1e-3  # a view with less weight is left out of the forecast, which saves most of its cost

SNAPSHOT = snapshot.snapshot_layout(len(views.VIEWS))
SNAPSHOT_FLOATS = (
    SNAPSHOT.itemsize // 8
)  # a snapshot travels as plain floats, which numpy allocates far faster

# The features' guess is an offset, plus these multiples of (learned guess - last) and of (last - centre).
LINK = layout(on_guess="f8", on_last="f8", centre="f8", unit="f8")
MODEL = layout(
    engine=engine.engine_layout(len(views.VIEWS)),
    habits=guesses.HABITS,
    trail=guesses.TRAIL,
    regime=regime.REGIME,
    warp=warp.WARP,
    link=LINK,
    outside="i8",  # readings beyond the bounds
)
WORK = layout(
    frame=engine.frame_layout(len(views.VIEWS)),
    guess=guesses.GUESS,
    moment=regime.MOMENT,
    snapshot=SNAPSHOT,
    offset="f8",
    ready="?",  # the frame is set for the next reading, at its time and this offset
    frozen="?",  # and the snapshot is taken from it
    previous="f8",  # the reading before the one just absorbed
    taught="f8",  # and that one, tamed, if the two were learned as a pair; else NaN
)
STATE = layout(model=MODEL, work=WORK, low="f8", high="f8")

# The views whose aim allows for missed readings
_SPANS_GAPS = np.isin(
    tables.VIEW_OF,
    (views.RESIDUAL, views.VOLATILITY, views.STEP, views.MOMENTUM, views.PHASE, views.FEATURES),
)


def new_state(period: tuple[float, float, bool], bounds: tuple[float, float]) -> np.ndarray:
    state = np.zeros(1, STATE)
    state["low"], state["high"] = bounds
    state["work"]["frame"]["sharpness"] = 0.4  # the kernel adds the rest of a peak's width
    model = state["model"]
    engine.initialise(model["engine"], *period)
    model["habits"]["quick"]["covariance"] = least_squares.PRIOR * np.eye(guesses.QUICK_LAGS)
    # Until the first reading, the forecast sits at zero, or as near as the bounds allow.
    low, high = bounds
    start = low / 2 + high / 2 if math.isfinite(low) and math.isfinite(high) else min(max(0.0, low), high)
    now = model["engine"]["context"]
    now["history"]["values"] = now["last"] = model["engine"]["scales"]["mean"] = start
    now["profile"] = now["local_mean"] = model["trail"]["plateau"] = model["trail"]["smooth"] = start
    return state


@compiled
def step(state: np.ndarray, y: float, t: float, offset: float, learning: bool) -> None:
    """Take in one reading. `offset` is the features' part of their guess, or NaN without features."""
    own = state[0]
    prepare(own, t, offset)
    absorb(own, y, learning)


@compiled
def step_many(state: np.ndarray, values: np.ndarray, times: np.ndarray) -> None:
    own = state[0]
    for i in range(len(values)):
        prepare(own, times[i], math.nan)
        absorb(own, values[i], np.bool_(True))  # numba would compile a copy for a literal


@compiled
def freeze(state: np.ndarray, t: float, offset: float, into: np.ndarray) -> None:
    """Write the next reading's forecast into SNAPSHOT_FLOATS floats."""
    own = state[0]
    prepare(own, t, offset)
    take(own)
    into.view(SNAPSHOT)[0] = own.work.snapshot


# The three parts of a step are cached on their own, so that each new caller need not compile them again.
@compiled
def prepare(own: Record, t: float, offset: float) -> None:
    model, work = own.model, own.work
    core, frame, guess = model.engine, work.frame, work.guess
    if work.ready and _same(frame.time, t) and _same(work.offset, offset):
        return
    work.ready, work.frozen, work.offset = True, False, offset
    engine.look(core, frame, t)
    guesses.look(core, model.habits, model.trail, frame, guess)
    regime.look(core, model.regime, model.trail, frame, guess, work.moment)
    _inform(model, frame, guess, offset)
    views.aim_further(core.scales, model.trail, guess, frame)
    tables.select_rows(core.tables, frame)
    regime.tilt(work.moment, frame)
    if frame.gap:
        _allow_for_gap(frame)


@compiled
def absorb(own: Record, y: float, learning: bool | np.bool_) -> None:
    model, work = own.model, own.work
    core, frame, guess = model.engine, work.frame, work.guess
    work.ready, work.taught, work.previous = False, math.nan, ago(core.context.history, 1)
    present = math.isfinite(y)
    paired, tamed = frame.gap == 0 and core.seen > 0, y
    if present:
        if not own.low <= y <= own.high:
            model.outside += 1
        y = clip(max(own.low, min(own.high, y)), LIMIT)
        tamed = context.tame(core.context, core.scales, y, frame.stride)
    if present and paired and learning:
        work.taught = tamed
        # Judged at the exact value, views would win by a sharper spike on it, not by more mass around it.
        blurred = y + engine.blur(core, frame)
        engine.density(core, frame, blurred)
        if core.scales.moves >= FIRST:
            _calibrate(own, y)
            regime.learn(model.regime, frame, guess, work.moment, blurred, 0.25 * core.scales.resolution)
        guesses.learn(core, model.habits, guess, tamed)
    engine.absorb(core, frame, y, bool(learning))
    if present:
        guesses.advance(core, model.trail, guess, tamed, paired)


@compiled
def take(own: Record) -> None:
    """Freeze the prepared forecast in `work.snapshot`."""
    work, frozen = own.work, own.work.snapshot
    if not work.frozen:
        work.frozen, frozen.low, frozen.high = True, own.low, own.high
        for j in range(len(warp.KNOTS)):
            frozen.excess[j] = own.model.warp.excess[j]
        snapshot.collapse(own.model.engine, work.frame, frozen, LIGHTEST)


@inner
def _calibrate(own: Record, y: float) -> None:
    core, frozen = own.model.engine, own.work.snapshot
    take(own)
    # A rounded or repeated reading stands for its whole peak, so its rank is spread over the peak's.
    half = max(0.5 * core.scales.resolution, 0.1 * core.scales.step * (y == core.context.last))
    if half < 0.02 * own.work.guess.learned_error:
        rank = snapshot.evaluate(frozen, y, 1.0)[0]
    else:
        first, last = snapshot.evaluate(frozen, y - half, 1.0)[0], snapshot.evaluate(frozen, y + half, 1.0)[0]
        rank = first + (last - first) * (own.model.warp.updates * math.sqrt(2) % 1.0)
    warp.learn(own.model.warp, rank)


@inner
def _inform(model: Record, frame: Record, guess: Record, offset: float) -> None:
    sizes, link, last = model.engine.scales, model.link, ago(model.engine.context.history, 1)
    own, own_error = (frame.predicted, frame.stride) if frame.gap else (guess.learned, guess.learned_error)
    move = offset + link.on_guess * (own - last) + link.on_last * (last - link.centre)
    if math.isnan(move):
        guess.informed, guess.informed_error = own, own_error
        return
    misses = model.trail.informed
    guess.informed = clip(last + move, LIMIT)
    guess.informed_error = math.sqrt(guesses.typical(misses, sizes)) * math.sqrt(max(misses.slow, 1e-300))
    if frame.gap:  # as far as the guess leans on past readings, it is as stale as they are
        leaning = min(abs(link.on_guess) + abs(1 + link.on_last - link.on_guess), 1.0)
        guess.informed_error += leaning * frame.stride


@inner
def _allow_for_gap(frame: Record) -> None:
    # The other views still expect one step, which is right only if the feed has stayed as it was.
    spanning = 0.0
    for k in range(len(frame.tables)):
        spanning += frame.tables[k].weight * _SPANS_GAPS[k]
    kept = 1 / (1 + frame.gap) ** 1.5
    for k in range(len(frame.tables)):
        frame.tables[k].weight *= kept + (1 - kept) * _SPANS_GAPS[k] / spanning


@inner
def _same(a: float, b: float) -> bool:
    return a == b or (math.isnan(a) and math.isnan(b))
