"""One channel's part of the step: four functions judge a reading, and then `absorb` learns it.

`convert`, `forecast`, `weigh` and `conclude` leave the channel as it is. They write to a READING,
which is working space.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import (
    accumulation,
    band,
    calibration,
    extremes,
    gross,
    guards,
    head,
    kinds,
    quarantine,
    reasons,
    relations,
    routine,
    severity,
    summaries,
    tables,
)
from online_markov.detect.catalogue import CYCLE, DAY, LEVEL, STEP
from online_markov.predictor import calendar, engine, views
from online_markov.predictor.scales import FIRST, clip

WARM_UP = 128  # readings that a channel must have learned before it may alarm
_JUNK = 16  # first readings, in which junk cannot be told from the feed
_IMPOSSIBLE = -1e30  # the logit of a reason that the feed gives no ground for
_NO_EVIDENCE = -20.0
# Evidence that is added to the head's for passing an extreme. A network is unreliable far outside what it was
# fitted on, and on real feeds a new record is more often a fault than on simulated ones.
_NOVELTY_WEIGHTS = ((extremes.BEYOND_SETTLED, 0.2), (extremes.BEYOND_ALL, 0.3), (extremes.RUN, 1.0))
_ROUTINE = -4.0  # the most evidence that a routine excursion has: one ordinary reading in 100 has as much
_PRESENCE_MEMORY = 32  # rows
_SPARSE = 0.75  # the share of rows below which a channel is taken to have a pace of its own

CHANNEL = layout(
    engine=engine.engine_layout(views.LEAN),
    calendar=calendar.CALENDAR,
    memory=summaries.MEMORY,
    tables=tables.TABLES,
    extremes=extremes.EXTREMES,
    quarantine=quarantine.QUARANTINE,
    excursions=gross.EXCURSIONS,
    recent=accumulation.RECENT,
    routine=routine.ROUTINE,
    member=relations.MEMBER,
    band=band.BAND,
    meter=kinds.METER,
    guard=guards.GUARD,
    learned="i8",  # readings, those in quarantine included
    readings="i8",  # learned or not
    missing="i8",
    presence="f8",  # the share of recent rows in which it had a reading
    labels="i8",  # for a channel of states, the index of its record of them
    misjudged="?",  # it is of another kind than it has been modelled as
)
READING = layout(
    conversion=kinds.CONVERSION,
    frame=engine.frame_layout(views.LEAN),
    description=summaries.DESCRIPTION,
    ranking=tables.RANKING,
    activations=head.ACTIVATIONS,
    y="f8",  # the value that is modelled
    relation="f8",  # what the other channels leave unexplained, in standard errors; NaN for unknown
    implied="f8",  # the value that they imply
    own_evidence="f8",  # of this reading by itself, which decides on a quarantine
    evidence="f8",  # with that of recent readings, which decides on an alarm
    severity="f8",
    novelty="f8",
    expected="f8",  # at an alarm, in the terms of the raw reading
    reason="i8",
    transition="f8",  # for a label, `states.transition_code`
    present="?",  # there is a value to model
    judged="?",  # it has evidence, and its channel is ready
    decisive="?",  # that evidence would raise an alarm at the default rate
    routine="?",  # earlier days or weeks had the same excursion at this time
    untimely="?",  # it is gross only for the time at which it came
    repaired="?",  # it undoes an adopted break of its relation to the other channels
    returning="?",  # it comes back from an adopted regime to the one before
)


def new_channels(count: int, period: tuple[float, float, bool]) -> np.ndarray:
    """Channels that have learned nothing. `period` is as `parse_period` gives it."""
    channels = np.zeros(count, CHANNEL)
    engine.initialise(channels["engine"], *period)
    extremes.initialise(channels["extremes"])
    for regime in ("before", "former"):
        channels["quarantine"][regime]["scales"] = channels["engine"]["scales"]
    channels["tables"]["waiting"] = np.nan
    channels["memory"]["lowest"] = engine.LIMIT
    channels["memory"]["highest"] = -engine.LIMIT
    channels["band"]["widths"] = band.FIRST_WIDTH
    channels["meter"]["kind"] = kinds.LEVEL
    channels["meter"]["last"] = channels["meter"]["last_time"] = np.nan
    channels["guard"]["low"] = -np.inf
    channels["guard"]["high"] = np.inf
    channels["presence"] = 1.0
    return channels


@inner
def is_ready(channel: Record) -> bool:
    return channel.learned >= WARM_UP


@inner
def convert(channel: Record, reading: Record, raw: float, t: float) -> None:
    """Start on a raw reading, which may be missing."""
    kinds.convert(channel.meter, channel.engine, channel.memory, raw, t, reading.conversion)
    reading.present = channel.meter.kind != kinds.STATE and not math.isnan(reading.conversion.value)
    reading.y = clip(reading.conversion.value, engine.LIMIT) if reading.present else math.nan
    reading.relation = reading.implied = math.nan
    reading.evidence = reading.own_evidence = _NO_EVIDENCE
    reading.severity = reading.novelty = reading.transition = 0.0
    reading.judged = reading.decisive = reading.routine = False
    reading.untimely = reading.returning = reading.repaired = False


@inner
def forecast(channel: Record, reading: Record, t: float) -> None:
    """Forecast a reading, and find its density if it is present."""
    engine.prepare(channel.engine, reading.frame, t)
    if reading.present:
        engine.density(channel.engine, reading.frame, reading.y)


@inner
def weigh(channel: Record, reading: Record, weights: Record) -> None:
    """Summarise a present reading, rank its summaries, and put them through the head."""
    summaries.describe(channel, reading)
    inputs = reading.activations.inputs
    tables.rank(channel.tables, reading.description, reading.ranking, inputs)
    for k in range(summaries.TRAITS):
        inputs[head.FIRST_TRAIT + k] = reading.description.traits[k]
    for k in range(extremes.INPUTS):
        inputs[head.FIRST_NOVELTY + k] = reading.description.novelties[k]
    head.evaluate(weights, reading.activations)
    outputs = reading.activations.outputs
    signals = reading.description.signals
    if math.isnan(reading.relation):
        outputs[head.FIRST_REASON + reasons.BROKEN_RELATION - 1] = _IMPOSSIBLE
    if math.isnan(signals[CYCLE]) and math.isnan(signals[DAY]):
        outputs[head.FIRST_REASON + reasons.OUT_OF_SEASON - 1] = _IMPOSSIBLE
    reading.reason = 1
    for k in range(head.FITTED_REASONS):
        if outputs[head.FIRST_REASON + k] > outputs[head.FIRST_REASON + reading.reason - 1]:
            reading.reason = k + 1
    reading.judged = is_ready(channel)
    reading.returning = quarantine.is_return(channel, reading.y)
    if not (reading.returning or reading.repaired):
        evidence = outputs[head.EVIDENCE]
        for k, weight in _NOVELTY_WEIGHTS:
            evidence += weight * reading.description.novelties[k]
        if channel.quarantine.stuck > 0 and reading.y == channel.engine.context.last:
            evidence = max(evidence, channel.quarantine.stuck)  # a stuck run only gets longer
        reading.own_evidence = evidence
        severity.measure(channel, reading)


@inner
def conclude(channel: Record, reading: Record, law: Record) -> None:
    """From the head's evidence for a judged reading to the evidence that may raise an alarm.

    `law` is the detector's CALIBRATION.
    """
    gross.enforce(channel, reading, calibration.lift(law))
    reading.evidence = accumulation.accumulated(channel.recent, reading.own_evidence)
    reading.routine = reading.evidence > _ROUTINE and routine.is_routine(channel, reading)
    if reading.routine:
        reading.evidence = _ROUTINE
    reading.decisive = reading.evidence >= law.knots[calibration.OWN]


@inner
def absorb(channel: Record, reading: Record, learning: bool, has_others: bool) -> None:
    """Move on past a reading, and learn it if that is asked for and it is not in quarantine."""
    is_missing = math.isnan(reading.conversion.raw)
    channel.missing += is_missing
    channel.readings += not is_missing
    channel.presence += ((not is_missing) - channel.presence) / _PRESENCE_MEMORY
    if not reading.present:
        # With times, the next reading's own stamp tells whether there was a gap.
        if math.isnan(reading.frame.time) and not (has_others and channel.presence < _SPARSE):
            engine.absorb(channel.engine, reading.frame, math.nan, learning)
        return
    if reading.judged:
        accumulation.advance(channel.recent, min(reading.own_evidence, reading.evidence), reading.decisive)
    quarantine.follow(channel, reading, is_ready(channel), learning)
    if channel.quarantine.age:
        routine.follow(channel, reading, reading.own_evidence >= _ROUTINE, learning)
    healthy = learning and channel.quarantine.age == 0 and not reading.returning
    description = reading.description
    band.advance(channel, reading, healthy and channel.engine.scales.moves > FIRST)
    if healthy:
        tables.learn(channel.tables, description)
        if extremes.ends_block(channel.tables.age):
            extremes.close_block(channel.extremes, channel.engine.scales["mean"])
    if learning and channel.quarantine.age <= 1 and reading.y != channel.engine.context.last:
        channel.extremes.run = max(channel.extremes.run, channel.engine.context.repeats)
    if learning and channel.learned >= _JUNK:
        # Until the warm-up is over only gross faults are in quarantine, so they take the clipped reading.
        y = reading.y if is_ready(channel) else description.signals[LEVEL]
        extremes.learn(
            channel.extremes, y, min(description.step, abs(y - channel.engine.context.last)), healthy
        )
    if learning:
        channel.learned += 1
        # The calendar takes faults too. It is read by medians and nearest days, which one bad day cannot
        # sway, and it has to see a daily pulse in order to expect it.
        step = description.signals[STEP]
        calendar.record(
            channel.calendar,
            channel.engine.scales,
            reading.frame.time,
            description.signals[LEVEL],
            0.0 if math.isnan(step) else step,
        )
    summaries.advance(channel.memory, reading, healthy and channel.engine.scales.moves >= FIRST)
    teaching = learning and quarantine.teaches_predictor(channel.quarantine) and not reading.returning
    engine.absorb(channel.engine, reading.frame, reading.y, teaching)
