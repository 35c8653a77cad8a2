"""One reading through the predictor: `prepare` before it, `density` at it, `absorb` after it.

Only `absorb` changes the engine. The other two write to a frame, which is their output and working space.
"""

import math

import numpy as np

from online_markov._core import least_squares
from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import clock, context, curve, history, scales, season, tables, views
from online_markov.predictor.context import LIMIT
from online_markov.predictor.history import ago
from online_markov.predictor.scales import FARTHEST_MOVE, clip

MEMORY = 3000.0  # of the linear prediction, in readings
LAGS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 17, 24, 33])  # the linear prediction sees the steps between
FEATURES = 24  # those 12 steps, and the 12 of `_fill_features`
FARTHEST_LEVEL = 8  # spreads that a term or a correction may span, on top of the farthest move
LEAST_NOISE = 0.1  # of the typical error, added to the recent one so that calm spells do not decide the fit
RESPONSE_CELLS = 32
RESPONSE_MEMORY = 200.0  # readings for each node of that curve
PROFILE_CYCLES = 8  # that the seasonal profile remembers
LEAST_PROFILE_MEMORY = 0.5  # readings a node and cycle
LONGEST_CLOCK_CHANGE = history.LENGTH / 4  # readings; a longer splice would cost much of the history
MOVES_TO_BACKFILL = 3  # after which the median reading is known well enough to stand before the feed began
# The period is reviewed often while a feed is young, and then seldom. All three are in readings.
YOUNG = 512
YOUNG_REVIEW = 16
REVIEW = 64

SMOOTH_GROWTH = 1.5  # the power of a gap's length by which the error grows when a smooth feed keeps its slope
REVERTING = 1.6  # spreads; a feed that moves less over a gap falls back to its mean. White noise moves by √2.
GOLDEN_RATIO = 0.6180339887498949  # its multiples cover (0, 1) most evenly


def engine_layout(view_count: int) -> np.dtype:
    """All that a predictor with the first `view_count` views has learned."""
    return layout(
        context=context.CONTEXT,
        scales=scales.SCALES,
        season=season.SEASON,
        response=curve.curve_layout(RESPONSE_CELLS),  # the mean next reading, given the last
        linear=least_squares.linear_layout(FEATURES),
        tables=tables.tables_layout(view_count),
        seen="i8",  # readings, learned or not
        missing="i8",
    )


def frame_layout(view_count: int) -> np.dtype:
    """What such a predictor works out about one reading."""
    return layout(
        views=(tables.VIEW_FRAME, view_count),
        tables=(tables.TABLE_FRAME, tables.count_tables(view_count)),
        features=("f8", FEATURES),
        gain=("f8", FEATURES),
        time="f8",
        gap="i8",  # readings missed just before this one
        gap_error="f8",  # the typical error of `predicted` after that gap, or 0
        level="f8",  # the last reading, on (0, 1)
        phase="f8",
        profile="f8",  # the mean reading at that phase
        response="f8",  # the mean reading after that level
        seasonal="f8",  # the reading a period ago
        predicted="f8",  # by the linear prediction
        density="f8",  # per `scales.error`
        sharpness="f8",  # the caller's choice: how much less than its rounding step a reading is spread over
    )


def initialise(engine: Record, period_count: float, period_seconds: float, searching: bool) -> None:
    """Start a zeroed engine, or an array of them."""
    engine["context"]["clock"]["time"] = np.nan
    engine["season"]["given_count"] = period_count
    engine["season"]["given_seconds"] = period_seconds
    engine["season"]["searching"] = searching
    weights = engine["tables"]["weights"]
    weights[...] = 1 / weights.shape[-1]
    engine["linear"]["covariance"] = least_squares.PRIOR * np.eye(FEATURES)
    for name in ("resolution", "step", "largest", "error", "spread"):
        engine["scales"][name] = 1.0  # nothing is known, and the first reading replaces these
    for name in ("recent_step", "recent_error", "steady_error"):
        engine["context"][name] = 1.0


@inner
def change_clock(engine: Record, seconds: float) -> None:
    """Follow a change of daylight saving, for an engine that is given local times.

    The jump of the stamps is then no gap, and the reading "a day ago" is at the same local time.
    """
    stamps = engine.context.clock
    stamps.time += seconds
    interval = clock.spacing(stamps)
    if interval > 0 and abs(seconds) / interval < LONGEST_CLOCK_CHANGE:
        history.splice(engine.context.history, int(np.rint(seconds / interval)), LAGS[-1])


@inner
def prepare(engine: Record, frame: Record, t: float) -> None:
    """Work out all that is known before the reading stamped `t` (NaN for no stamp)."""
    predict(engine, frame, t)
    tables.select_rows(engine.tables, frame)


@inner
def predict(engine: Record, frame: Record, t: float) -> None:
    """The first half of `prepare`: the point prediction, and the six views shared with the detector."""
    now = engine.context
    last = ago(now.history, 1)
    frame.time = t
    frame.gap = max(now.gap, 0) + clock.skipped(now.clock, t)
    frame.level = views.squash((last - engine.scales["mean"]) / (2 * engine.scales.spread))
    frame.phase = season.phase(engine.season, now.clock, t, now.position + frame.gap)
    frame.profile = curve.height(engine.season.profile, frame.phase, last)
    frame.response = curve.height(engine.response, frame.level, last)

    period = engine.season.period
    seasonal = 0 < period < now.history.count
    frame.seasonal = last
    seasonal_move = 0.0
    if seasonal:
        frame.seasonal = season.usual_reading(now.history, period - frame.gap % period, period)
        seasonal_move = frame.seasonal - season.usual_reading(now.history, period + 1, period)
    limit = _farthest(engine.scales)
    _fill_features(engine, frame, seasonal_move, limit)
    frame.predicted = clip(last + clip(least_squares.predict(engine.linear, frame.features), limit), LIMIT)
    frame.gap_error = 0.0
    if frame.gap:
        move = _move_over_gap(engine, frame, seasonal, seasonal_move)
        frame.predicted = clip(last + clip(move, limit * (1 + frame.gap)), LIMIT)
    views.set_lean_views(now, engine.scales, frame)


@inner
def density(engine: Record, frame: Record, y: float) -> float:
    """The forecast density at `y`, per `scales.error`, so that it has no units."""
    frame.density = tables.read(engine.tables, frame, y, engine.scales.error)
    return frame.density


@inner
def absorb(engine: Record, frame: Record, y: float, learning: bool) -> None:
    """Move on past a reading, which may be missing. To learn it, `density` must have seen it."""
    now = engine.context
    sizes = engine.scales
    clock.tick(now.clock, frame.time)
    if not math.isfinite(y):
        engine.missing += 1
        now.gap = frame.gap + 1
        return
    y = clip(y, LIMIT)
    engine.seen += 1
    paired = frame.gap == 0 and engine.seen > 1
    clipped = context.clip_reading(now, sizes, y, frame.gap_error)
    if engine.seen == 1:
        scales.start(sizes, y)
    elif not paired:
        if learning and now.alone:  # a feed that never gives a pair still needs its scales
            step = clipped - ago(now.history, 1) if y != now.last else 0.0
            scales.learn(sizes, clipped, step, step, now.recent_error)
        context.fill_gap(now, sizes, engine.season.period, frame.gap, clipped)
    elif learning:
        _learn(engine, frame, y, clipped)
    now.alone = frame.gap > 0
    if engine.seen == 1 or (learning and sizes.moves == MOVES_TO_BACKFILL):
        # Lags that reach back before the feed began see its middle, not a first reading that may be junk.
        for lag in range(now.history.count, history.LENGTH):
            now.history.values[(now.history.head + lag) & (history.LENGTH - 1)] = sizes["mean"]
    context.advance(now, sizes, y, clipped, frame.predicted if paired else clipped, learning)
    now.profile = frame.profile


@inner
def dither(engine: Record, frame: Record) -> float:
    """How far to move the next reading, so that rounded ones are spread evenly over their rounding step."""
    share = (engine.tables.pairs * GOLDEN_RATIO) % 1.0 - 0.5
    return engine.scales.resolution * share * (1 - frame.sharpness)


@inner
def learn_levels(engine: Record, frame: Record, y: float, clipped: float) -> None:
    """The part of learning that keeps up with where the feed is: its mean curves and its scales."""
    now = engine.context
    sizes = engine.scales
    last = ago(now.history, 1)
    if sizes.moves >= scales.FIRST:
        limit = _farthest(sizes)
        settled = abs(clipped - sizes["mean"]) < limit
        _fit(engine.response, frame.level, last, clipped - frame.response, limit, settled, RESPONSE_MEMORY)
        memory = PROFILE_CYCLES * max(engine.season.period / season.PROFILE_CELLS, LEAST_PROFILE_MEMORY)
        _fit(engine.season.profile, frame.phase, last, clipped - frame.profile, limit, settled, memory)
    step = clipped - last if y != now.last else 0.0
    scales.learn(sizes, clipped, step, clipped - frame.predicted, now.recent_error)


@inner
def _fill_features(engine: Record, frame: Record, seasonal_move: float, limit: float) -> None:
    """The terms of the linear prediction of the next step."""
    now = engine.context
    past = now.history
    last = ago(past, 1)
    steps = len(LAGS) - 1
    for i in range(steps):
        frame.features[i] = ago(past, LAGS[i]) - ago(past, LAGS[i + 1])
    for i, feature in enumerate((
        now.drift,
        now.local_mean - last,
        engine.scales["mean"] - last,
        frame.response - last,
        frame.profile - last,
        frame.profile - now.profile,
        frame.seasonal - last,
        seasonal_move,
        ago(past, past.short_lag) - last,
        ago(past, past.short_lag) - ago(past, past.short_lag + 1),
        ago(past, past.long_lag) - last,
        ago(past, past.long_lag) - ago(past, past.long_lag + 1),
    )):  # fmt: skip
        frame.features[steps + i] = feature
    for i in range(FEATURES):
        frame.features[i] = clip(frame.features[i], limit)


@inner
def _move_over_gap(engine: Record, frame: Record, seasonal: bool, seasonal_move: float) -> float:
    """The move to expect over a gap, for which the one-step coefficients do not hold. Sets its error."""
    sizes = engine.scales
    last = ago(engine.context.history, 1)
    frame.gap_error = context.gap_error(engine.context, sizes, engine.season.period, frame.gap)
    error_by_slope = sizes.error * (1 + frame.gap) ** SMOOTH_GROWTH
    if error_by_slope < frame.gap_error:
        frame.gap_error = error_by_slope
        return (frame.predicted - last) * (1 + frame.gap)
    if not seasonal and frame.gap_error < REVERTING * sizes.spread:
        correlation = max(1 - 0.5 * (frame.gap_error / sizes.spread) ** 2, 0.0)  # as for an AR(1) process
        frame.gap_error *= math.sqrt(0.5 + 0.5 * correlation)
        return (1 - correlation) * (sizes["mean"] - last)
    return seasonal_move


@inner
def _learn(engine: Record, frame: Record, y: float, clipped: float) -> None:
    now = engine.context
    sizes = engine.scales
    if sizes.moves >= scales.FEW:
        tables.learn(engine.tables, frame, frame.density, y, dither(engine, frame))
    if sizes.moves >= scales.FIRST:
        scale = 0.5 * (now.recent_error + now.steady_error) + LEAST_NOISE * sizes.error
        least_squares.learn(
            engine.linear, frame.features, clipped - frame.predicted, scale, MEMORY, frame.gain
        )
    learn_levels(engine, frame, y, clipped)
    if sizes.count % (YOUNG_REVIEW if sizes.count < YOUNG else REVIEW) == 0:
        season.review(engine.season, now)


@inner
def _fit(
    line: Record, u: float, last: float, error: float, limit: float, settled: bool, memory: float
) -> None:
    if settled and abs(error) > limit:  # a level shift or a run of junk has left the curve far behind
        curve.forget(line, u)
    else:
        curve.fit(line, u, last, clip(error, limit), memory)


@inner
def _farthest(sizes: Record) -> float:
    return FARTHEST_MOVE * sizes.largest + FARTHEST_LEVEL * sizes.spread
