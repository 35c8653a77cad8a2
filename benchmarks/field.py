"""Faults caught against false alarms on real feeds, beside two peers: `python -m benchmarks.field DIR`.

DIR holds one .npz file for each feed (see `metrics.read_feed`); docs/benchmarks.md names the sources.
Each peer gets, in hindsight, the one threshold that gives it as many false alarms as ours had.
"""

import argparse
import copy
import pickle
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import metrics, planted
from benchmarks.detector import peer
from online_markov import MarkovDetector
from online_markov.detect import head

RATES = (1e-5, 1e-4, 1e-3)
WARM_UP = 256  # readings in which a peer may not alarm: one window of HalfSpaceTrees
WINDOW = 2_000  # steps behind the z-score


class Trees:
    def __init__(self):
        self.model = peer()

    def scores(self, values):
        found = np.zeros(len(values))
        for i in np.flatnonzero(np.isfinite(values)):
            x = {"value": float(values[i])}
            found[i] = self.model.score_one(x)
            self.model.learn_one(x)
        return found


class StepScore:
    """The size of a step, in standard deviations of the steps before it."""

    def __init__(self):
        self.past = deque(maxlen=WINDOW + 1)

    def scores(self, values):
        steps = pd.Series(np.r_[self.past, values]).diff()
        self.past.extend(values)
        scale = steps.rolling(WINDOW, min_periods=32).std().shift()
        return np.nan_to_num((steps.abs() / scale).to_numpy()[len(steps) - len(values) :], posinf=1e9)


def ours(feeds, rate):
    """False alarms, and the shares of planted faults caught, of their reasons right, and of events caught."""
    caught, named, events, false = defaultdict(list), defaultdict(list), [], 0
    for feed in feeds:
        times, values, model, done = feed["times"], feed["values"], MarkovDetector(rate), 0
        alarms = MarkovDetector(rate).update_many(values, times).alarm
        false += alarms[feed["healthy"]].sum()
        events += metrics.events_found(feed["label"], alarms)
        for start, faults in feed["sites"]:
            model.update_many(values[done:start], times[done:start])
            done = start
            for kind, new in faults:
                if not alarms[start : start + len(new)].any():
                    out = copy.deepcopy(model).update_many(new, times[start : start + len(new)])
                    caught[kind].append(out.alarm.any())
                    if out.alarm.any():
                        last = np.flatnonzero(out.incident == out.incident[out.alarm.argmax()])[-1]
                        named[kind].append(out.reason[last] in planted.REASONS[kind])
    return false, caught, named, events


def scores_of(make, feed):
    """A peer's scores on a feed, and on each planted fault as (start, kind, scores)."""
    model, done, whole, forks = make(), 0, [], []
    for start, faults in feed["sites"]:
        whole.append(model.scores(feed["values"][done:start]))
        done, saved = start, pickle.dumps(model)
        forks += [(start, kind, pickle.loads(saved).scores(new)) for kind, new in faults]
    whole = np.concatenate([*whole, model.scores(feed["values"][done:])])
    whole[:WARM_UP] = 0.0
    return whole, forks


def theirs(feeds, scored, false):
    threshold = metrics.threshold_for(
        [whole for whole, _ in scored], [feed["healthy"] for feed in feeds], false
    )
    caught, events = defaultdict(list), []
    for feed, (whole, forks) in zip(feeds, scored, strict=True):
        alarms = metrics.openings(whole, threshold)
        events += metrics.events_found(feed["label"], alarms)
        for start, kind, scores in forks:
            if not alarms[start : start + len(scores)].any():
                joined = np.r_[whole[start - metrics.CALM : start], scores]
                caught[kind].append(metrics.openings(joined, threshold)[metrics.CALM :].any())
    return caught, events


def read(path):
    times, values, label = metrics.read_feed(path)
    excused = metrics.excused(label)
    return {
        "times": times,
        "values": values,
        "label": label * path.stem.startswith("web"),  # a server's labels speak of the whole machine
        "healthy": ~excused & np.isfinite(values),
        "sites": list(planted.sites(path.stem, times, values, excused)),
    }


def shares(outcomes):
    each = {kind: np.mean(outcomes[kind]) for kind in planted.REASONS if outcomes[kind]}
    return {"all": np.mean(list(each.values())), **each}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--head", type=Path, help="other weights, such as those fitted --without-context")
    parser.add_argument("--rates", type=float, nargs="+", default=RATES)
    parser.add_argument("--alone", action="store_true", help="leave out the peers, which take minutes")
    options = parser.parse_args()
    if options.head:
        head.fitted()[...] = np.load(options.head)
    feeds = [read(path) for path in sorted(options.folder.glob("*.npz"))]
    readings = sum(feed["healthy"].sum() for feed in feeds)
    peers = {} if options.alone else {"HalfSpaceTrees": Trees, "z-score of steps": StepScore}
    scored = {name: [scores_of(make, feed) for feed in feeds] for name, make in peers.items()}
    rows = {}
    for rate in options.rates:
        false, caught, named, events = ours(feeds, rate)
        rows[rate, "ours"] = {"false / stated": false / readings / rate, "labelled": np.mean(events)}
        rows[rate, "ours"] |= shares(caught) | {"reason": shares(named)["all"]}
        for name in peers:
            caught, events = theirs(feeds, scored[name], false)
            rows[rate, name] = {"labelled": np.mean(events)} | shares(caught)
    print(pd.DataFrame(rows).T.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
