"""The forecaster's whole step: the predictor with every view, a gate that weighs them, and the calibration.

The compiled functions take `state`, an array of one STATE. Queries write only to its `work`.
"""

import math

import numpy as np

from online_markov._core import least_squares
from online_markov._core.jit import Record, compiled, inner, layout
from online_markov._core.memory import aligned_zeros
from online_markov.forecast import archive, calibration, gate, guesses, seasons, snapshot
from online_markov.predictor import calendar, clock, context, engine, tables, views
from online_markov.predictor.context import LIMIT
from online_markov.predictor.history import ago
from online_markov.predictor.scales import FIRST, clip

LIGHTEST = 1e-3  # a view with less weight is left out of the forecast, which saves most of its cost
SHARPNESS = 0.4  # a rounded reading is spread over this much less than its step; the kernel adds the rest
REPEAT_WIDTH = 0.1  # typical steps on either side of a repeated reading that count as its peak
NEGLIGIBLE_PEAK = 0.02  # typical errors; a narrower peak holds too little mass to matter to a rank
DISPUTE = 4.0  # typical errors between the features' guess and the model's own; past it, only one is right
DISPUTE_ERROR = 0.05  # of that distance: the least error that the features' guess is then expected to have
DISPUTE_RATE = 0.2  # at which the record of who was right forgets
MOST_TRUST = 0.99  # so that the other views keep some weight
GAP_DECAY = 1.5  # the power of the gap's length by which the one-step views lose weight

SNAPSHOT = snapshot.snapshot_layout(len(views.VIEWS))
# A snapshot travels as plain floats, which numpy allocates far faster than a record.
SNAPSHOT_FLOATS = SNAPSHOT.itemsize // 8

# The features' guess is an offset, plus these multiples of (learned guess - last) and of (last - centre).
LINK = layout(
    on_guess="f8",
    on_last="f8",
    centre="f8",
    unit="f8",
    wins="f8",  # the recent share of disputes in which the features were right
)
# The model's clock is UTC plus `shift`. It starts at 0 and follows each change of the local clock's offset.
ZONE = layout(shift="f8", utc_offset="f8", known="?")
MODEL = layout(
    engine=engine.engine_layout(len(views.VIEWS)),
    guess_fit=guesses.FIT,
    guess_context=guesses.CONTEXT,
    gate=gate.GATE,
    calibration=calibration.CALIBRATION,
    link=LINK,
    calendar=calendar.CALENDAR,
    archive=archive.ARCHIVE,
    zone=ZONE,
    outside="i8",  # readings beyond the bounds
)
WORK = layout(
    frame=engine.frame_layout(len(views.VIEWS)),
    guess=guesses.GUESS,
    gate=gate.ACTIVATIONS,
    seasons=seasons.EXPECTED,
    snapshot=SNAPSHOT,
    offset="f8",
    prepared="?",  # the frame is set for the next reading, at its time and this offset
    frozen="?",  # and the snapshot is taken from it
    previous="f8",  # the reading before the one just absorbed
    learned_target="f8",  # the one just absorbed, clipped, if the two were learned as a pair; else NaN
)
STATE = layout(model=MODEL, work=WORK, low="f8", high="f8")

_FEATURES_TABLE = tables.count_tables(views.FEATURES)  # that view's first
# The tables of the views whose centre and scale allow for missed readings
_SPANS_GAPS = np.isin(
    tables.VIEW_OF,
    (views.RESIDUAL, views.VOLATILITY, views.STEP, views.MOMENTUM, views.PHASE, views.FEATURES),
)


def new_state(period: tuple[float, float, bool], bounds: tuple[float, float]) -> np.ndarray:
    """The state of a forecaster that has seen nothing, from its parsed settings."""
    state = aligned_zeros(1, STATE)
    low, high = bounds
    state["low"] = low
    state["high"] = high
    state["work"]["frame"]["sharpness"] = SHARPNESS
    model = state["model"]
    engine.initialise(model["engine"], *period)
    model["guess_fit"]["quick"]["covariance"] = least_squares.PRIOR * np.eye(guesses.QUICK_LAGS)
    # Until the first reading, the forecast sits at zero, or as near as the bounds allow.
    start = low / 2 + high / 2 if math.isfinite(low) and math.isfinite(high) else min(max(0.0, low), high)
    now = model["engine"]["context"]
    now["history"]["values"] = now["last"] = now["profile"] = now["local_mean"] = start
    model["engine"]["scales"]["mean"] = start
    model["guess_context"]["plateau"] = model["guess_context"]["smooth"] = start
    return state


@compiled
def step(
    state: np.ndarray, y: float, t: float, utc_offset: float, offset: float, learning: bool | np.bool_
) -> None:
    """Take in one reading. `offset` is the features' part of their guess, or NaN without features."""
    own = state[0]
    model = own.model
    if not math.isnan(t):
        _follow_zone(own, utc_offset)
    prepare(own, t + model.zone.shift, offset)
    missed = own.work.frame.gap
    absorb(own, y, learning)
    if math.isfinite(y):
        _remember(model, missed, learning)


@compiled
def step_many(state: np.ndarray, values: np.ndarray, times: np.ndarray, utc_offsets: np.ndarray) -> None:
    """Learn readings that have no features."""
    learning = np.bool_(True)  # numba would compile a copy of `step` for a literal
    for i in range(len(values)):
        step(state, values[i], times[i], utc_offsets[i], math.nan, learning)


@compiled
def freeze(state: np.ndarray, t: float, utc_offset: float, offset: float, into: np.ndarray) -> bool:
    """Write the next reading's forecast into SNAPSHOT_FLOATS floats.

    Gives False instead if the local clock changes at `t`. The model is then to be copied for `follow_zone`.
    """
    own = state[0]
    zone = own.model.zone
    if zone.known and utc_offset != zone.utc_offset and not math.isnan(t):
        return False
    prepare(own, t + zone.shift, offset)
    take_snapshot(own)
    into.view(SNAPSHOT)[0] = own.work.snapshot
    return True


@compiled
def follow_zone(state: np.ndarray, utc_offset: float) -> None:
    """Move the model's clock with the local one, whose offset from UTC is now `utc_offset`."""
    _follow_zone(state[0], utc_offset)


# The three parts of a step are cached on their own, so that each new caller need not compile them again.
@compiled
def prepare(own: Record, t: float, offset: float) -> None:
    """Work out all that is known before the reading at `t`, by the model's clock."""
    model = own.model
    work = own.work
    predictor = model.engine
    frame = work.frame
    if work.prepared and _same(frame.time, t) and _same(work.offset, offset):
        return
    work.prepared = True
    work.frozen = False
    work.offset = offset
    engine.predict(predictor, frame, t)
    guesses.make(predictor, model.guess_fit, model.guess_context, frame, work.guess)
    seasons.expect_next(model.calendar, predictor.context.clock, t, work.seasons)
    gate.evaluate(predictor, model.gate, model.guess_context, frame, work.guess, work.seasons, work.gate)
    _guess_from_features(model, frame, work.guess, offset)
    guesses.set_views(predictor.scales, model.guess_context, work.guess, frame)
    tables.select_rows(predictor.tables, frame)
    gate.reweigh(work.gate, frame)
    if frame.gap:
        _allow_for_gap(frame)
    elif work.guess.disputed:
        _trust_features(frame, model.link.wins)


@compiled
def absorb(own: Record, y: float, learning: bool | np.bool_) -> None:
    """Move on past the prepared reading, which may be missing."""
    model = own.model
    work = own.work
    predictor = model.engine
    frame = work.frame
    work.prepared = False
    work.learned_target = math.nan
    work.previous = ago(predictor.context.history, 1)
    present = math.isfinite(y)
    paired = frame.gap == 0 and predictor.seen > 0
    clipped = y
    if present:
        if not own.low <= y <= own.high:
            model.outside += 1
        y = clip(max(own.low, min(own.high, y)), LIMIT)
        clipped = context.clip_reading(predictor.context, predictor.scales, y, frame.gap_error)
    if present and paired and learning:
        work.learned_target = clipped
        # Judged at the exact value, views would win by a sharper spike on it, not by more mass around it.
        dithered = y + engine.dither(predictor, frame)
        engine.density(predictor, frame, dithered)
        if predictor.scales.moves >= FIRST:
            _calibrate(own, y)
            gate.learn(
                model.gate, frame, work.guess, work.gate, dithered, guesses.least_scale(predictor.scales)
            )
        if work.guess.disputed:
            won = abs(y - work.guess.informed) < abs(y - work.guess.learned)
            model.link.wins += DISPUTE_RATE * (won - model.link.wins)
        guesses.learn(predictor, model.guess_fit, work.guess, clipped)
    engine.absorb(predictor, frame, y, bool(learning))
    if present:
        guesses.advance(predictor, model.guess_context, work.guess, clipped, paired)


@compiled
def take_snapshot(own: Record) -> None:
    """Freeze the prepared forecast in `work.snapshot`."""
    work = own.work
    if not work.frozen:
        work.frozen = True
        work.snapshot.low = own.low
        work.snapshot.high = own.high
        for j in range(len(calibration.KNOTS)):
            work.snapshot.excess[j] = own.model.calibration.excess[j]
        snapshot.collapse(own.model.engine, work.frame, work.snapshot, LIGHTEST)


@inner
def _follow_zone(own: Record, utc_offset: float) -> None:
    model = own.model
    change = utc_offset - model.zone.utc_offset
    if model.zone.known and change != 0:
        own.work.prepared = False
        model.zone.shift += change
        engine.change_clock(model.engine, change)
        interval = clock.spacing(model.engine.context.clock)
        if interval > 0:
            archive.change_clock(model.archive, change / interval)
    model.zone.utc_offset = utc_offset
    model.zone.known = True


@inner
def _remember(model: Record, missed: int, learning: bool | np.bool_) -> None:
    """Write the reading just absorbed into the archive and the calendar."""
    now = model.engine.context
    clipped = ago(now.history, 1)
    period = seasons.readings_a_day(now.clock) or model.engine.season.period
    archive.add(model.archive, clipped, missed, period, learning)
    if learning and seasons.uses_calendar(model.engine.season):
        calendar.record(model.calendar, model.engine.scales, now.clock.time, clipped, now.step)


@inner
def _calibrate(own: Record, y: float) -> None:
    predictor = own.model.engine
    frozen = own.work.snapshot
    take_snapshot(own)
    # A rounded or repeated reading stands for its whole peak, so its rank is spread over the peak's.
    repeated = y == predictor.context.last
    half_width = max(0.5 * predictor.scales.resolution, REPEAT_WIDTH * predictor.scales.step * repeated)
    if half_width < NEGLIGIBLE_PEAK * own.work.guess.learned_error:
        rank = snapshot.evaluate(frozen, y, 1.0)[0]
    else:
        lowest = snapshot.evaluate(frozen, y - half_width, 1.0)[0]
        highest = snapshot.evaluate(frozen, y + half_width, 1.0)[0]
        share = own.model.calibration.updates * math.sqrt(2) % 1.0  # a sequence that covers (0, 1) evenly
        rank = lowest + (highest - lowest) * share
    calibration.learn(own.model.calibration, rank)


@inner
def _guess_from_features(model: Record, frame: Record, guess: Record, offset: float) -> None:
    link = model.link
    last = ago(model.engine.context.history, 1)
    own_guess = frame.predicted if frame.gap else guess.learned
    move = offset + link.on_guess * (own_guess - last) + link.on_last * (last - link.centre)
    guess.disputed = False
    if math.isnan(move):
        guess.informed = own_guess
        guess.informed_error = frame.gap_error if frame.gap else guess.learned_error
        return
    errors = model.guess_context.informed
    guess.informed = clip(last + move, LIMIT)
    typical = guesses.typical_error(errors, model.engine.scales)
    guess.informed_error = math.sqrt(typical) * math.sqrt(max(errors.slow, 1 / LIMIT))
    if frame.gap:  # as far as the guess leans on past readings, it is as stale as they are
        leaning = min(abs(link.on_guess) + abs(1 + link.on_last - link.on_guess), 1.0)
        guess.informed_error += leaning * frame.gap_error
    elif abs(guess.informed - own_guess) > DISPUTE * (guess.informed_error + guess.learned_error):
        guess.disputed = True
        guess.informed_error = max(guess.informed_error, DISPUTE_ERROR * abs(guess.informed - own_guess))


@inner
def _trust_features(frame: Record, share: float) -> None:
    """Move a share of all weight to the features' view. In an idle spell, sharper views would have it all."""
    for k in range(len(frame.tables)):
        frame.tables[k].weight *= 1 - MOST_TRUST * share
    frame.tables[_FEATURES_TABLE].weight += MOST_TRUST * share


@inner
def _allow_for_gap(frame: Record) -> None:
    # The other views still expect one step, which is right only if the feed has stayed as it was.
    spanning = 0.0
    for k in range(len(frame.tables)):
        spanning += frame.tables[k].weight * _SPANS_GAPS[k]
    kept = 1 / (1 + frame.gap) ** GAP_DECAY
    for k in range(len(frame.tables)):
        frame.tables[k].weight *= kept + (1 - kept) * _SPANS_GAPS[k] / spanning


@inner
def _same(a: float, b: float) -> bool:
    return a == b or (math.isnan(a) and math.isnan(b))
