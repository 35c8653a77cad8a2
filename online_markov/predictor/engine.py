"""One reading through the forecaster: `prepare` before it, `density` at it, `absorb` after it.

Only `absorb` changes the engine. The other two write to a frame, which is working space.
"""

import math

import numpy as np

from online_markov._core import least_squares
from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import clock, context, curve, history, scales, tables, views
from online_markov.predictor.context import LIMIT
from online_markov.predictor.history import ago
from online_markov.predictor.scales import clip

DAY = 86_400.0
MEMORY = 3000.0  # of the linear prediction, in readings
LAGS = np.array([1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 17, 24, 33])  # the linear prediction sees the steps between
OWN_FEATURES = 24

SEASON = layout(
    given_count="f8",  # the user's period in readings, or 0
    given_seconds="f8",  # or as a duration
    searching="?",
    period="i8",  # in readings, as far as the history reaches; 0 for none
    profile=curve.curve_layout(96),
)


def engine_layout(view_count: int, extra_features: int = 0) -> np.dtype:
    return layout(
        context=context.CONTEXT,
        scales=scales.SCALES,
        season=SEASON,
        response=curve.curve_layout(32),  # the mean next reading, given the last
        linear=least_squares.linear_layout(OWN_FEATURES + extra_features),
        tables=tables.tables_layout(view_count),
        seen="i8",  # readings, learned or not
        missing="i8",
    )


def frame_layout(view_count: int, extra_features: int = 0) -> np.dtype:
    """The caller fills in any features past OWN_FEATURES, in the reading's units, before `prepare`."""
    return layout(
        views=(tables.VIEW_FRAME, view_count),
        tables=(tables.TABLE_FRAME, tables.count_tables(view_count)),
        features=("f8", OWN_FEATURES + extra_features),
        gain=("f8", OWN_FEATURES + extra_features),
        time="f8",
        gap="i8",  # readings missed just before this one
        stride="f8",  # the typical miss of `predicted` after that gap, or 0
        level="f8",  # the last reading, on (0, 1)
        phase="f8",
        profile="f8",
        response="f8",
        seasonal="f8",  # the reading a period ago
        predicted="f8",
        density="f8",  # per `scales.error`
        sharpness="f8",  # the caller's choice: how much less than its rounding step a reading is spread over
    )


def initialise(engine: Record, period_count: float, period_seconds: float, searching: bool) -> None:
    """Start a zeroed engine, or an array of them."""
    engine["context"]["clock"]["time"] = np.nan
    season, weights = engine["season"], engine["tables"]["weights"]
    season["given_count"], season["given_seconds"] = period_count, period_seconds
    season["searching"] = searching
    weights[...] = 1 / weights.shape[-1]
    engine["linear"]["covariance"] = least_squares.PRIOR * np.eye(engine["linear"]["coefficients"].shape[-1])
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
    if interval > 0 and abs(seconds) / interval < history.LENGTH / 4:
        history.splice(engine.context.history, int(np.rint(seconds / interval)), LAGS[-1])


@inner
def prepare(engine: Record, frame: Record, t: float) -> None:
    """Work out all that is known before the reading stamped `t` (NaN for no stamp)."""
    look(engine, frame, t)
    tables.select_rows(engine.tables, frame)


@inner
def look(engine: Record, frame: Record, t: float) -> None:
    """The first half of `prepare`: the point prediction, and the aim of the lean views."""
    now, sizes = engine.context, engine.scales
    past, last = now.history, ago(now.history, 1)
    frame.time = t
    frame.gap = max(now.gap, 0) + clock.skipped(now.clock, t)
    frame.level = views.squash((last - sizes["mean"]) / (2 * sizes.spread))
    frame.phase = _phase(engine, t, now.position + frame.gap)
    frame.profile = curve.height(engine.season.profile, frame.phase, last)
    frame.response = curve.height(engine.response, frame.level, last)

    features, at = frame.features, len(LAGS) - 1
    for i in range(at):
        features[i] = ago(past, LAGS[i]) - ago(past, LAGS[i + 1])
    period = engine.season.period
    lag = period - frame.gap % period if 0 < period < past.count else 0
    frame.seasonal = _seasonal(past, lag, period) if lag else last
    for i, feature in enumerate((
        now.drift,
        now.local_mean - last,
        sizes["mean"] - last,
        frame.response - last,
        frame.profile - last,
        frame.profile - now.profile,
        frame.seasonal - last,
        frame.seasonal - _seasonal(past, period + 1, period) if lag else 0.0,
        ago(past, past.short_lag) - last,
        ago(past, past.short_lag) - ago(past, past.short_lag + 1),
        ago(past, past.long_lag) - last,
        ago(past, past.long_lag) - ago(past, past.long_lag + 1),
    )):  # fmt: skip
        features[at + i] = feature
    reach = 4 * sizes.largest + 8 * sizes.spread
    for i in range(OWN_FEATURES):
        features[i] = clip(features[i], reach)
    frame.predicted = clip(last + clip(least_squares.predict(engine.linear, features), reach), LIMIT)
    frame.stride = 0.0
    if frame.gap:  # the coefficients are for one step; over several, only the season's move is known
        frame.stride = context.stride(now, sizes, period, frame.gap)
        move = frame.seasonal - _seasonal(past, period + 1, period) if lag else 0.0
        drifted = sizes.error * (1 + frame.gap) ** 1.5
        if drifted < frame.stride:  # unless the feed is smooth enough to keep its slope
            frame.stride, move = drifted, (frame.predicted - last) * (1 + frame.gap)
        elif not lag and frame.stride < 1.6 * sizes.spread:  # or is known to fall back to its mean
            kept = max(1 - 0.5 * (frame.stride / sizes.spread) ** 2, 0.0)
            frame.stride, move = (
                frame.stride * math.sqrt(0.5 + 0.5 * kept),
                (1 - kept) * (sizes["mean"] - last),
            )
        frame.predicted = clip(last + clip(move, reach * (1 + frame.gap)), LIMIT)
    views.aim(now, sizes, frame)


@inner
def density(engine: Record, frame: Record, y: float) -> float:
    """The forecast density at `y`, per `scales.error`, so that it has no units."""
    frame.density = tables.read(engine.tables, frame, y, engine.scales.error)
    return frame.density


@inner
def absorb(engine: Record, frame: Record, y: float, learning: bool) -> None:
    """Move on past a reading, which may be missing. To learn it, `density` must have seen it."""
    now, sizes = engine.context, engine.scales
    clock.tick(now.clock, frame.time)
    if not math.isfinite(y):
        engine.missing += 1
        now.gap = frame.gap + 1
        return
    y = clip(y, LIMIT)
    engine.seen += 1
    paired = frame.gap == 0 and engine.seen > 1
    tamed = context.tame(now, sizes, y, frame.stride)
    if engine.seen == 1:
        scales.start(sizes, y)
    elif not paired:
        if learning and now.alone:  # a feed that never gives a pair still needs its scales
            step = tamed - ago(now.history, 1) if y != now.last else 0.0
            scales.learn(sizes, tamed, step, step, now.recent_error)
        context.bridge(now, sizes, engine.season.period, frame.gap, tamed)
    elif learning:
        _learn(engine, frame, y, tamed)
    now.alone = frame.gap > 0
    if engine.seen == 1 or (learning and sizes.moves == 3):
        # Lags that reach back before the feed began see its middle, not a first reading that may be junk.
        for lag in range(now.history.count, history.LENGTH):
            now.history.values[(now.history.head + lag) & (history.LENGTH - 1)] = sizes["mean"]
    context.advance(now, sizes, y, tamed, frame.predicted if paired else tamed, learning)
    now.profile = frame.profile


@inner
def blur(engine: Record, frame: Record) -> float:
    """How far to move the next reading, so that rounded ones are spread evenly: a golden-ratio sequence."""
    share = (engine.tables.pairs * 0.6180339887498949) % 1.0 - 0.5
    return engine.scales.resolution * share * (1 - frame.sharpness)


@inner
def follow(engine: Record, frame: Record, y: float, tamed: float) -> None:
    """The part of learning that keeps up with where the feed is: its mean curves and its scales."""
    now, sizes, season = engine.context, engine.scales, engine.season
    last = ago(now.history, 1)
    if sizes.moves >= scales.FIRST:
        reach = 4 * sizes.largest + 8 * sizes.spread
        settled = abs(tamed - sizes["mean"]) < reach
        _fit(engine.response, frame.level, last, tamed - frame.response, reach, settled, 200.0)
        memory = 8 * max(season.period / 96, 0.5)  # about eight cycles
        _fit(season.profile, frame.phase, last, tamed - frame.profile, reach, settled, memory)
    step = tamed - last if y != now.last else 0.0
    scales.learn(sizes, tamed, step, tamed - frame.predicted, now.recent_error)


@inner
def _learn(engine: Record, frame: Record, y: float, tamed: float) -> None:
    now, sizes = engine.context, engine.scales
    if sizes.moves >= scales.FEW:
        tables.learn(engine.tables, frame, frame.density, y, blur(engine, frame))
    if sizes.moves >= scales.FIRST:
        scale = 0.5 * (now.recent_error + now.steady_error) + 0.1 * sizes.error
        least_squares.learn(engine.linear, frame.features, tamed - frame.predicted, scale, MEMORY, frame.gain)
    follow(engine, frame, y, tamed)
    if sizes.count % (16 if sizes.count < 512 else 64) == 0:
        _review_period(engine)


@inner
def _fit(
    line: Record, u: float, last: float, error: float, reach: float, settled: bool, memory: float
) -> None:
    if settled and abs(error) > reach:  # a level shift or a run of junk has left the curve far behind
        curve.forget(line, u)
    else:
        curve.fit(line, u, last, clip(error, reach), memory)


@inner
def _review_period(engine: Record) -> None:
    season, interval = engine.season, clock.spacing(engine.context.clock)
    period = season.given_count
    if season.searching:
        period = history.find_period(engine.context.history, season.period)
    elif season.given_seconds > 0 and interval > 0:
        period = season.given_seconds / interval
    season.period = int(period + 0.5) if 1.5 <= period < history.LENGTH - 1 else 0


@inner
def _phase(engine: Record, t: float, position: int) -> float:
    season, stamps = engine.season, engine.context.clock
    if season.given_count > 0:
        return position / season.given_count % 1.0
    seconds = season.given_seconds
    interval = clock.spacing(stamps)
    if season.searching and interval <= DAY / 4 and not 0 < season.period * interval < DAY / 2:
        seconds = DAY
    if math.isnan(t):
        t = stamps.time + stamps.interval
    if seconds > 0 and not math.isnan(t):
        return t / seconds % 1.0
    return position % season.period / season.period if season.period > 0 else 0.5


@inner
def _seasonal(past: Record, lag: int, period: int) -> float:
    """The median of the readings one, two and three periods ago, so that a fault has no echo."""
    first = ago(past, lag)
    if lag + 2 * period > min(past.count, history.LENGTH):
        return first
    second, third = ago(past, lag + period), ago(past, lag + 2 * period)
    return max(min(first, second), min(max(first, second), third))
