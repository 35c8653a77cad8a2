"""Small simulated feeds, each with a fault that breaks streaming detectors."""

from dataclasses import dataclass, field

import numpy as np

from online_markov import MarkovDetector
from tests import processes

SEEDS = range(5)
MONDAY = 1_704_067_200
N = 4_000
STEP = np.arange(N)


@dataclass
class Case:
    values: np.ndarray
    incidents: list[tuple[int, int]]  # one must open in each of these ranges, ends included
    others: int = 1  # how many more may open
    settings: dict = field(default_factory=dict)
    silent: tuple[int, int] = (0, 0)  # none may open here

    def holds(self):
        verdicts = MarkovDetector(**self.settings).update_many(self.values)
        return (
            np.isfinite(verdicts.score).all()
            and all(verdicts.alarm[first : last + 1].any() for first, last in self.incidents)
            and not verdicts.alarm[self.silent[0] : self.silent[1] + 1].any()
            and verdicts.alarm.sum() <= len(self.incidents) + self.others
        )


def feed(seed):
    """A healthy feed around 50, with steps of about 1."""
    return 50 + processes.ar([0.9], N, seed)


def spike(values, at=3_800, size=15):
    return values + size * (at == STEP)


def put(values, first, last, reading):
    return np.where((first <= STEP) & (last >= STEP), reading, values)


def alarms(values, start=0, t=None, **settings):
    """The rows, from `start` on, at which a new detector alarms."""
    opened = np.flatnonzero(MarkovDetector(**settings).update_many(values, t).alarm)
    return opened[opened >= start].tolist()


def most(results):
    """Chance alarms happen, so four seeds of five must agree."""
    return sum(map(bool, results)) >= 4


def trained(values, t=None, **settings):
    detector = MarkovDetector(**settings)
    detector.update_many(values, t)
    return detector


def cases(seed):
    x, rng, probe = feed(seed), np.random.default_rng(seed), (3_800, 3_800)
    wave = 50 + 20 * np.sin(STEP * 2 * np.pi / 200) + 0.3 * rng.standard_normal(N)
    pulses, trifle = x + 30 * (STEP % 288 < 6), put(np.full(N, 21.0), 2_000, 2_000, 21.1)
    return {
        "spike": Case(spike(x), [probe]),
        "jump inside the usual range": Case(spike(wave, 3_850, -25), [(3_850, 3_850)]),
        "level shift, then recovery": Case(spike(x + 40 * (STEP >= 2_000)), [(2_000, 2_002), probe]),
        "slow drift": Case(x + np.maximum(STEP - 3_000, 0) * 0.04, [(3_000, 3_600)], others=2),
        "stuck sensor": Case(put(x, 3_000, 3_200, x[3_000]), [(3_000, 3_030)], others=2),
        "noise quadruples": Case(put(x, 3_500, N, 50 + 4 * (x - 50)), [(3_500, 3_530)], others=2),
        "constant": Case(np.full(N, 7.0), [], others=0),
        "constant, a trifle, a fault": Case(spike(trifle, size=69), [probe], 0, {"min_deviation": 0.5}),
        "junk first reading": Case(put(spike(x), 0, 0, 65_535), [probe]),
        "one 1e300": Case(put(spike(x), 2_000, 2_000, 1e300), [(2_000, 2_000), probe]),
        "NaN and inf": Case(put(put(spike(x), 0, 300, np.nan), 2_000, 2_001, np.inf), [probe]),
        "offset 1e9": Case(1e9 + 1e-3 * spike(x), [probe]),
        "scale 1e-12": Case(1e-12 * spike(x), [probe]),
        "counter with a reset": Case((STEP % 3_800).astype(float), [probe], others=0),
        "on/off signal": Case((np.cumsum(rng.random(N) < 0.05) % 2).astype(float), []),
        "idle spells are normal": Case(np.where(STEP // 150 % 2, x, 0.0), [], others=3),
        "daily job, once off schedule": Case(put(pulses, 3_600, 3_605, x + 30), [(3_600, 3_605)], others=3),
        "rises only": Case(spike(spike(x), 3_000, -15), [probe], 1, {"direction": "up"}, (3_000, 3_005)),
    }
