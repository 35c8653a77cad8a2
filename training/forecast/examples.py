"""Training examples: what the experts said at random moments of simulated feeds, and what then came."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from online_markov import MarkovForecaster
from online_markov.forecast import archive, later
from online_markov.forecast.direct import inputs, situation
from online_markov.forecast.quantile_forecast import LEVELS
from training.forecast import feeds

MOMENTS = 16  # of each feed
SCHEDULE_MOMENTS = 48  # more, since a working week costs more to learn and few moments show its weekend
SCHEDULE_SEEDS = range(2_500, 2_700)
USUAL_HORIZON = 64
FARTHEST_HORIZON = 4_000
FAR_SHARE = 0.15  # of moments whose steps reach past the usual horizon
# Some feeds' archives are cut short. They stand in for feeds so fast that only the calendar has their week.
CUT_SHARE = 0.1
CUT_FAR_SHARE = 0.5
CUT_DAYS = (0.3, 6.0)
SHORTEST_CUT = 200  # readings
STEP_GROUPS = (8, USUAL_HORIZON + 1)  # near, far and very far steps, which count alike in the loss
# At 1, an example counts in proportion to its width, as in its feed's mean loss. At 0, calm moments count as
# much as rough ones, which keeps their forecasts sharp.
WIDTH_POWER = 0.4


class Examples(NamedTuple):
    """Each array has a row for each example. Readings are in the units of its panel."""

    quantiles: np.ndarray
    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def collect(seeds: range) -> Examples:
    """The examples from one simulated feed for each seed. SCHEDULE_SEEDS give working weeks."""
    parts = [
        part for seed in seeds if (part := _of_feed(np.random.default_rng(seed), seed in SCHEDULE_SEEDS))
    ]
    return Examples(*(np.concatenate(column, dtype=np.float32) for column in zip(*parts, strict=True)))


def _of_feed(rng: Generator, scheduled: bool) -> Examples | None:
    rows = list(_moments(rng, feeds.simulate_schedule(rng) if scheduled else feeds.simulate(rng), scheduled))
    if not rows:
        return None
    columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
    known = np.isfinite(columns[2])
    quantiles, described, targets, scales, steps = (column[known] for column in columns)
    group = np.digitize(steps, STEP_GROUPS)
    usual = np.bincount(group, scales)[group] / np.bincount(group)[group]
    return Examples(quantiles, described, targets, (scales / usual) ** WIDTH_POWER)


def _moments(rng: Generator, feed: feeds.Feed, scheduled: bool) -> Iterator[tuple[np.ndarray, ...]]:
    length = len(feed.values)
    model = MarkovForecaster()
    learned = 0
    day = feeds.DAY / (feed.times[1] - feed.times[0])
    cut = day > SHORTEST_CUT / CUT_DAYS[1] and (
        rng.random() < CUT_SHARE or length > 2 * archive.LENGTH or scheduled
    )
    kept = max(int(day * rng.uniform(*CUT_DAYS)), SHORTEST_CUT) if cut else length
    count = SCHEDULE_MOMENTS if scheduled else MOMENTS
    for moment in np.sort(rng.integers(length // 8, length - min(USUAL_HORIZON, length // 3), count)):
        model.learn_many(feed.values[learned:moment], feed.times[learned:moment])
        learned = moment
        if later.is_ready(model._record):
            steps = _steps(rng, length - moment, CUT_FAR_SHARE if cut else FAR_SHARE)
            now = situation.read(model._record, steps, model.predict_dist_one().ppf(LEVELS))
            panel = inputs.assemble(now._replace(values=now.values[-kept:], status=now.status[-kept:]))
            targets = (feed.values[moment + steps - 1] - panel.centre) / panel.scale
            yield panel.quantiles, panel.inputs, targets, panel.scale, steps


def _steps(rng: Generator, remaining: int, far_share: float) -> np.ndarray:
    """A dozen steps: some of the first, some spread evenly in their logarithm, and some spread evenly."""
    far = rng.random() < far_share
    horizon = min(
        remaining, int(feeds.log_uniform(rng, USUAL_HORIZON, FARTHEST_HORIZON)) if far else USUAL_HORIZON
    )
    logarithmic = np.exp(rng.uniform(np.log(5), np.log(horizon), 4)).astype(np.int64)
    return np.concatenate([[2, 3, 4], logarithmic, rng.integers(5, horizon + 1, 5)])
