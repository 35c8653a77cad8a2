"""Whole machines beside HalfSpaceTrees and a PCA monitor: `python -m benchmarks.machines DIR`.

DIR holds one .npz file for each machine (see `metrics.read_feed`); docs/benchmarks.md names the sources.
Each peer gets, in hindsight, the one threshold that gives it as many false alarms as ours had.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import metrics
from benchmarks.detector import peer
from online_markov import MarkovDetector

BUFFER = 100  # readings, for VUS-PR
REFIT_EVERY = 200  # readings
WINDOW = 5_000  # readings behind each fit of the PCA
EXPLAINED = 0.9  # of the variance, by the components that are kept


def trees(table):
    model, scores = peer(), []
    for row in table.tolist():
        x = dict(enumerate(row))
        scores.append(model.score_one(x))
        model.learn_one(x)
    return np.array(scores)


def pca(table):
    """The larger of Hotelling's T² and the squared residual, each over its own 99% quantile in the window."""
    scores = np.zeros(len(table))
    for start in range(REFIT_EVERY, len(table), REFIT_EVERY):
        past = table[max(start - WINDOW, 0) : start]
        z = (table[start - len(past) : start + REFIT_EVERY] - past.mean(axis=0)) / (past.std(axis=0) + 1e-6)
        variances, axes = np.linalg.eigh(np.cov(z[: len(past)].T))
        is_minor = np.cumsum(variances) <= (1 - EXPLAINED) * variances.sum()
        squares = (z @ axes) ** 2
        both = np.c_[squares[:, ~is_minor] @ (1 / variances[~is_minor]), squares[:, is_minor].sum(axis=1)]
        scores[start : start + REFIT_EVERY] = (
            both[len(past) :] / np.quantile(both[: len(past)], 0.99, 0)
        ).max(1)
    return scores


def main(folder):
    paths = sorted(folder.glob("*.npz"))
    machines = [metrics.read_feed(path) for path in paths]
    healthy = [~metrics.excused(label) for *_, label in machines]
    verdicts = [MarkovDetector().update_many(table, times) for times, table, _ in machines]
    false = sum(own.alarm[fine].sum() for own, fine in zip(verdicts, healthy, strict=True))
    print(f"{false} false alarms, {false / sum(map(np.sum, healthy)) / 1e-4:.1f} times the stated rate")
    results = {"ours": [(own.score, own.alarm) for own in verdicts]}
    for name, method in (("HalfSpaceTrees", trees), ("PCA", pca)):
        scores = [method(table) * (np.arange(len(table)) >= metrics.SKIPPED) for _, table, _ in machines]
        threshold = metrics.threshold_for(scores, healthy, false)
        results[name] = [(score, metrics.openings(score, threshold)) for score in scores]
    rows = [
        {
            "method": name,
            "family": path.stem.split("-")[0],
            "VUS-PR": metrics.vus_pr(label[metrics.SKIPPED :], score[metrics.SKIPPED :], BUFFER),
            "events caught": np.mean(metrics.events_found(label, alarms)),
        }
        for name, outputs in results.items()
        for path, (*_, label), (score, alarms) in zip(paths, machines, outputs, strict=True)
    ]
    print(pd.DataFrame(rows).groupby(["method", "family"]).mean().unstack().round(3).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
