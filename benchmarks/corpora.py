"""The detector on labelled public data, and what each signal adds: `python -m benchmarks.corpora --data DIR`.

DIR holds the folders nab, anomaly and multichannel, of CSV files with `label` and value columns.
docs/benchmarks.md names the sources.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import metrics
from online_markov.detect import kinds

SKIPPED = 400  # rows of each short multichannel run, or a long silence would pass for skill


def measure(data):
    from online_markov import MarkovDetector
    from tests.detect.faults import cases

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
    suites = [cases(seed) for seed in range(5)]
    return {
        "faults": sum(sum(bool(suite[name].holds()) for suite in suites) >= 4 for name in suites[0]),
        "NAB score": metrics.nab_best(scored),
        "NAB alarms": metrics.nab_score(alarmed),
        **{corpus: np.mean(figures) for corpus, figures in areas.items()},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--signals", action="store_true", help="also leave out each signal in turn")
    parser.add_argument("--without", choices=kinds.SIGNALS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.without:
        for weights in (kinds.SCORE_WEIGHT, kinds.ALARM_WEIGHT):
            weights[kinds.SIGNALS.index(args.without) == kinds.SIGNAL] = 0
        return print(json.dumps(measure(args.data)))
    rows = {"all": measure(args.data)}
    for signal in kinds.SIGNALS if args.signals else ():
        with tempfile.TemporaryDirectory() as cache:  # the weights are compiled in
            command = [sys.executable, "-m", __spec__.name, "--data", args.data, "--without", signal]
            output = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
        rows[f"without {signal}"] = json.loads(output)
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
