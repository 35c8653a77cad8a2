"""The detector on labelled public data: `python -m benchmarks.corpora DIR`.

DIR holds the folders nab, anomaly and multichannel, of CSV files with `label` and value columns.
docs/benchmarks.md names the sources.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import metrics
from benchmarks.metrics import SKIPPED
from online_markov import MarkovDetector


def measure(data):
    scored, alarmed, areas = [], [], {}
    for path in sorted(data.glob("*/*.csv.gz")):
        table = pd.read_csv(path)
        if "label" not in table:
            continue
        label, corpus = table.pop("label").to_numpy(), path.name.split("-")[0].split("_")[0]
        times = table.pop("timestamp") if "timestamp" in table else None
        verdicts = MarkovDetector().update_many(
            table, pd.to_datetime(times) if path.parent.name == "nab" else None
        )
        if path.parent.name == "nab":
            scored.append((label, verdicts.score))
            alarmed.append((label, verdicts.alarm))
        elif path.parent.name == "multichannel":
            areas.setdefault(corpus, []).append(
                metrics.vus_pr(label[SKIPPED:], verdicts.score[SKIPPED:], 100)
            )
        else:
            buffer = metrics.buffer_length(table["value"].to_numpy(float))
            for group in (corpus, "all 100"):
                areas.setdefault(group, []).append(metrics.vus_pr(label, verdicts.score, buffer))
    return {
        "NAB score": metrics.nab_best(scored),
        "NAB alarms": metrics.nab_score(alarmed),
        **{corpus: np.mean(figures) for corpus, figures in areas.items()},
    }


if __name__ == "__main__":
    print(pd.Series(measure(Path(sys.argv[1]))).round(3).to_string())
