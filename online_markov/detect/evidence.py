"""One channel's evidence at a reading: its signals, their ranks, and the ranks pooled."""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import kinds, ranks
from online_markov.detect.kinds import COUNT, FLOOR, SIGNAL, WINDOW
from online_markov.predictor import history, views
from online_markov.predictor.engine import engine_layout, frame_layout
from online_markov.predictor.scales import FEW, FIRST, clip

QUEUE = 128

TRACK = layout(
    average="f8",
    rank=ranks.RANK,
    moves="i8",  # readings in the rank that differed from the one before, since the feed's scale was known
    cells=("u1", QUEUE),  # a ring of values on their way into the rank
    weights=("f4", QUEUE),
    queued="i8",
    released="i8",
)
CHANNEL = layout(
    engine=engine_layout(views.LEAN),
    tracks=(TRACK, COUNT),
    baseline="f8",  # the mean of about 512 readings
    home="f8",  # the engine's mean and spread, followed slowly, so that a drift cannot hide by widening them
    unit="f8",
)
FINDING = layout(known="?", average="f8", value="f8", place="f8", rarity="f8", weight="f8")
READING = layout(
    frame=frame_layout(views.LEAN),
    y="f8",
    present="?",
    signals=("f8", len(kinds.SIGNALS)),  # NaN where there is none
    findings=(FINDING, COUNT),
    severity="f8",  # the rarities pooled for the score
    evidence="f8",  # and for the p-value
    sudden="f8",  # the highest of those that speak of a jump at this very reading
)


@inner
def weigh(channel: Record, reading: Record) -> None:
    """Rank each kind of evidence at a reading, and pool the ranks by their root mean square."""
    _signals(channel, reading)
    severity = evidence = sudden = 0.0
    flat = channel.engine.scales.moves < FEW
    limit = 8.0 if flat else 1e100  # a flat feed has no scale to measure a move by
    for k in range(COUNT):
        track, finding, signal = channel.tracks[k], reading.findings[k], reading.signals[SIGNAL[k]]
        finding.known = not math.isnan(signal) and channel.engine.seen >= kinds.STARTS[k]
        finding.rarity = 0.0
        if not finding.known:
            continue
        finding.average = clip(signal, limit)
        if WINDOW[k] > 1:
            change = clip(signal, kinds.CLIP[k]) - track.average
            finding.average = track.average + change / min(WINDOW[k], track.rank.count + 1)
        finding.value = _oddness(finding.average, kinds.SIDE[k])
        finding.place = ranks.position(track.rank, finding.value, FLOOR[k])
        finding.rarity, finding.weight = ranks.rarity(track.rank, finding.place)
        severity += kinds.SCORE_WEIGHT[k] * finding.rarity**2
        evidence += kinds.ALARM_WEIGHT[k] * _trusted(track, finding.rarity, flat) ** 2
        if SIGNAL[k] <= kinds.MISS and WINDOW[k] == 1:
            sudden = max(sudden, finding.rarity)
    reading.severity, reading.sudden = math.sqrt(severity), sudden
    reading.evidence = math.sqrt(evidence)


@inner
def advance(channel: Record, reading: Record, learning: bool) -> None:
    """Move the averages on past a reading that the engine has absorbed, and add it to the histories."""
    engine, sizes = channel.engine, channel.engine.scales
    if sizes.moves <= FIRST:
        channel.baseline, channel.home, channel.unit = sizes["mean"], sizes["mean"], sizes.spread
    else:
        tamed = history.ago(engine.context.history, 1)
        offset = clip(channel.baseline - tamed, 100 * sizes.spread)
        channel.baseline = tamed + offset * (1 - 1 / min(engine.seen + 1, 512))
        rate = learning / min(sizes.settled / 2 + 1, 2_000)
        channel.home += rate * (sizes["mean"] - channel.home)
        channel.unit = min(
            max(channel.unit + rate * (sizes.spread - channel.unit), sizes.spread / 4), sizes.spread * 4
        )
    for k in range(COUNT):
        track, finding = channel.tracks[k], reading.findings[k]
        if finding.known:
            track.average = finding.average
            if learning:
                track.moves += engine.context.repeats == 0 and sizes.moves > FIRST
                _queue(track, finding, kinds.DELAY[k])
                # The kinds that wait longest look for slow changes, which must not drag their centres along.
                held = kinds.DELAY[k] > QUEUE and finding.rarity > 6 and track.rank.count > QUEUE
                ranks.centre_on(track.rank, finding.value, FLOOR[k], 0.1 if held else 1.0)


@inner
def strongest(reading: Record, signal: int) -> float:
    """The highest rarity among the kinds of evidence built on one signal."""
    best = 0.0
    for k in range(COUNT):
        if SIGNAL[k] == signal:
            best = max(best, reading.findings[k].rarity)
    return best


@inner
def _signals(channel: Record, reading: Record) -> None:
    engine, frame, signals, y = channel.engine, reading.frame, reading.signals, reading.y
    now, sizes, past = engine.context, engine.scales, engine.context.history
    paired = 1.0 if frame.gap == 0 else math.nan
    signals[kinds.SURPRISE] = -math.log(frame.density)
    signals[kinds.MISS] = paired * abs(y - frame.predicted) / sizes.error
    # A pulse that came at this point of earlier periods too is no change of level.
    pulse = frame.seasonal - now.local_mean if engine.season.period > 0 else 0.0
    due = abs(pulse) > 6 * channel.unit and abs(y - frame.seasonal) < 0.5 * abs(pulse)
    signals[kinds.LEVEL] = (y - due * pulse - channel.home) / channel.unit
    signals[kinds.TREND] = (y - due * pulse - channel.baseline) / channel.unit
    signals[kinds.SEASON] = abs(y - frame.profile) / sizes.spread
    signals[kinds.ECHO] = (
        _echo(frame, y) / sizes.spread if 0 < 4 * engine.season.period <= engine.seen else math.nan
    )
    signals[kinds.MOTION] = paired * abs(y - now.last) / sizes.step
    signals[kinds.REPEATS] = now.repeats + 1 if y == now.last else 0
    short, long = history.nearest_distances(past)
    signals[kinds.SHAPE] = short * (sizes.spread / sizes.step)
    signals[kinds.PATTERN] = long * (sizes.spread / sizes.error)


@inner
def _echo(frame: Record, y: float) -> float:
    """How far a reading lies outside what both the last period and the profile expect.

    A fault a period ago is whole in the first and partly in the second, so their gap is allowed for.
    """
    nearer = y - (frame.seasonal if abs(y - frame.seasonal) < abs(y - frame.profile) else frame.profile)
    return nearer - clip(nearer, 0.25 * abs(frame.seasonal - frame.profile))


@inner
def _trusted(track: Record, rarity: float, flat: bool) -> float:
    """A short history overstates how rare a value is. A switch's is short until it has often flipped."""
    doubt = 0.0 if flat else max(1 - (track.moves + 4) / 16, 0.0) * min(rarity, 24.0)
    return (rarity - doubt) / (1 + 100 / (track.rank.count + 100))


@inner
def _oddness(average: float, side: int) -> float:
    if side == kinds.SMALL:
        return -math.log(abs(average) + 0.01)
    return abs(average) if side == kinds.EITHER else average if side == kinds.UP else -average


@inner
def _queue(track: Record, finding: Record, delay: int) -> None:
    stride = max(delay // QUEUE, 1)  # a long delay is for a slow average, which loses nothing by sampling
    if track.rank.count % stride:
        return
    slot = track.queued % QUEUE
    track.queued += 1
    track.cells[slot] = int(min(finding.place + 0.5, ranks.BINS - 1))
    has_spread = track.rank.count >= 8
    track.weights[slot] = stride * finding.weight if has_spread else 0.0
    if track.queued - track.released >= min(delay // stride, track.queued // 8):
        slot = track.released % QUEUE
        track.released += 1
        ranks.count_in(track.rank, int(track.cells[slot]), track.weights[slot])
